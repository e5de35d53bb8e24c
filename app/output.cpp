#include "app/output.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/runtime/cluster.hpp"
#include "core/support/error.hpp"
#include "core/support/file.hpp"

namespace tjit::app {
namespace {

void write_line(FILE* stream, std::string_view line) {
  if (cluster::rank() != 0) return;
  const std::string whole = std::string(line) + '\n';
  std::fwrite(whole.data(), 1, whole.size(), stream);
}

}  // namespace

void print_line(std::string_view line) { write_line(stdout, line); }

void flush_output() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return;
  unavailable("cannot write to standard output: {}", std::strerror(errno));
}

void note(std::string_view line) { write_line(stderr, line); }

void write_line_to(const std::string& path, std::string_view line) {
  FILE* const file = std::fopen(path.c_str(), "w");
  if (file == nullptr) fail_with_errno("write", path);
  write_line(file, line);
  const bool has_failed = std::ferror(file) != 0;
  if (std::fclose(file) != 0 || has_failed) fail_with_errno("write", path);
}

std::string render(std::string_view head, const Tree& tree, std::string_view format, size_t width) {
  return format == "json" ? to_json(tree) : to_sexp(head, tree, width);
}

}  // namespace tjit::app
