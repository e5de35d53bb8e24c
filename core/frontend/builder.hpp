#pragma once

#include <exception>
#include <map>
#include <optional>
#include <vector>

#include "core/graph/program.hpp"
#include "core/library/context.hpp"

namespace tjit {

/// Adds variables to a program, and knows which of their values are there to be had, and when.
class Builder final : public Context {
 public:
  /// What is known about a variable beyond what the program says.
  struct Facts {
    std::exception_ptr missing;  ///< Why it has no first value.
    std::string varies;          ///< Why it cannot be read at compile time, such as "the state 'w'".
  };

  Builder(Program& program, int replicas) : Context(program.graph), program_(program), replicas_(replicas) {}

  /// Its `init`, if it has one, is already in the graph.
  Tensor add(Variable variable, TensorType type, Facts facts = {});
  /// The number of the variable that this Parameter stands for.
  static int variable_of(Tensor parameter) { return parameter.node().as<op::Parameter>()->variable; }

  NodeId literal(HostTensor data) override;
  HostTensor read(NodeId node) override;
  int replicas() const override { return replicas_; }

  /// Fails if a routine needs a value that has no source, or if one of `wanted` variables does. Any other state that
  /// has no first value stops being a state.
  void require_sources(const std::vector<int>& wanted);

 private:
  std::vector<int> variables_behind(NodeId node) const;

  Program& program_;
  int replicas_;
  std::vector<Facts> facts_;
  std::map<NodeId, HostTensor> known_;  ///< What has been read at compile time.
};

}  // namespace tjit
