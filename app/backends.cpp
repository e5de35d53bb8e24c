#include "app/backends.hpp"

#include "app/output.hpp"
#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

bool can_run(Backend& backend) {
  try {
    return backend.device_count() > 0;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::vector<std::unique_ptr<Backend>> all_backends() {
  std::vector<std::unique_ptr<Backend>> backends;
  for (const auto make : {make_cuda_backend, make_omp_backend, make_sync_backend}) backends.push_back(make());
  return backends;
}

std::unique_ptr<Backend> backend_named(const std::string& name) {
  std::vector<std::string> names;
  for (std::unique_ptr<Backend>& backend : all_backends()) {
    if (backend->name() == (name == "openmp" ? "omp" : name)) return std::move(backend);
    names.emplace_back(backend->name());
  }
  fail("there is no backend '{}'; the choices are {}", name, listing(names));
}

std::unique_ptr<Backend> default_backend(const std::string& architecture) {
  if (!architecture.empty()) return backend_named(architecture.starts_with("sm_") ? "cuda" : "omp");
  for (std::unique_ptr<Backend>& backend : all_backends()) {
    if (can_run(*backend)) return std::move(backend);
  }
  bug("no backend can run");
}

std::unique_ptr<Backend> choose_backend(const Options& options) {
  if (!options.backends.empty()) {
    const std::string& last = options.backends.back();
    if (last.find(',') != std::string::npos)
      fail("this command takes one backend, not {}", listing(parts_of(last, ',')));
    return backend_named(last);
  }
  std::unique_ptr<Backend> backend = default_backend(options.architecture);
  // The debug document names it too, and must stand alone to be parsed.
  if (options.debug != "-") note(fmt::format("backend: {}", backend->name()));
  return backend;
}

std::vector<Options> for_each_backend(const Options& options) {
  if (options.backends.empty()) return {options};
  std::vector<Options> each;
  for (const std::string& names : options.backends) {
    for (const std::string& name : parts_of(names, ',')) {
      each.emplace_back(options).backends = {std::string(backend_named(name)->name())};
    }
  }
  if (each.empty()) fail("--backend needs a name");
  return each;
}

}  // namespace tjit::app
