#include "backends/cpu/c_sort.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/kernel/sort_items.hpp"
#include "core/support/format.hpp"
#include "core/support/math.hpp"

namespace tjit {
namespace {

using fmt::literals::operator""_a;

/// The vectors that are sorted in registers. A merge takes half as many at a time.
constexpr int kBlockVectors = 8;
constexpr int kBlocksInCache = 64;

// In these texts each name ends in the type of the keys, so that the sorts of both types can share a file.

/// `sort_few` sorts `length` keys that fit in `vectors` vectors, a constant power of two from 2 on.
constexpr std::string_view kSortFew = R"(
typedef {vector} unaligned_{key} __attribute__((aligned(1)));
INLINE void order_{key}({vector}* a, {vector}* b) {{
  const {vector} x = *a, y = *b;
  *a = {least};
  *b = {greatest};
}}
INLINE {vector} load_padded_{key}(const {key}* from, i64 length) {{
  const {vector} places = {{{places}}}, highest = ({vector}){{0}} + {highest};
  const {vector} limit = ({vector}){{0}} + ({key})(length < {lanes} ? length : {lanes});
  const {mask} is_inside = {is_inside};
  const {vector} loaded = {load_inside};
  return {padded};
}}
INLINE void load_few_{key}({vector}* v, int vectors, const {key}* from, i64 length) {{
  if (length >= vectors * {lanes}) {{
    UNROLLED for (int i = 0; i < vectors; ++i) v[i] = ((const unaligned_{key}*)from)[i];
  }} else {{
    UNROLLED for (int i = 0; i < vectors; ++i) v[i] = load_padded_{key}(from + i * {lanes}, length - i * {lanes});
  }}
}}
INLINE void store_few_{key}(const {vector}* v, int vectors, {key}* to, i64 length) {{
  if (length >= vectors * {lanes}) {{
    UNROLLED for (int i = 0; i < vectors; ++i) ((unaligned_{key}*)to)[i] = v[i];
    return;
  }}
  const {vector} places = {{{places}}};
  UNROLLED for (int i = 0; i < vectors; ++i) {{
    const {vector} limit = ({vector}){{0}} + ({key})(length - i * {lanes});
    {store_inside};
  }}
}}
INLINE void sort_pair_{key}({vector}* a, {vector}* b) {{
  {vector} x, y;
{sort_pair}}}
INLINE void finish_pair_{key}({vector}* a, {vector}* b) {{
  {vector} x, y;
{finish_pair}}}
INLINE {vector} reversed_{key}({vector} x) {{ return {reversed}; }}
INLINE void finish_few_{key}({vector}* v, int vectors, int run) {{
  UNROLLED for (int step = 1; step < 4; ++step) {{
    UNROLLED for (int i = 0; i < vectors; ++i) if (run >> step && !(i & run >> step)) order_{key}(v + i, v + i + (run >> step));
  }}
  UNROLLED for (int i = 0; i < vectors; i += 2) finish_pair_{key}(v + i, v + i + 1);
}}
INLINE void merge_halves_{key}({vector}* v, int half) {{
  {vector} lower[{block} / 2];
  UNROLLED for (int i = 0; i < half; ++i) lower[i] = reversed_{key}(v[half - 1 - i]);
  UNROLLED for (int i = 0; i < half; ++i) {{
    v[i] = lower[i];
    order_{key}(v + i, v + half + i);
  }}
  finish_few_{key}(v, 2 * half, half);
}}
INLINE void sort_few_{key}(const {key}* from, {key}* to, i64 length, i64 count, int vectors) {{
  {vector} v[{block}];
  load_few_{key}(v, vectors, from, length);
  UNROLLED for (int i = 0; i < vectors; i += 2) sort_pair_{key}(v + i, v + i + 1);
  UNROLLED for (int i = 0; i + 4 <= vectors; i += 4) merge_halves_{key}(v + i, 2);
  if (vectors == 8) merge_halves_{key}(v, 4);
  store_few_{key}(v, vectors, to, count);
}})";

/// `merge` gives the first `count` keys of two sorted runs. It holds back the greater half of what it has read, and
/// reads on in the run whose next key is less. `merge_part` first searches for where its part starts in each run.
constexpr std::string_view kMerge = R"(
static __attribute__((noinline)) void merge_{key}(const {key}* a, const {key}* a_end, const {key}* b, const {key}* b_end, {key}* to, i64 count) {{
  enum {{ half = {block} / 2, step = half * {lanes} }};
  {vector} v[{block}];
  load_few_{key}(v + half, half, a, a_end - a);
  a += step;
  for (i64 done = 0; done < count; done += step) {{
    const i64 takes_a = -(i64)((a < a_end ? *a : {highest}) < (b < b_end ? *b : {highest}) & done > 0);
    load_few_{key}(v, half, b + (a - b & takes_a), (a_end - a & takes_a) | (b_end - b & ~takes_a));
    a += step & takes_a;
    b += step & ~takes_a;
    merge_halves_{key}(v, half);
    store_few_{key}(v, half, to + done, count - done);
  }}
}}
static void merge_part_{key}(const {key}* from, {key}* to, i64 length, i64 middle, i64 first, i64 count) {{
  if (first >= length) return;
  if (middle > length) middle = length;
  i64 low = first > length - middle ? first - (length - middle) : 0, high = first < middle ? first : middle;
  while (low < high) {{
    const i64 probe = (low + high) / 2;
    if (from[probe] < from[middle + first - probe - 1]) low = probe + 1; else high = probe;
  }}
  merge_{key}(from + low, from + middle, from + middle + first - low, from + length, to + first,
              count < length - first ? count : length - first);
}})";

/// `sort_some` runs one network over what the first-level cache holds. Its comparisons all ascend, so the places past
/// the end need not exist. In `sort_many`, `from` may be either of the other two arrays.
constexpr std::string_view kSortMany = R"(
static __attribute__((noinline)) void sort_some_{key}(const {key}* from, {key}* to, i64 length) {{
  enum {{ block = {block} * {lanes} }};
  {vector} held[{blocks}][{block}];
  const int blocks = (length + block - 1) / block;
  for (int b = 0; b < blocks; ++b) sort_few_{key}(from + b * block, ({key}*)held[b], length - b * block, block, {block});
  for (int run = 1; run < blocks; run *= 2) {{
    for (int b = run; b < blocks; b = b + 1 | run) {{
      UNROLLED for (int i = 0; i < {block}; ++i) {{
        {vector} high = reversed_{key}(held[b][i]);
        order_{key}(&held[b ^ 2 * run - 1][{block} - 1 - i], &high);
        held[b][i] = reversed_{key}(high);
      }}
    }}
    for (int gap = run / 2; gap > 0; gap /= 2) {{
      for (int b = gap; b < blocks; b = b + 1 | gap) {{
        UNROLLED for (int i = 0; i < {block}; ++i) order_{key}(&held[b - gap][i], &held[b][i]);
      }}
    }}
    for (int b = 0; b < blocks; ++b) finish_few_{key}(held[b], {block}, {block});
  }}
  __builtin_memcpy(to, held, length * sizeof *to);
}}
static void sort_many_{key}(const {key}* from, {key}* to, {key}* spare, i64 length) {{
  enum {{ some = {blocks} * {block} * {lanes} }};
  if (length <= some) return sort_some_{key}(from, to, length);
  const i64 middle = (length / 2 + some - 1) / some * some;
  sort_many_{key}(from, spare, to, middle);
  sort_many_{key}(from + middle, spare + middle, to + middle, length - middle);
  merge_{key}(spare, spare + middle, spare + middle, spare + length, to, length);
}})";

/// Fills `room` places with keys that could be among the least, sorts them, keeps `count`, and goes on.
constexpr std::string_view kChoose = R"(
static void choose_{key}(const {key}* from, {key}* to, {key}* held, i64 length, i64 count, i64 room) {{
  i64 read = length < room ? length : room;
  sort_many_{key}(from, held, held + room, read);
  while (read < length) {{
    const {key} limit = held[count - 1];
    i64 filled = count;
    for (; read < length && filled < room; ++read) {{
      held[filled] = from[read];
      filled += from[read] < limit;
    }}
    sort_many_{key}(held, held, held + room, filled);
  }}
  __builtin_memcpy(to, held, (count < length ? count : length) * sizeof *to);
}})";

/// Writes the functions above for one type of vector.
class SortWriter {
 public:
  SortWriter(const Dialect& dialect, loop::Type vector, Prelude& prelude)
      : dialect_(dialect), vector_(vector), mask_{DType::Bool, vector.lanes}, prelude_(prelude) {
    prelude.add("#define UNROLLED _Pragma(\"GCC unroll 8\")");
    std::vector<int64_t> places(vector.lanes);
    std::iota(places.begin(), places.end(), 0);
    const std::string is_inside = map(ScalarOp::Lt, mask_, {"places", "limit"}, {vector, vector});
    define(kSortFew, "mask"_a = dialect.vector_type(mask_, prelude),
           "least"_a = map(ScalarOp::Min, vector, {"x", "y"}, {vector, vector}),
           "greatest"_a = map(ScalarOp::Max, vector, {"x", "y"}, {vector, vector}),
           "places"_a = fmt::to_string(fmt::join(places, ", ")), "is_inside"_a = is_inside,
           "load_inside"_a = access(loop::Opcode::Load, "from", {"", "is_inside"}, {{}, mask_}),
           "store_inside"_a = access(loop::Opcode::Store, fmt::format("to + i * {}", vector.lanes),
                                     {"", "v[i]", is_inside}, {{}, vector, mask_}),
           "padded"_a = map(ScalarOp::Select, vector, {"is_inside", "loaded", "highest"}, {mask_, vector, vector}),
           "reversed"_a = shuffle("x", "x", {places.rbegin(), places.rend()}),
           "sort_pair"_a = network(comparisons_to_sort()), "finish_pair"_a = network(halvings(vector.lanes / 2)));
  }

  /// fmt 12 sees an argument's name only if it is a temporary.
  template <class... Named>
  void define(std::string_view text, Named&&... named) {
    prelude_.add(fmt::format(fmt::runtime(text), "key"_a = name_of(vector_.dtype), "lanes"_a = vector_.lanes,
                             "vector"_a = dialect_.vector_type(vector_, prelude_), "block"_a = kBlockVectors,
                             "blocks"_a = kBlocksInCache, "highest"_a = Scalar::highest(vector_.dtype).as_int(),
                             std::forward<Named>(named)...));
  }

 private:
  std::string map(ScalarOp op, loop::Type type, std::vector<std::string> operands, std::vector<loop::Type> types) {
    return dialect_.spell(
        {{.opcode = loop::Opcode::Map, .type = type, .op = op}, std::move(operands), std::move(types)}, prelude_);
  }
  std::string access(loop::Opcode opcode, std::string address, std::vector<std::string> operands,
                     std::vector<loop::Type> types) {
    return dialect_.spell(
        {{.opcode = opcode, .type = vector_, .memory = 0}, std::move(operands), std::move(types), std::move(address)},
        prelude_);
  }
  std::string shuffle(const std::string& a, const std::string& b, std::vector<int64_t> lanes) {
    return dialect_.spell({{.opcode = loop::Opcode::Shuffle, .type = vector_, .lanes = std::move(lanes)}, {a, b}},
                          prelude_);
  }

  // A network is a list of masks: each step compares every place with that place xor the mask.

  /// Sorts bitonic runs of twice this length.
  static std::vector<int> halvings(int gap) {
    std::vector<int> masks;
    for (; gap > 0; gap /= 2) masks.push_back(gap);
    return masks;
  }
  std::vector<int> comparisons_to_sort() const {
    std::vector<int> masks;
    for (int run = 1; run <= vector_.lanes; run *= 2) {
      masks.push_back(2 * run - 1);
      std::ranges::copy(halvings(run / 2), std::back_inserter(masks));
    }
    return masks;
  }

  /// Statements that run a network on the vectors `a` and `b`. Each step moves the lower place of every comparison into
  /// `a` and the higher into `b`. Keys keep their lanes where they can, which makes for cheaper shuffles.
  std::string network(const std::vector<int>& masks) {
    const int lanes = vector_.lanes;
    std::vector<int> in_order(size_t{2} * lanes);
    std::iota(in_order.begin(), in_order.end(), 0);
    std::vector<int> held = in_order;
    std::string text;
    const auto arrange = [&](const std::vector<int>& wanted) {
      std::vector<int64_t> sources;
      for (const int place : wanted) sources.push_back(std::ranges::find(held, place) - held.begin());
      text += fmt::format("  x = *a, y = *b;\n  *a = {};\n  *b = {};\n",
                          shuffle("x", "y", {sources.begin(), sources.begin() + lanes}),
                          shuffle("x", "y", {sources.begin() + lanes, sources.end()}));
      held = wanted;
    };
    for (const int mask : masks) {
      const auto is_lower = [&](int place) { return place < (place ^ mask); };
      std::vector<int> wanted = held;
      auto newcomer = held.begin() + lanes - 1;
      for (int lane = 0; lane < lanes; ++lane) {
        if (!is_lower(held[lane])) wanted[lane] = *(newcomer = std::find_if(newcomer + 1, held.end(), is_lower));
        wanted[lanes + lane] = wanted[lane] ^ mask;
      }
      arrange(wanted);
      text += fmt::format("  order_{}(a, b);\n", name_of(vector_.dtype));
    }
    arrange(in_order);
    return text;
  }

  const Dialect& dialect_;
  loop::Type vector_;
  loop::Type mask_;
  Prelude& prelude_;
};

}  // namespace

SortKernel c_sort_kernel(const Dialect& dialect, int vector_bytes, const op::Sort& sort, const TensorType& keys,
                         Prelude& prelude) {
  constexpr int64_t kMergingItems = 128;
  constexpr int64_t kShortestPart = 512;
  const std::string_view key = name_of(keys.dtype);
  const int lanes = vector_bytes / bytes_of(keys.dtype);
  const int64_t block = int64_t{kBlockVectors} * lanes;
  SortWriter writer(dialect, {keys.dtype, lanes}, prelude);
  SortItems items{sort, keys};
  std::string call;
  int64_t scratch_keys = 0;
  if (sort.merges) {
    writer.define(kMerge);
    const int64_t part = round_up(std::max(keys.size() / kMergingItems, kShortestPart), block);
    items.parts = ceil_div(std::min(sort.piece, keys.shape.back()), part);
    call = fmt::format("merge_part_{0}(from, to, length, {1}, part * {2}, {2})", key, sort.piece / 2, part);
  } else if (sort.piece <= block) {
    const auto vectors = std::bit_ceil<uint64_t>(std::max<int64_t>(ceil_div(sort.piece, lanes), 2));
    call = fmt::format("sort_few_{0}(from, to, length, length < {1} ? length : {1}, {2})", key, sort.count, vectors);
  } else {
    writer.define(kMerge);
    writer.define(kSortMany);
    if (sort.count == sort.piece) {
      scratch_keys = sort.piece;
      call = fmt::format("sort_many_{0}(from, to, ({0}*)scratch, length)", key);
    } else {
      writer.define(kChoose);
      const int64_t room = round_up(std::min(3 * sort.count, sort.piece), block);
      scratch_keys = 2 * room;
      call = fmt::format("choose_{0}(from, to, ({0}*)scratch, length, {1}, {2})", key, sort.count, room);
    }
  }
  return {.statements =
              fmt::format("  for (i64 item = begin; item < end; ++item) {{\n{}  {};\n  }}\n", items.locate(), call),
          .items = items.count(),
          .scratch_bytes = scratch_keys * bytes_of(keys.dtype)};
}

}  // namespace tjit
