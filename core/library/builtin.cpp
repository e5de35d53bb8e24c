#include "core/library/builtin.hpp"

#include <array>
#include <limits>
#include <numbers>

namespace tjit::library {
namespace {

constexpr auto kFamilies = std::to_array<Family>({
    {"Operators", operator_functions},
    {"Elementwise", elementwise_functions},
    {"Transcendental", transcendental_functions},
    {"Reductions", reduction_functions},
    {"Order", order_functions},
    {"Shape", shape_functions},
    {"Joining, splitting and padding", assembly_functions},
    {"Indexing", indexing_functions},
    {"Creation", creation_functions},
    {"Random numbers", random_functions},
    {"Products", product_functions},
    {"Neural networks", neural_functions},
    {"Windows", window_functions},
    {"Transforms", transform_functions},
});

constexpr auto kNumbers = std::to_array<std::pair<std::string_view, double>>({
    {"inf", kInfinity},
    {"nan", std::numeric_limits<double>::quiet_NaN()},
    {"pi", std::numbers::pi},
});

}  // namespace

std::span<const Family> families() { return kFamilies; }

const Builtin* find_builtin(std::string_view name) {
  for (const Family& family : kFamilies) {
    for (const Builtin& row : family.rows()) {
      if (row.signature.starts_with(name) && row.name() == name) return &row;
      for (std::string_view aliases = row.aliases; !aliases.empty();) {
        if (take_word(aliases, ' ') == name) return &row;
      }
    }
  }
  return nullptr;
}

Value call_builtin(Context& context, std::string_view name, std::vector<Value> arguments) {
  return call(context, find_function(name).value(), {std::move(arguments)});
}

}  // namespace tjit::library

namespace tjit {

std::optional<Value> find_function(std::string_view name) {
  const library::Builtin* row = library::find_builtin(name);
  if (row == nullptr) return library::find_dtype(name);
  return Function{std::string(row->name()), [row](Context& context, const Arguments& arguments) {
                    library::Call call(context, *row, arguments);
                    Value result = row->apply(call);
                    if (const auto* tensor = result.as<Tensor>()) library::check_rank(tensor->rank());
                    return result;
                  }};
}

std::optional<Value> find_constant(std::string_view name) {
  for (const auto& [known, number] : library::kNumbers) {
    if (known == name) return number;
  }
  if (name == "newaxis") return Value();
  return library::find_dtype(name);
}

std::vector<std::string> function_names() {
  std::vector<std::string> names;
  for (const library::Family& family : library::kFamilies) {
    for (const library::Builtin& row : family.rows()) {
      names.emplace_back(row.name());
      for (std::string_view aliases = row.aliases; !aliases.empty();) {
        names.emplace_back(library::take_word(aliases, ' '));
      }
    }
  }
  return names;
}

std::vector<std::string> constant_names() {
  std::vector<std::string> names{"newaxis"};
  for (const auto& [name, number] : library::kNumbers) names.emplace_back(name);
  for (const DTypeInfo& row : kDTypes) names.insert(names.end(), {std::string(row.name), std::string(row.long_name)});
  return names;
}

}  // namespace tjit
