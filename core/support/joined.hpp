#pragma once

#include <vector>

namespace tjit {

template <class Item>
std::vector<Item> joined(std::vector<Item> first, const std::vector<Item>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace tjit
