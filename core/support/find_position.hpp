#pragma once

#include <algorithm>
#include <functional>

namespace tjit {

/// The position of the first item whose `key` is `wanted`, or the number of items if there is none.
template <class Items, class Wanted, class Key = std::identity>
int find_position(const Items& items, const Wanted& wanted, Key key = {}) {
  return static_cast<int>(std::ranges::find(items, wanted, key) - items.begin());
}

}  // namespace tjit
