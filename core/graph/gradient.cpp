#include "core/graph/gradient.hpp"

#include <algorithm>

#include "core/graph/cotangents.hpp"
#include "core/graph/formula.hpp"
#include "core/graph/view_adjoint.hpp"

namespace tjit {
namespace {

/// What the users of a node have added to its cotangent so far.
class PartialSum {
 public:
  /// Adds what the cotangent `g` of `user` gives to its operand `which`.
  void add(Tensor user, Tensor g, int which) {
    if (!slices_.add(user, g)) add(operand_cotangent(user, g, which));
  }

  Tensor finish(Tensor node) {
    if (const std::optional<Tensor> slices = slices_.total(node)) add(*slices);
    return *sum_;
  }

 private:
  void add(Tensor term) { sum_ = sum_ ? *sum_ + term : term; }

  std::optional<Tensor> sum_;
  SliceAdjoints slices_;
};

/// The nodes up to `last` from which a gradient can flow to one of `xs`.
class Paths {
 public:
  Paths(const std::vector<Tensor>& xs, Tensor last) : first_(last.id()) {
    for (const Tensor x : xs) first_ = std::min(first_, x.id());
    on_path_.resize(last.id() - first_ + 1);
    for (const Tensor x : xs) {
      if (x.id() <= last.id()) on_path_[x.id() - first_] = true;
    }
    for (NodeId id = first_; id <= last.id(); ++id) {
      const Node& node = last.graph()[id];
      for (int which = 0; is_float(node.type.dtype) && which < std::ssize(node.operands); ++which) {
        if (leads_on(node, which)) on_path_[id - first_] = true;
      }
    }
  }

  NodeId first() const { return first_; }
  bool leads_on(const Node& node, int which) const {
    const NodeId operand = node.operands[which];
    return operand >= first_ && on_path_[operand - first_] && passes_gradient(node, which);
  }

 private:
  NodeId first_;
  std::vector<bool> on_path_;
};

/// While it lives, new nodes are named after the origin whose derivative they compute, within the one that asked.
class BackwardOrigins {
 public:
  explicit BackwardOrigins(Graph& graph)
      : graph_(graph), asker_(graph.origin()), known_{{0, asker_}, {asker_, asker_}} {}
  BackwardOrigins(const BackwardOrigins&) = delete;
  BackwardOrigins& operator=(const BackwardOrigins&) = delete;
  ~BackwardOrigins() { graph_.set_origin(asker_); }

  void enter(int forward) {
    const auto [entry, is_new] = known_.emplace(forward, 0);
    if (is_new) {
      const Origin& of = graph_.origins()[forward];
      entry->second =
          graph_.add_origin({"grad(" + path_of(graph_.origins(), forward) + ")", "", of.line, of.column, asker_});
    }
    graph_.set_origin(entry->second);
  }

 private:
  Graph& graph_;
  int asker_;
  std::unordered_map<int, int> known_;
};

}  // namespace

std::vector<std::optional<Tensor>> Gradients::of(Tensor y, const std::vector<Tensor>& xs) {
  auto& finished = sweeps_[y.id()];
  if (finished.empty()) finished.emplace(y.id(), filled_like(y, 1));
  const Paths paths(xs, y);
  // Every user of a node on a path is on a path too, so a cotangent is complete when the sweep reaches it.
  std::unordered_map<NodeId, PartialSum> partial;
  BackwardOrigins origins(y.graph());
  for (NodeId id = y.id(); id >= paths.first(); --id) {
    if (!partial.contains(id) && !finished.contains(id)) continue;
    const Node& node = y.graph()[id];
    origins.enter(node.origin);
    if (auto sum = partial.extract(id)) finished.emplace(id, sum.mapped().finish(y.sibling(id)));
    const Tensor cotangent = finished.at(id);
    for (int which = 0; which < std::ssize(node.operands); ++which) {
      if (!paths.leads_on(node, which) || finished.contains(node.operands[which])) continue;
      partial[node.operands[which]].add(y.sibling(id), cotangent, which);
    }
  }
  std::vector<std::optional<Tensor>> gradients;
  for (const Tensor x : xs) {
    const auto found = finished.find(x.id());
    gradients.push_back(found == finished.end() ? std::nullopt : std::optional(found->second));
  }
  return gradients;
}

}  // namespace tjit
