#pragma once

#include "core/graph/formula.hpp"
#include "core/target/target.hpp"

namespace tjit {

/// Equal f32 terms, added one by one, drift by 1e-5 after about eight times this many.
constexpr int64_t kLongestRun = 128;

/// A scatter seen as a list of rows, each of which goes whole to one of the destination's places for a row.
class RowScatter {
 public:
  RowScatter(Graph& graph, const Node& node, const Target& target);

  int64_t rows() const { return element_count(picked(updates_.shape(), list_axes_)); }
  int64_t width() const { return element_count(row_shape_); }
  int64_t places() const { return element_count(place_shape_); }
  /// Both forms below need this.
  bool fits_i32() const { return rows() < INT32_MAX && places() < INT32_MAX; }

  /// For an assignment. Each piece notes the last of its rows to reach each place, and the latest of those is gathered.
  Tensor from_last_writers(int64_t pieces) const;
  /// Sorts the rows by their places, so that pieces of the list write to different ones.
  Tensor in_order_of_places() const;

 private:
  int row_rank() const { return static_cast<int>(row_axes_.size()); }
  bool is_along_rows(int axis) const;
  Tensor gathered_rows(Tensor numbers, const Axes& axes) const;
  Tensor place_of_each_row() const;
  Tensor scatter_rows(Tensor base, Tensor updates, Indices indices, Tensor place, bool is_partitioned) const;
  Tensor write(Tensor base, Tensor place, Tensor updates, bool is_partitioned) const;
  Tensor add_sorted(Tensor base, Tensor place, Tensor updates) const;

  Graph& graph_;
  const Node& node_;
  const op::Scatter& scatter_;
  const Target& target_;
  Tensor updates_;
  Axes row_axes_;  ///< Of the updates, as are the other axes.
  Axes list_axes_;
  Axes row_dimensions_;  ///< Of the destination, as are the other dimensions.
  Axes place_dimensions_;
  Shape row_shape_;
  Shape place_shape_;
};

}  // namespace tjit
