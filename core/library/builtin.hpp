#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/library/call.hpp"

namespace tjit::library {

using Builtins = std::span<const Builtin>;

struct Family {
  std::string_view title;
  Builtins (*rows)();
};

/// The whole table. Each family's rows are in the file that implements them.
std::span<const Family> families();
Builtins operator_functions();
Builtins elementwise_functions();
Builtins transcendental_functions();
Builtins reduction_functions();
Builtins order_functions();
Builtins shape_functions();
Builtins assembly_functions();
Builtins indexing_functions();
Builtins creation_functions();
Builtins random_functions();
Builtins product_functions();
Builtins neural_functions();
Builtins window_functions();
Builtins transform_functions();

/// By its name or an alias. Null if there is none.
const Builtin* find_builtin(std::string_view name);
/// Calls a built-in function by name.
Value call_builtin(Context& context, std::string_view name, std::vector<Value> arguments);

}  // namespace tjit::library
