#pragma once

namespace tjit::app {

/// From now on Ctrl-C and SIGTERM only ask the run to stop. Asking again after a second ends the process at once.
void defer_interrupts();
/// Whether any rank has been asked to stop. All ranks call it together.
bool poll_interrupt();
/// The signal that a poll found, or 0.
int interrupting_signal();

/// Gives an error, not a crash, if a mapped file shrinks, a pipe closes, or a write passes the limit on a file's size.
void explain_file_signals();

}  // namespace tjit::app
