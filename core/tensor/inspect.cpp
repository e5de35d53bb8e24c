#include "core/tensor/inspect.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/support/format.hpp"

namespace tjit {
namespace {

constexpr size_t kLineWidth = 75;
/// Stands for the positions that a summary leaves out.
constexpr int64_t kGap = -1;

/// The fewest digits that identify the value among those of its dtype, and at most nine.
int digits_needed(const Scalar& value) {
  constexpr int kMostDigits = 9;
  for (int digits = 1; digits < kMostDigits; ++digits) {
    const std::string text = fmt::format("{:.{}e}", value.as_double(), digits - 1);
    if (Scalar::from_double(value.dtype, std::strtod(text.c_str(), nullptr)) == value) return digits;
  }
  return kMostDigits;
}

/// Floats in one notation, with their points lined up.
std::vector<std::string> spell_floats(const std::vector<Scalar>& values) {
  double least = std::numeric_limits<double>::infinity();
  double greatest = 0;
  int digits = 1;
  for (const Scalar& value : values) {
    const double magnitude = std::abs(value.as_double());
    if (!std::isnormal(magnitude)) continue;
    least = std::min(least, magnitude);
    greatest = std::max(greatest, magnitude);
    digits = std::max(digits, digits_needed(value));
  }
  const bool is_scientific = greatest >= 1e8 || least < 1e-4 || greatest > 1000 * least;

  std::vector<std::string> words;
  size_t longest_fraction = 0;
  for (const Scalar& value : values) {
    const double number = value.as_double();
    if (!std::isfinite(number)) {
      words.emplace_back(std::isnan(number) ? "nan" : number > 0 ? "inf" : "-inf");
    } else if (is_scientific) {
      words.push_back(fmt::format("{:.{}e}", number, digits - 1));
      if (digits == 1) words.back().insert(words.back().find('e'), ".");
    } else {
      const int leading = std::isnormal(number) ? static_cast<int>(std::floor(std::log10(std::abs(number)))) + 1 : 1;
      std::string word = fmt::format("{:.{}f}", number, std::clamp(digits_needed(value) - leading, 1, 8));
      word.erase(word.find_last_not_of('0') + 1);
      longest_fraction = std::max(longest_fraction, word.size() - word.find('.'));
      words.push_back(std::move(word));
    }
  }
  for (std::string& word : words) {
    if (const size_t point = word.find('.'); !is_scientific && point != std::string::npos)
      word.resize(point + longest_fraction, ' ');
  }
  return words;
}

class Summary {
 public:
  explicit Summary(const HostTensor& tensor) : tensor_(tensor), strides_(strides_of(tensor.type().shape)) {
    // Only the last few axes may show both ends, or a tensor of many short axes would print in full.
    int64_t shown = 1;
    for (int axis = tensor.type().rank() - 1; axis >= 0; --axis) {
      const int64_t extent = tensor.type().shape[axis];
      const int64_t edge = tensor.type().size() <= kLargestShownWhole ? extent
                           : shown > kLargestShownWhole               ? 0
                                                                      : kShownAtEachEnd;
      Shape positions;
      for (int64_t i = 0; i < extent; ++i) {
        const bool skips = i == std::max<int64_t>(edge, 1) && i < extent - edge;
        positions.push_back(skips ? kGap : i);
        if (skips) i = extent - edge - 1;
      }
      shown *= std::ssize(positions);
      positions_.insert(positions_.begin(), std::move(positions));
    }
  }

  std::string text() {
    std::vector<Scalar> values;
    collect(0, 0, values);
    if (is_float(tensor_.type().dtype)) {
      words_ = spell_floats(values);
    } else {
      for (const Scalar& value : values) words_.push_back(to_string(value));
    }
    size_t width = 0;
    for (const std::string& word : words_) width = std::max(width, word.size());
    for (std::string& word : words_) word.insert(0, width - word.size(), ' ');
    print(0);
    return text_;
  }

 private:
  void collect(size_t axis, int64_t offset, std::vector<Scalar>& values) const {
    if (axis == positions_.size()) return values.push_back(tensor_.at(offset));
    for (const int64_t position : positions_[axis]) {
      if (position != kGap) collect(axis + 1, offset + position * strides_[axis], values);
    }
  }

  void print(size_t axis) {
    const size_t inner_axes = positions_.size() - axis - 1;
    text_ += '[';
    for (const int64_t position : positions_[axis]) {
      const std::string word = position == kGap ? "..." : inner_axes == 0 ? words_[next_word_++] : "";
      const size_t column = text_.size() - (text_.rfind('\n') + 1);
      const bool stays = inner_axes == 0 && column + word.size() + axis + 2 <= kLineWidth;
      if (position != 0)
        text_ += stays ? " " : std::string(std::max<size_t>(inner_axes, 1), '\n') + std::string(axis + 1, ' ');
      text_ += word;
      if (word.empty()) print(axis + 1);
    }
    text_ += ']';
  }

  const HostTensor& tensor_;
  Shape strides_;
  std::vector<Shape> positions_;
  std::vector<std::string> words_;
  size_t next_word_ = 0;
  std::string text_;
};

/// By how much two elements differ beyond what is allowed; not positive if they agree.
long double excess(const Scalar& actual, const Scalar& expected, double allowed) {
  const long double a = exact_value(actual);
  const long double b = exact_value(expected);
  if (a == b || (std::isnan(a) && std::isnan(b)) || std::isinf(allowed)) return 0;
  if (!std::isfinite(a) || !std::isfinite(b)) return std::numeric_limits<long double>::infinity();
  return std::abs(a - b) - allowed;
}

}  // namespace

long double exact_value(const Scalar& value) {
  if (is_float(value.dtype)) return value.as_double();
  return is_signed(value.dtype) ? static_cast<long double>(value.as_int()) : static_cast<long double>(value.bits);
}

std::string summary_of(const HostTensor& tensor) {
  if (tensor.type().size() == 0) return "[]";
  if (tensor.type().rank() > 0) return Summary(tensor).text();
  const Scalar value = tensor.at(0);
  if (std::isnan(value.as_double())) return "nan";
  const std::string text = to_string(value);
  return is_float(value.dtype) && text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

Tolerance default_tolerance(DType dtype) {
  switch (dtype) {
    case DType::F16: return {2e-3, 1e-4};
    case DType::BF16: return {1.6e-2, 1e-3};
    case DType::F32: return {1e-4, 1e-6};
    case DType::F64: return {1e-9, 1e-12};
    default: return {};
  }
}

double Tolerance::at(double expected) const {
  return std::isfinite(expected) ? absolute + relative * std::abs(expected) : 0;
}

Shape index_of(int64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) index[axis] = position % shape[axis];
  return index;
}

std::optional<Difference> find_difference(const HostTensor& actual, const HostTensor& expected,
                                          const std::function<double(int64_t)>& allowed) {
  const TensorType& type = actual.type();
  if (type == expected.type() && std::memcmp(actual.data(), expected.data(), type.bytes()) == 0) return std::nullopt;
  const int64_t size = type.size();
  Difference difference;
  long double worst_excess = 0;
  for (int64_t i = 0; i < size; ++i) {
    const long double over = excess(actual.at(i), expected.at(i), allowed(i));
    difference.count += over > 0 ? 1 : 0;
    if (over > worst_excess) {
      worst_excess = over;
      difference.worst = i;
    }
  }
  return difference.count > 0 ? std::optional(difference) : std::nullopt;
}

std::string worst_element(const HostTensor& actual, const HostTensor& expected, int64_t position) {
  return fmt::format("the worst, at {}, is {} where {} was expected",
                     to_string(index_of(position, actual.type().shape)), to_string(actual.at(position)),
                     to_string(expected.at(position)));
}

std::optional<std::string> difference_between(const HostTensor& actual, const HostTensor& expected,
                                              Tolerance tolerance) {
  const TensorType& type = actual.type();
  if (type.shape != expected.type().shape) {
    return fmt::format("it is {}, and {} was expected", to_string(type), to_string(expected.type()));
  }
  const auto difference =
      find_difference(actual, expected, [&](int64_t i) { return tolerance.at(expected.at(i).as_double()); });
  if (!difference) return std::nullopt;
  return fmt::format("{} of {} elements differ by more than rtol={} and atol={}; {}", difference->count, type.size(),
                     tolerance.relative, tolerance.absolute, worst_element(actual, expected, difference->worst));
}

}  // namespace tjit
