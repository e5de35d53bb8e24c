#pragma once

#include <vector>

#include "core/schedule/tile.hpp"

namespace tjit::tile {

/// A state's buffer, and the one that the steps write its next value to.
struct Update {
  int state = -1;
  int spare = -1;
};

/// Where a temporary is copied whole and never read again, as before a scatter, builds it in the copy's place instead.
void coalesce_copies(std::vector<Step>& steps, const Tensors& tensors);

/// Redirects each update to the state's own buffer, where no element is read after it is overwritten, and drops the
/// copies that this makes idle. Returns the updates that still need their spare.
std::vector<Update> update_in_place(std::vector<Step>& steps, Tensors& tensors, const std::vector<Update>& updates);

}  // namespace tjit::tile
