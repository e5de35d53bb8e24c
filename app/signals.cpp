#include "app/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <string_view>

#include "core/runtime/cluster.hpp"
#include "core/support/error.hpp"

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

void on_bus_error(int /*signal*/) {
  constexpr std::string_view kMessage = "error: an input file shrank or became unreadable during the run\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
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
  std::signal(SIGBUS, on_bus_error);
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace tjit::app
