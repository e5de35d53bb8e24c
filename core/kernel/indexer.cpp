#include "core/kernel/indexer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/support/math.hpp"

namespace tjit::loop {

using enum ScalarOp;

bool Indexer::is_vector(const Atom& atom) const {
  if (atom.kind != Atom::Kind::Variable) return is_vector(atom.left) || is_vector(atom.right);
  return atom.id == kLane || b_.type(atom.id - 1).is_vector();
}

bool Indexer::is_vector(const Index& index) const {
  return std::ranges::any_of(index.terms(), [&](const Index::Term& term) { return is_vector(*term.atom); });
}

DType Indexer::dtype_for(const Index& index) const {
  const auto size = [](int64_t value) { return std::abs(static_cast<double>(value)); };
  double largest_sum = size(index.constant());
  for (const auto& [atom, factor] : index.terms())
    largest_sum += size(factor) * std::max(size(atom->range.low), size(atom->range.high));
  return (prefers_narrow_ || is_vector(index)) && largest_sum < INT32_MAX ? DType::I32 : DType::I64;
}

Reg Indexer::divided(const Atom& atom) {
  const bool is_quotient = atom.kind == Atom::Kind::Quotient;
  const int64_t divisor = atom.right.constant();
  // C divides towards zero, so the dividend is first raised above it.
  const int64_t raised = std::max<int64_t>(0, ceil_div(-atom.left.range().low, divisor));
  Reg x = value(atom.left + raised * divisor);
  const DType dtype = divisor > INT32_MAX ? DType::I64 : b_.type(x).dtype;
  x = b_.cast(x, dtype);
  if (std::has_single_bit<uint64_t>(divisor)) {
    x = b_.map(is_quotient ? Shr : And,
               {x, b_.integer(dtype, is_quotient ? std::countr_zero<uint64_t>(divisor) : divisor - 1)});
  } else {
    const DType bits = dtype == DType::I32 ? DType::U32 : DType::U64;
    x = b_.cast(b_.map(is_quotient ? Div : Fmod, {b_.cast(x, bits), b_.integer(bits, divisor)}), dtype);
  }
  return is_quotient && raised != 0 ? b_.map(Sub, {x, b_.integer(dtype, raised)}) : x;
}

Reg Indexer::value(const Atom& atom) {
  if (atom.id == kLane) return b_.sequence({DType::I32, lanes_}, [](int lane) { return lane; });
  if (atom.kind == Atom::Kind::Variable) return atom.id - 1;
  if (atom.kind == Atom::Kind::Quotient || atom.kind == Atom::Kind::Remainder) return divided(atom);
  const bool fits = atom.left.range().within(INT32_MIN, INT32_MAX) && atom.right.range().within(INT32_MIN, INT32_MAX);
  const DType dtype = fits && (prefers_narrow_ || is_vector(atom)) ? DType::I32 : DType::I64;
  return b_.map(atom.kind == Atom::Kind::Min ? Min : Max,
                {b_.cast(value(atom.left), dtype), b_.cast(value(atom.right), dtype)});
}

Reg Indexer::value(const Index& index) {
  const DType dtype = dtype_for(index);
  std::vector<Reg> terms;
  for (const auto& [atom, factor] : index.terms()) {
    const Reg term = b_.cast(value(*atom), dtype);
    terms.push_back(factor == 1 ? term : b_.map(Mul, {term, b_.integer(dtype, factor)}));
  }
  if (index.constant() != 0 || terms.empty()) terms.push_back(b_.integer(dtype, index.constant()));
  // Outer terms first, so that their sum moves out of the inner loops.
  std::ranges::stable_sort(terms, {}, [&](Reg term) { return std::pair(b_.type(term).lanes, b_.depth(term)); });
  Reg sum = terms[0];
  for (size_t term = 1; term < terms.size(); ++term) sum = b_.map(Add, {sum, terms[term]});
  return sum;
}

ActiveLanes Indexer::lanes_in(const Region& region, int count) {
  if (region.is_empty()) return {0, 0};
  ActiveLanes active{0, count};
  std::vector<Reg> conditions;
  for (const Index& bound : region.bounds()) {
    const int64_t factor = bound.factor_of(kLane);
    if (factor != 0 && bound.terms().size() == 1) {
      if (factor > 0) active.first = std::max(active.first, static_cast<int>(ceil_div(-bound.constant(), factor)));
      if (factor < 0) active.end = std::min(active.end, static_cast<int>(floor_div(bound.constant(), -factor)) + 1);
    } else {
      const Reg varying = value(bound - bound.constant());
      conditions.push_back(b_.map(Le, {b_.integer(b_.type(varying).dtype, -bound.constant()), varying}));
    }
  }
  std::ranges::stable_sort(conditions, {}, [&](Reg each) { return std::pair(b_.type(each).lanes, b_.depth(each)); });
  for (const Reg each : conditions)
    active.condition = active.condition == kNone ? each : b_.map(And, {active.condition, each});
  return active;
}

Reg Indexer::mask(const ActiveLanes& active, int lanes) {
  if (active.first >= active.end) return b_.integer(DType::Bool, 0);
  if (active.first == 0 && active.end >= lanes) return active.condition;
  const Reg span =
      b_.sequence({DType::Bool, lanes}, [&](int lane) { return lane >= active.first && lane < active.end; });
  return active.condition == kNone ? span : b_.map(And, {active.condition, span});
}

void Indexer::loop(const Index& begin, const Index& end, const std::function<void(const Index&)>& body, int unroll) {
  const Range values{begin.range().low, end.range().high - 1};
  if (values.low > values.high) return;
  if (values.low == values.high) return b_.when(condition(Region::where(end - begin - 1)), [&] { body(values.low); });
  b_.loop(
      value(begin), value(end), [&](Reg counter) { body(variable(counter, values)); }, unroll);
}

}  // namespace tjit::loop
