#include "backends/cpu/c_sort.hpp"

#include <fmt/format.h>

namespace tjit {
namespace {

constexpr int64_t kMostByInsertion = 48;

constexpr std::string_view kInsertion = R"(
static void insertion_{key}(const {key}* keys, i64 length, i32* order, i64 count, char* scratch) {{
  {key}* kept = ({key}*)scratch;
  for (i64 i = 0; i < length; ++i) {{
    const {key} key = keys[i];
    if (i >= count && key >= kept[count - 1]) continue;
    i64 place = i < count ? i : count - 1;
    for (; place > 0 && kept[place - 1] > key; --place) {{
      kept[place] = kept[place - 1];
      order[place] = order[place - 1];
    }}
    kept[place] = key;
    order[place] = (i32)i;
  }}
}})";

constexpr std::string_view kRadix = R"(
static void radix_{key}(const {key}* keys, i64 length, i32* order, i64 count, char* scratch) {{
  typedef struct {{ {key} key; i32 position; }} entry;
  enum {{ digits = sizeof({key}) }};
  entry* from = (entry*)scratch;
  entry* to = from + length;
  u32 starts[digits][256] = {{{{0}}}};
  for (i64 i = 0; i < length; ++i) {{
    from[i] = (entry){{keys[i], (i32)i}};
    for (int digit = 0; digit < digits; ++digit) ++starts[digit][keys[i] >> 8 * digit & 255];
  }}
  for (int digit = 0; digit < digits; ++digit) {{
    u32* start = starts[digit];
    if (start[keys[0] >> 8 * digit & 255] == length) continue;
    for (u32 bucket = 0, total = 0; bucket < 256; ++bucket) {{
      total += start[bucket];
      start[bucket] = total - start[bucket];
    }}
    for (i64 i = 0; i < length; ++i) to[start[from[i].key >> 8 * digit & 255]++] = from[i];
    entry* sorted = to;
    to = from;
    from = sorted;
  }}
  for (i64 i = 0; i < count; ++i) order[i] = from[i].position;
}})";

constexpr std::string_view kKernel = R"(void {name}(void* const* arguments, long begin, long end, char* scratch) {{
  for (i64 row = begin; row < end; ++row) {{
    {method}_{key}((const {key}*)arguments[0] + row * {length}, {length}, (i32*)arguments[1] + row * {count}, {count}, scratch);
  }}
}}
)";

}  // namespace

SortKernel c_sort_kernel(std::string_view name, DType key, int64_t length, int64_t count, Prelude& prelude) {
  using fmt::literals::operator""_a;
  const bool inserts = count <= kMostByInsertion;
  prelude.add(fmt::format(fmt::runtime(inserts ? kInsertion : kRadix), "key"_a = name_of(key)));
  return {.source = fmt::format(fmt::runtime(kKernel), "name"_a = name, "method"_a = inserts ? "insertion" : "radix",
                                "key"_a = name_of(key), "length"_a = length, "count"_a = count),
          .scratch_bytes = (inserts ? count : 4 * length) * bytes_of(key)};
}

}  // namespace tjit
