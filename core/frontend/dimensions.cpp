#include "core/frontend/dimensions.hpp"

#include <algorithm>
#include <cmath>

#include "core/frontend/lexer.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

std::optional<long double> integer_in(const Value& value) {
  return value.is<Integer>() ? std::optional(static_cast<long double>(*value.as<Integer>())) : std::nullopt;
}

std::optional<long double> combine(BinaryOperator op, long double left, long double right) {
  switch (op) {
    case BinaryOperator::Add: return left + right;
    case BinaryOperator::Subtract: return left - right;
    case BinaryOperator::Multiply: return left * right;
    case BinaryOperator::Power: return std::pow(left, right);
    case BinaryOperator::FloorDivide: return right > 0 ? std::optional(std::floor(left / right)) : std::nullopt;
    default: return std::nullopt;
  }
}

std::vector<Observation> observe_files(const Names& names, const Sources& sources) {
  std::vector<Observation> observations;
  for (const Definition& variable : names.document().definitions) {
    if (!variable.type) continue;
    const auto* stored = std::get_if<StoredTensor>(sources.of(variable.public_name()).single());
    try {
      if (stored != nullptr) observations.push_back({&variable, stored->type(), stored->place()});
    } catch (const Error&) {
      // A damaged file is reported if the run turns out to need it.
      continue;
    }
  }
  return observations;
}

}  // namespace

Dimensions::Dimensions(const Names& names, const Sources& sources, const std::vector<std::string>& settings)
    : names_(names) {
  for (const std::string& setting : settings) take_setting(setting);
  const std::vector<Observation> observations = observe_files(names, sources);
  solve(observations);
  while (default_an_unknown(observations)) solve(observations);
  for (int index = 0; index < names.size(); ++index) {
    if (names[index].kind == Definition::Kind::Param && !known_.contains(index)) assign_default(index);
  }
}

void Dimensions::take_setting(const std::string& setting) {
  const size_t equals = setting.find('=');
  if (equals == std::string::npos) fail("--set {} needs the form NAME=NUMBER", setting);
  const std::string name(trim(setting.substr(0, equals)));
  const std::optional<int> index = names_.find(name);
  if (!index || !is_settable(names_[*index])) {
    const bool is_variable = index && names_[*index].is_variable();
    fail("--set {}: the graph has no param or dimension '{}'{}", setting, name,
         is_variable ? "; it is a tensor, so use --input"
                     : suggestion_or_choices(name, names_.public_names(is_settable)));
  }
  const std::optional<Value> number = parse_number(setting.substr(equals + 1));
  if (!number) fail("--set {}: '{}' is not a number", setting, setting.substr(equals + 1));
  if (names_[*index].kind == Definition::Kind::Dimension && integer_in(*number).value_or(-1) < 0) {
    fail("--set {}: a dimension is an integer that is not negative", setting);
  }
  assign(*index, *number, "--set");
}

std::optional<Value> Dimensions::value_of(int index) const {
  const auto found = known_.find(index);
  return found == known_.end() ? std::nullopt : std::optional(found->second.value);
}

void Dimensions::assign(int index, Value value, std::string origin) {
  known_[index] = {std::move(value), std::move(origin)};
}

void Dimensions::assign_default(int index) { assign(index, names_[index].value.value()[0].literal, "[params]"); }

std::vector<int> Dimensions::names_in(const Expression& extent) const {
  std::vector<int> indices;
  for (const Term& term : extent.terms) {
    const std::optional<int> index = term.kind == Term::Kind::Name ? names_.find(term.name) : std::nullopt;
    if (index && is_settable(names_[*index]) && std::ranges::find(indices, *index) == indices.end())
      indices.push_back(*index);
  }
  return indices;
}

bool Dimensions::is_in(const DeclaredType& type, int index) const {
  return std::ranges::any_of(type.extents,
                             [&](const Expression& extent) { return std::ranges::count(names_in(extent), index) > 0; });
}

std::vector<int> Dimensions::unknowns_in(const Expression& extent) const {
  std::vector<int> indices = names_in(extent);
  std::erase_if(indices, [&](int index) { return known_.contains(index); });
  return indices;
}

/// The extent if every unbound name were `unknown`. Nothing if it is more than integer arithmetic, in which case it is
/// only checked, when its variable is evaluated. A long double holds any extent exactly, and cannot overflow.
std::optional<long double> Dimensions::measure(const Expression& extent, long double unknown) const {
  std::vector<long double> values;
  for (const Term& term : extent.terms) {
    std::optional<long double> value;
    if (term.kind == Term::Kind::Literal) value = integer_in(term.literal);
    if (term.kind == Term::Kind::Binary)
      value = combine(term.binary, values[term.operands[0]], values[term.operands[1]]);
    if (const std::optional<int> index = term.kind == Term::Kind::Name ? names_.find(term.name) : std::nullopt) {
      const Definition& named = names_[*index];
      if (is_settable(named)) value = known_.contains(*index) ? integer_in(known_.at(*index).value) : unknown;
      if (named.kind == Definition::Kind::Node) value = integer_in(named.value.value().terms.back().literal);
    }
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values.back();
}

/// Whether that bound a name.
bool Dimensions::solve_axis(const Observation& observation, int axis) {
  constexpr int64_t kLargest = int64_t{1} << 62;
  const Expression& extent = observation.variable->type.value().extents[axis];
  const auto actual = static_cast<long double>(observation.type.shape[axis]);
  const std::vector<int> unknowns = unknowns_in(extent);
  const std::optional<long double> at_zero = measure(extent, 0);
  if (unknowns.size() > 1 || !at_zero) return false;
  if (unknowns.empty()) {
    if (*at_zero != actual) fail_mismatch(observation);
    return false;
  }

  // Sums and products move one way, so bisection finds the first value that reaches the actual extent.
  const auto error_at = [&](int64_t value) {
    return measure(extent, static_cast<long double>(value)).value_or(*at_zero) - actual;
  };
  const bool rises = error_at(kLargest) >= error_at(0);
  int64_t low = extent.as_name() != nullptr ? observation.type.shape[axis] : 0;
  for (int64_t high = extent.as_name() != nullptr ? low : kLargest; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (rises ? error_at(middle) >= 0 : error_at(middle) <= 0) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  if (error_at(low) != 0)
    fail_mismatch(observation,
                  fmt::format("no value of {} gives {}", names_[unknowns[0]].name, observation.type.shape[axis]));
  const bool is_ambiguous = error_at(low + 1) == 0;
  if (!is_ambiguous) assign(unknowns[0], low, fmt::format("'{}' ({})", observation.variable->name, observation.place));
  return !is_ambiguous;
}

void Dimensions::solve(const std::vector<Observation>& observations) {
  for (bool has_news = true; has_news;) {
    has_news = false;
    for (const Observation& observation : observations) {
      if (std::ssize(observation.variable->type.value().extents) != observation.type.rank()) fail_mismatch(observation);
      for (int axis = 0; axis < observation.type.rank(); ++axis) has_news = solve_axis(observation, axis) || has_news;
    }
  }
}

/// In `heads * depth`, the default of one lets a file give the other.
bool Dimensions::default_an_unknown(const std::vector<Observation>& observations) {
  for (const Observation& observation : observations) {
    for (const Expression& extent : observation.variable->type.value().extents) {
      for (const int index : unknowns_in(extent)) {
        if (names_[index].kind != Definition::Kind::Param) continue;
        assign_default(index);
        return true;
      }
    }
  }
  return false;
}

void Dimensions::fail_mismatch(const Observation& observation, std::string_view remark) const {
  const Definition& variable = *observation.variable;
  const DeclaredType& declared = variable.type.value();
  std::string message = fmt::format("'{}' is declared as {}, but {} is {}", variable.name, declared.text,
                                    observation.place, to_string(observation.type));
  const std::string itself = fmt::format("'{}' ({})", variable.name, observation.place);
  for (const Expression& extent : declared.extents) {
    for (const int index : names_in(extent)) {
      const auto known = known_.find(index);
      if (known == known_.end() || known->second.origin == itself) continue;
      const std::string clause =
          fmt::format("; {} is {}, from {}", names_[index].name, to_string(known->second.value), known->second.origin);
      if (message.find(clause) == std::string::npos) message += clause;
    }
  }
  fail_at(names_.source(), variable.span, "{}{}{}", message, remark.empty() ? "" : "; ", remark);
}

}  // namespace tjit
