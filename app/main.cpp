#include <cstdlib>
#include <new>

#include "app/compiled_folder.hpp"
#include "app/options.hpp"
#include "app/output.hpp"
#include "app/pipes.hpp"
#include "app/signals.hpp"
#include "core/runtime/cluster.hpp"
#include "core/support/pipes.hpp"

namespace tjit::app {
namespace {

int run_command_line(int argc, char** argv) {
  const std::optional<Options> options = parse_command_line(argc, argv);
  ExitStatus status = ExitStatus::Success;
  if (options) {
    reserve_standard_streams();
    explain_file_signals();
    // A service may start with no PATH, and the C compiler needs one to find its linker.
    setenv("PATH", "/usr/bin:/bin", 0);
    cluster::join();
    status = options->command(with_compiled_folder(with_standard_streams(*options)));
  }
  flush_output();
  const int signal = interrupting_signal();
  cluster::leave();
  constexpr int kShellSignalBase = 128;
  return signal != 0 ? kShellSignalBase + signal : static_cast<int>(status);
}

int report(const Error& error) {
  print_error(error);
  const int status = static_cast<int>(error.status());
  cluster::abort(status);
  return status;
}

}  // namespace
}  // namespace tjit::app

int main(int argc, char** argv) {
  using tjit::Error;
  using tjit::ExitStatus;
  try {
    return tjit::app::run_command_line(argc, argv);
  } catch (const Error& error) {
    return tjit::app::report(error);
  } catch (const std::bad_alloc&) {
    return tjit::app::report(Error(ExitStatus::Unavailable, "not enough memory"));
  } catch (const std::exception& error) {
    return tjit::app::report(Error(ExitStatus::Bug, std::string("a bug in tjit: ") + error.what()));
  }
}
