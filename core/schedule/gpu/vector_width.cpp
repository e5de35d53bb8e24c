#include "core/schedule/gpu/vector_width.hpp"

#include <algorithm>
#include <numeric>

namespace tjit::tile {

int vector_width(const Stage& stage, const Tensor& tensor, const Indices& indices, const Region& region, int axis) {
  const Index position = address(tensor, indices);
  const std::vector<AxisSet> varies = dependences(stage);
  bool is_gathered = false;
  const auto note_gather = [&](const Atom& atom) {
    is_gathered |= atom.id >= kFirstDynamic && holds(varies[atom.id - kFirstDynamic], axis);
  };
  position.for_each_atom(note_gather);
  for (const Index& bound : region.bounds()) bound.for_each_atom(note_gather);

  const int64_t extent = stage.axes[axis].extent;
  const int element = stage.rank();
  for (auto width = static_cast<int>(std::gcd(extent, kVectorBytes / bytes_of(tensor.type.dtype)));
       width > 1 && !is_gathered; width /= 2) {
    const Index split = Index::variable(axis, extent / width) * width + Index::variable(element, width);
    const Index start = position.substitute(axis, split) - Index::variable(element, width);
    const auto cuts = [&](const Index& bound) { return (bound.substitute(axis, split) / width).uses(element); };
    if (!start.uses(element) && start % width == Index(0) && std::ranges::none_of(region.bounds(), cuts)) return width;
  }
  return 1;
}

}  // namespace tjit::tile
