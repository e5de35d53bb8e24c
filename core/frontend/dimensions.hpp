#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/frontend/sources.hpp"

namespace tjit {

/// A value's actual type, which its declared type must describe.
struct Observation {
  const Definition* variable;
  TensorType type;
  std::string place;  ///< For messages: a file, or "its init".
};

/// The values of the params and the dimensions.
class Dimensions {
 public:
  /// Takes what `--set` says, then solves the declared shapes against the files in the file's order, and leaves the
  /// rest to the defaults. A file that disagrees is an error.
  Dimensions(const Names& names, const Sources& sources, const std::vector<std::string>& settings);

  /// Nothing for a dimension that nothing has bound.
  std::optional<Value> value_of(int index) const;
  void assign(int index, Value value, std::string origin);
  /// Binds what it can from these, and fails if they disagree with what is bound.
  void solve(const std::vector<Observation>& observations);
  /// Gives both types, and says where each name in the declared shape got its value.
  [[noreturn]] void fail_mismatch(const Observation& observation, std::string_view remark = "") const;
  /// The params and dimensions in an extent, each once.
  std::vector<int> names_in(const Expression& extent) const;
  bool is_in(const DeclaredType& type, int index) const;

 private:
  struct Known {
    Value value;
    std::string origin;
  };

  void take_setting(const std::string& setting);
  void assign_default(int index);
  std::vector<int> unknowns_in(const Expression& extent) const;
  std::optional<long double> measure(const Expression& extent, long double unknown) const;
  bool solve_axis(const Observation& observation, int axis);
  bool default_an_unknown(const std::vector<Observation>& observations);

  const Names& names_;
  std::map<int, Known> known_;
};

}  // namespace tjit
