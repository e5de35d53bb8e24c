#pragma once

#include "core/schedule/tile.hpp"

namespace tjit::tile {

/// Drops axes of one element, splits those that an index divides, and joins short ones that memory runs straight
/// across.
Stage normalise_axes(Stage stage, const Tensors& tensors);
/// Also joins the last parallel axes, while vectors along them would be poorly filled.
Stage with_longer_rows(Stage stage, const Tensors& tensors);

}  // namespace tjit::tile
