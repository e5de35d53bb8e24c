#pragma once

namespace tjit {

/// A container from last to first, for a range-based loop. Clang 14 cannot parse libstdc++'s `std::views::reverse`.
template <class Container>
auto backwards(Container& container) {
  struct Reversed {
    Container* items;
    auto begin() const { return items->rbegin(); }
    auto end() const { return items->rend(); }
  };
  return Reversed{&container};
}

}  // namespace tjit
