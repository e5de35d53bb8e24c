#include <algorithm>
#include <cmath>

#include "app/options.hpp"
#include "app/output.hpp"
#include "core/support/text.hpp"
#include "core/tensor/inspect.hpp"
#include "core/tensor/stored_tensor.hpp"

namespace tjit::app {
namespace {

/// Among others, a tensor's values are shown only if it is this small and they are this few.
constexpr int64_t kLargestWithValues = 100;
constexpr size_t kMostWithValues = 10;

/// Of the finite elements, with counts of the others.
struct Statistics {
  int64_t finite = 0;
  int64_t nans = 0;
  int64_t infinities = 0;
  Scalar least;
  Scalar greatest;
  double mean = 0;
  double deviation = 0;
};

Statistics statistics_of(const HostTensor& tensor) {
  Statistics found;
  // Sums are of distances from the first element, so that a large mean does not swamp the variance.
  long double first = 0, least = 0, greatest = 0, sum = 0, squares = 0;
  const int64_t size = tensor.type().size();
  for (int64_t i = 0; i < size; ++i) {
    const Scalar element = tensor.at(i);
    const long double value = exact_value(element);
    if (!std::isfinite(value)) {
      ++(std::isnan(value) ? found.nans : found.infinities);
      continue;
    }
    const bool is_first = found.finite++ == 0;
    if (is_first) first = value;
    if (is_first || value < least) std::tie(least, found.least) = std::pair(value, element);
    if (is_first || value > greatest) std::tie(greatest, found.greatest) = std::pair(value, element);
    sum += value - first;
    squares += (value - first) * (value - first);
  }
  if (found.finite == 0) return found;
  const long double offset = sum / found.finite;
  found.mean = static_cast<double>(first + offset);
  found.deviation = static_cast<double>(std::sqrt(std::max(0.0L, squares / found.finite - offset * offset)));
  return found;
}

std::string in_words(const std::string& name, const TensorType& type, const Statistics& found) {
  std::string text =
      fmt::format("{}: {}, {}", painted(printable(name), Colour::Bold), to_string(type), size_in_words(type.bytes()));
  if (found.finite > 0 && type.size() > 1) {
    text += fmt::format(", min {}, max {}, mean {:.6g}, std {:.6g}", to_string(found.least), to_string(found.greatest),
                        found.mean, found.deviation);
  }
  if (found.nans > 0) text += ", " + painted(fmt::format("{} NaN", found.nans), Colour::Red);
  if (found.infinities > 0) text += ", " + painted(fmt::format("{} infinite", found.infinities), Colour::Red);
  return text;
}

Tree describe(const std::string& name, const TensorType& type, const Statistics& found) {
  const auto number = [](const Scalar& value) {
    const bool fits = !is_float(value.dtype) && (is_signed(value.dtype) || value.as_int() >= 0);
    return fits ? Tree(value.as_int()) : Tree(value.as_double());
  };
  Tree record = Tree::record({{"name", name},
                              {"dtype", name_of(type.dtype)},
                              {"shape", Tree::list_of(type.shape)},
                              {"bytes", type.bytes()},
                              {"nans", found.nans},
                              {"infinities", found.infinities}});
  if (found.finite == 0) return record;
  record.add("min", number(found.least)).add("max", number(found.greatest));
  return record.add("mean", found.mean).add("std", found.deviation);
}

std::vector<StoredTensor> chosen_tensors(const std::string& path, const std::vector<std::string>& keys) {
  std::vector<StoredTensor> all = open_tensors(path).tensors;
  if (keys.empty()) return all;
  std::vector<std::string> names;
  for (const StoredTensor& tensor : all) names.push_back(tensor.name());
  std::vector<StoredTensor> chosen;
  for (const std::string& key : keys) {
    const auto found = std::ranges::find(all, key, &StoredTensor::name);
    if (found == all.end()) fail("{} has no tensor '{}'{}", path, key, suggestion_or_choices(key, names));
    chosen.push_back(*found);
  }
  return chosen;
}

/// A tensor that cannot be read is reported, and the others are still shown.
ExitStatus show(const std::string& path, const Options& options) {
  const std::vector<StoredTensor> tensors = chosen_tensors(path, options.keys);
  const bool is_text = options.format == "text";
  ExitStatus status = ExitStatus::Success;
  Tree described = Tree::list();
  int64_t elements = 0;
  int64_t bytes = 0;
  for (const StoredTensor& stored : tensors) {
    try {
      const HostTensor tensor = stored.read();
      const std::string& name = stored.name().empty() ? path : stored.name();
      const Statistics found = statistics_of(tensor);
      elements += tensor.type().size();
      bytes += tensor.type().bytes();
      described.push(describe(name, tensor.type(), found));
      if (is_text) print_line(in_words(name, tensor.type(), found));
      const bool is_brief = tensors.size() <= kMostWithValues && tensor.type().size() <= kLargestWithValues;
      if (is_text && (is_brief || tensors.size() == 1 || !options.keys.empty())) print_line(summary_of(tensor));
    } catch (const Error& error) {
      print_error(error);
      status = error.status();
    }
  }
  if (!is_text) {
    print_line(render("show", Tree::record({{"file", path}, {"tensors", std::move(described)}}), options.format));
  } else if (tensors.size() != 1) {
    print_line(fmt::format("{}: {} tensors, {} elements, {}", path, tensors.size(), elements, size_in_words(bytes)));
  }
  return status;
}

}  // namespace

ExitStatus show_command(const Options& options) {
  ExitStatus status = ExitStatus::Success;
  for (const std::string& path : options.files) status = std::max(status, show(path, options));
  return status;
}

}  // namespace tjit::app
