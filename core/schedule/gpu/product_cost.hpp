#pragma once

#include "core/schedule/tile.hpp"
#include "core/target/target.hpp"

namespace tjit::tile {

/// What a product does for each term, in all of its sums together.
struct TermCost {
  double instructions = 0;
  int sum_bytes = 0;
};

/// An estimate of the cycles that a product takes as it is mapped, or infinity if a group cannot hold it.
double product_cycles(const Stage& stage, const TermCost& cost, const Target& target);

}  // namespace tjit::tile
