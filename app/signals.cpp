#include "app/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <string_view>

#include "core/runtime/cluster.hpp"
#include "core/support/error.hpp"
#include "core/support/mapped_files.hpp"

namespace tjit::app {
namespace {

std::atomic<int> received{0};
std::atomic<time_t> received_at{0};
int agreed = 0;

void on_interrupt(int signal) {
  // Tools such as timeout send a signal twice in a row, which is not a user who has lost patience.
  if (received == 0) {
    received_at = std::time(nullptr);
    received = signal;
  } else if (std::time(nullptr) > received_at + 1) {
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  }
}

void on_bus_error(int /*signal*/, siginfo_t* fault, void* /*context*/) {
  // Several threads may fault at once, and the first speaks for all.
  static std::atomic_flag is_reported;
  while (is_reported.test_and_set()) pause();
  const char* const path = mapped_file_at(fault->si_addr);
  for (const std::string_view part :
       {"tjit: error: ", path != nullptr ? path : "a file", " shrank or became unreadable during the run\n"}) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, part.data(), part.size());
  }
  _exit(static_cast<int>(ExitStatus::BadInput));
}

}  // namespace

void defer_interrupts() {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, on_interrupt);
}

bool poll_interrupt() {
  agreed = cluster::largest(received);
  return agreed != 0;
}

int interrupting_signal() { return agreed; }

void explain_file_signals() {
  struct sigaction action {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
  // The write then fails. Unlike SIG_IGN, a handler is not passed on to the C compiler.
  for (const int signal : {SIGXFSZ, SIGPIPE}) std::signal(signal, [](int) {});
}

}  // namespace tjit::app
