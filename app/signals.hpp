#pragma once

namespace tjit::app {

/// From now on Ctrl-C and SIGTERM only ask the run to stop. Asking again after a second ends the process at once.
void defer_interrupts();
/// Whether any rank has been asked to stop. All ranks call it together.
bool poll_interrupt();
/// The signal that a poll found, or 0.
int interrupting_signal();

/// Reading a mapped file that has been cut short raises SIGBUS. This makes it an error message.
void explain_bus_errors();

}  // namespace tjit::app
