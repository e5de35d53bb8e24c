#pragma once

#include <string>
#include <vector>

namespace tjit {

/// A shared library that is loaded while running, so that a run which does not need it neither waits for it nor needs
/// it installed. Keep one in a function's static variable to open it on first use. It stays loaded until the process
/// ends.
class DynamicLibrary {
 public:
  enum class Symbols : bool { Local, Global };

  /// Opens the first of `names` that loads. If none does, throws as unavailable: "cannot load WHAT: REASON".
  DynamicLibrary(std::string what, const std::vector<std::string>& names, Symbols symbols = Symbols::Local);

  /// Null if the library lacks it.
  void* find(const char* symbol) const;
  /// Throws as unavailable if the library lacks it. For example `library.get<decltype(zip_open)>("zip_open")`.
  template <class Symbol>
  Symbol* get(const char* symbol) const {
    return reinterpret_cast<Symbol*>(require(symbol));
  }

 private:
  void* require(const char* symbol) const;

  std::string what_;
  void* handle_ = nullptr;
};

}  // namespace tjit
