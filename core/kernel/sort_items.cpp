#include "core/kernel/sort_items.hpp"

#include <fmt/format.h>

#include "core/support/math.hpp"

namespace tjit {
namespace {

constexpr std::string_view kLocate =
    R"(  const i64 part = item % {parts}, piece = item / {parts} % {pieces}, row = item / {parts} / {pieces};
  const i64 length = piece + 1 < {pieces} ? {piece} : {last};
  const {key}* const from = m0 + row * {row} + piece * {piece};
  {key}* const to = m1 + row * {kept} + piece * {count};
)";

}  // namespace

int64_t SortItems::count() const {
  const int64_t row = keys.shape.back();
  return keys.size() / row * ceil_div(row, sort.piece) * parts;
}

std::string SortItems::locate() const {
  using fmt::literals::operator""_a;
  const int64_t row = keys.shape.back();
  return fmt::format(fmt::runtime(kLocate), "key"_a = name_of(keys.dtype), "parts"_a = parts, "row"_a = row,
                     "pieces"_a = ceil_div(row, sort.piece), "piece"_a = sort.piece,
                     "last"_a = (row - 1) % sort.piece + 1, "kept"_a = sort.kept(row), "count"_a = sort.count);
}

}  // namespace tjit
