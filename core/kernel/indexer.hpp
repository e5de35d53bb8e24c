#pragma once

#include <functional>

#include "core/index/index_map.hpp"
#include "core/kernel/builder.hpp"

namespace tjit::loop {

/// The variable that counts a vector's lanes. Variable `r + 1` is the integer in register `r`.
constexpr int kLane = 0;

/// The lanes from `first` up to `end`, where `condition`, if there is one, is true.
struct ActiveLanes {
  int first = 0;
  int end = 1;
  Reg condition = kNone;
};

/// Turns indices over registers into instructions, and runs loops over them.
class Indexer {
 public:
  /// On a GPU, scalar indices are 32 bits wide wherever they fit.
  Indexer(Builder& builder, bool prefers_narrow) : b_(builder), prefers_narrow_(prefers_narrow) {}

  void set_lanes(int lanes) { lanes_ = lanes; }
  int lanes() const { return lanes_; }
  static Index variable(Reg reg, Range range) { return Index::variable(reg + 1, range); }

  /// Whether it differs from lane to lane.
  bool is_vector(const Index& index) const;
  /// As an i32 or an i64, whichever it needs.
  Reg value(const Index& index);
  /// Which of the first `count` lanes lie in a region.
  ActiveLanes lanes_in(const Region& region, int count);
  /// A bool for those lanes, or kNone if that is all of them.
  Reg mask(const ActiveLanes& active, int lanes);
  /// For a region that is the same in every lane.
  Reg condition(const Region& region) { return mask(lanes_in(region, 1), 1); }

  /// Runs `body` for each value from `begin` up to `end`, with no loop if there is at most one.
  void loop(const Index& begin, const Index& end, const std::function<void(const Index&)>& body, int unroll = 0);

 private:
  bool is_vector(const Atom& atom) const;
  DType dtype_for(const Index& index) const;
  Reg value(const Atom& atom);
  Reg divided(const Atom& atom);

  Builder& b_;
  bool prefers_narrow_;
  int lanes_ = 1;
};

}  // namespace tjit::loop
