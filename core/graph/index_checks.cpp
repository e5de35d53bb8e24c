#include "core/graph/index_checks.hpp"

#include "core/graph/formula.hpp"

namespace tjit {

NodeId next_fault(Graph& graph, NodeId check, NodeId fault) {
  const Range allowed = graph[check].as<op::Check>()->allowed;
  const Tensor index(graph, graph[check].operands[0]);
  const auto number = [&](int64_t value) { return filled_with_integer(graph, {DType::I64, {}}, value); };
  const Tensor highest = cast(reduced(Reduction::Max, index, axes_from(0, index.rank())), DType::I64);
  const Tensor lowest = cast(reduced(Reduction::Min, index, axes_from(0, index.rank())), DType::I64);
  const Tensor is_too_low = lowest < number(allowed.low);
  const Tensor offender = where(highest > number(allowed.high), highest, where(is_too_low, lowest, 0));
  const Tensor known(graph, fault);
  const Tensor is_first = equal(known, 0);
  return where(is_first & not_equal(offender, 0), offender, known).id();
}

}  // namespace tjit
