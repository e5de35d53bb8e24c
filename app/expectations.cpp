#include "app/expectations.hpp"

#include <algorithm>
#include <cmath>

#include "app/output.hpp"
#include "core/support/text.hpp"

namespace tjit::app {
namespace {

StoredTensor tensor_for(const std::string& name, const std::string& path) {
  const TensorFile file = open_tensors(path);
  for (const StoredTensor& tensor : file.tensors) {
    if (!file.is_group || tensor.name() == name) return tensor;
  }
  fail("--expect: {} holds no tensor named '{}'", path, name);
}

}  // namespace

Tolerance chosen_tolerance(const Options& options, Tolerance defaults) {
  return {options.relative_tolerance.value_or(defaults.relative),
          options.absolute_tolerance.value_or(defaults.absolute)};
}

Tolerance tolerance_in_norm(const HostTensor& expected, const Options& options) {
  const DType dtype = expected.type().dtype;
  Tolerance tolerance = default_tolerance(dtype == DType::F32 && options.precision == "tf32" ? DType::F16 : dtype);
  const int64_t size = expected.type().size();
  for (int64_t i = 0; i < size; ++i) {
    const double magnitude = std::abs(expected.at(i).as_double());
    if (std::isfinite(magnitude)) tolerance.absolute = std::max(tolerance.absolute, tolerance.relative * magnitude);
  }
  return tolerance;
}

Expectations::Expectations(const Options& options, const std::vector<std::string>& results) : options_(options) {
  for (const std::string& text : options.expectations) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) fail("--expect takes NAME=FILE, not '{}'", text);
    const std::string name = text.substr(0, equals);
    if (std::ranges::count(results, name) == 0) {
      fail("--expect: this run has no output or state named '{}'{}", name, suggestion_or_choices(name, results));
    }
    expectations_.push_back({name, tensor_for(name, text.substr(equals + 1))});
  }
}

std::optional<std::string> Expectations::difference(const HostTensor& actual, const HostTensor& expected) const {
  return difference_between(actual, expected, chosen_tolerance(options_, default_tolerance(actual.type().dtype)));
}

void Expectations::compare(const std::string& name, const HostTensor& actual) {
  for (Expectation& each : expectations_) {
    if (each.name != name) continue;
    each.was_compared = true;
    each.difference = difference(actual, each.expected.read());
  }
}

void Expectations::compare_slice(const std::string& name, const Shape& whole, int axis, int64_t start,
                                 const HostTensor& slice) {
  for (Expectation& each : expectations_) {
    if (each.name != name || each.difference) continue;
    each.was_compared = true;
    if (each.expected.type().shape != whole) {
      each.difference = fmt::format("its shape is {}, not {}", to_string(whole), to_string(each.expected.type().shape));
    } else if (const auto found = difference(slice, each.expected.read_slice(axis, start, slice.type().shape[axis]))) {
      each.difference = fmt::format("in the slice from {} along axis {}, {}", start, axis, *found);
    }
  }
}

bool Expectations::report() const {
  bool all_met = true;
  for (const Expectation& each : expectations_) {
    if (each.was_compared && !each.difference) continue;
    note(fmt::format("{} differs from {}: {}", each.name, each.expected.place(),
                     each.difference.value_or("no step computed it")));
    all_met = false;
  }
  return all_met;
}

}  // namespace tjit::app
