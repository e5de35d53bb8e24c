#include "core/support/dynamic_library.hpp"

#include <dlfcn.h>

#include "core/support/error.hpp"

namespace tjit {

DynamicLibrary::DynamicLibrary(std::string what, const std::vector<std::string>& names, Symbols symbols)
    : what_(std::move(what)) {
  std::string reason;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_LAZY | (symbols == Symbols::Global ? RTLD_GLOBAL : RTLD_LOCAL));
    if (handle_ != nullptr) return;
    if (reason.empty()) reason = dlerror();  // NOLINT(concurrency-mt-unsafe): each thread has its own.
  }
  unavailable("cannot load {}: {}", what_, reason);
}

void* DynamicLibrary::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* DynamicLibrary::require(const char* symbol) const {
  void* address = find(symbol);
  if (address == nullptr) unavailable("{} lacks {}, so it may be too old", what_, symbol);
  return address;
}

}  // namespace tjit
