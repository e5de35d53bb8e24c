#include "core/library/value.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/overloaded.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

constexpr int kMaxDepth = 200;
constexpr size_t kMaxLeaves = 250'000;
constexpr size_t kMaxKeyLength = 2000;

std::string to_string(const Sequence& sequence) {
  constexpr size_t kEnough = 100;
  std::string text;
  for (const Value& item : sequence.items()) {
    if (!text.empty()) text += ", ";
    const bool is_cut = text.size() > kEnough;
    text += is_cut ? "..." : to_string(item);
    if (is_cut) break;
  }
  return sequence.is_list() ? "[" + text + "]" : "(" + text + (sequence.items().size() == 1 ? ",)" : ")");
}

}  // namespace

Sequence::Sequence(std::vector<Value> items, bool is_list) : is_list_(is_list), total_items_(std::ssize(items)) {
  for (const Value& item : items) {
    const Sequence* inner = item.is<Slice>() ? &item.as<Slice>()->parts() : item.as<Sequence>();
    if (inner == nullptr) continue;
    depth_ = std::max(depth_, inner->depth_ + 1);
    total_items_ += inner->total_items_;
  }
  if (depth_ > kMaxDepth) fail("tuples and lists are nested deeper than {}", kMaxDepth);
  if (total_items_ > kMaxItems) fail("a tuple or list may hold {} items at most", kMaxItems);
  items_ = std::make_shared<const std::vector<Value>>(std::move(items));
}

Slice::Slice(Value start, Value stop, Value step)
    : parts_({std::move(start), std::move(stop), std::move(step)}, false) {}
const Value& Slice::start() const { return parts_.items()[0]; }
const Value& Slice::stop() const { return parts_.items()[1]; }
const Value& Slice::step() const { return parts_.items()[2]; }

struct Group::Leaf {
  Loader load;
  std::optional<Value> value;
};

Group::Group() : leaves_(std::make_shared<const Leaves>()) {}

Group::Group(std::vector<std::pair<std::string, Loader>> leaves) {
  Leaves all;
  for (auto& [key, load] : leaves) all.emplace(std::move(key), std::make_shared<Leaf>(Leaf{std::move(load)}));
  leaves_ = std::make_shared<const Leaves>(std::move(all));
}

Group Group::of(const std::vector<std::pair<std::string, Value>>& members) {
  Leaves all;
  const auto add = [&](const std::string& key, std::shared_ptr<Leaf> leaf) {
    if (key.size() > kMaxKeyLength) fail("a key in a group may have {} characters at most", kMaxKeyLength);
    if (all.size() == kMaxLeaves) fail("a group may hold {} tensors at most", kMaxLeaves);
    all.emplace(key, std::move(leaf));
  };
  for (const auto& [name, member] : members) {
    if (const auto* subtree = member.as<Group>()) {
      for (const auto& [key, leaf] : *subtree->leaves_) add(fmt::format("{}.{}", name, key), leaf);
    } else {
      add(name, std::make_shared<Leaf>(Leaf{.value = member}));
    }
  }
  Group group;
  group.leaves_ = std::make_shared<const Leaves>(std::move(all));
  return group;
}

std::vector<std::string> Group::keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, leaf] : *leaves_) keys.push_back(key);
  return keys;
}

std::vector<std::string> Group::children() const {
  std::vector<std::string> names;
  for (const auto& [key, leaf] : *leaves_) names.push_back(key.substr(0, key.find('.')));
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

std::optional<Value> Group::find(std::string_view path) const {
  if (const auto found = leaves_->find(path); found != leaves_->end()) {
    Leaf& leaf = *found->second;
    if (!leaf.value) leaf.value = leaf.load();
    return leaf.value;
  }
  const std::string prefix = std::string(path) + '.';
  Leaves below;
  for (auto at = leaves_->lower_bound(prefix); at != leaves_->end() && at->first.starts_with(prefix); ++at) {
    below.emplace_hint(below.end(), at->first.substr(prefix.size()), at->second);
  }
  if (below.empty()) return std::nullopt;
  Group subtree;
  subtree.leaves_ = std::make_shared<const Leaves>(std::move(below));
  return subtree;
}

Value Group::at(std::string_view path) const {
  if (std::optional<Value> found = find(path)) return *std::move(found);
  const bool is_dotted = path.find('.') != std::string_view::npos;
  fail("the group has no '{}'{}", path, suggestion_or_choices(path, is_dotted ? keys() : children()));
}

std::string to_string(const Value& value) {
  using Text = std::string;
  return std::visit(
      Overloaded{
          [](None) -> Text { return "None"; },
          [](Ellipsis) -> Text { return "..."; },
          [](bool truth) -> Text { return truth ? "True" : "False"; },
          [](Integer number) { return fmt::format("{}", number); },
          [](double number) {
            const Text text = fmt::to_string(number);
            return text.find_first_of(".en") == Text::npos ? text + ".0" : text;
          },
          [](const Text& text) { return "'" + text + "'"; },
          [](DType dtype) { return Text(name_of(dtype)); },
          [](Tensor tensor) { return to_string(tensor.type()); },
          [](const Sequence& sequence) { return to_string(sequence); },
          [](Progression range) {
            return fmt::format("range({}, {}, {})", range.start, range[range.count], range.step);
          },
          [](const Slice& slice) { return "slice" + to_string(slice.parts()); },
          [](const Group& group) { return "a group of " + counted(std::ssize(group.keys()), "tensor", "tensors"); },
          [](const Function& function) { return "the function " + function.name; },
      },
      value.variant());
}

}  // namespace tjit
