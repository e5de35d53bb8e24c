#pragma once

#include <vector>

#include "core/schedule/tile.hpp"

namespace tjit::tile {

/// Stores a temporary that comes from a product with weights with the weights' own axis last, as channels-last images
/// are, and so too what is made from it. Such products then read their packed weights as vectors, and nothing needs
/// transposing between them. Each kernel still has its one stage, with its axes as the graph gave them.
void choose_layouts(std::vector<Step>& steps, Tensors& tensors);

}  // namespace tjit::tile
