#include "app/output.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/runtime/cluster.hpp"
#include "core/support/environment.hpp"
#include "core/support/file.hpp"
#include "core/support/source.hpp"

namespace tjit::app {
namespace {

bool is_diverted = false;

FILE* result_stream() { return is_diverted ? stderr : stdout; }

std::string painted_for(FILE* stream, std::string_view text, Colour colour) {
  const bool has_colour =
      environment_variable("NO_COLOR").empty() && environment_variable("TERM") != "dumb" && isatty(fileno(stream)) != 0;
  return has_colour ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), text) : std::string(text);
}

void write_line(FILE* stream, std::string_view line) {
  if (cluster::rank() != 0) return;
  const std::string whole = std::string(line) + '\n';
  std::fwrite(whole.data(), 1, whole.size(), stream);
}

}  // namespace

void print_line(std::string_view line) { write_line(result_stream(), line); }

void divert_printing() { is_diverted = true; }

void flush_output() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return;
  unavailable("cannot write to standard output: {}", std::strerror(errno));
}

void note(std::string_view line) { write_line(stderr, line); }

void warn(std::string_view message) {
  std::fflush(stdout);
  note(fmt::format("tjit: {} {}", painted_for(stderr, "warning:", Colour::Yellow), message));
}

void print_error(const Error& error) {
  constexpr std::string_view kLabel = "error:";
  std::string report = report_of(error);
  if (const size_t label = report.find(kLabel); label != std::string::npos)
    report.replace(label, kLabel.size(), painted_for(stderr, kLabel, Colour::Red));
  std::fflush(stdout);
  std::fputs(report.c_str(), stderr);
}

void write_line_to(const std::string& path, std::string_view line) {
  if (path == "-") return write_line(stdout, line);
  FILE* const file = std::fopen(path.c_str(), "w");
  if (file == nullptr) fail_with_errno("write", path);
  write_line(file, line);
  const bool has_failed = std::ferror(file) != 0;
  if (std::fclose(file) != 0 || has_failed) fail_with_errno("write", path);
}

std::string painted(std::string_view text, Colour colour) { return painted_for(result_stream(), text, colour); }

std::string render(std::string_view head, const Tree& tree, std::string_view format, size_t width) {
  return format == "json" ? to_json(tree) : to_sexp(head, tree, width);
}

}  // namespace tjit::app
