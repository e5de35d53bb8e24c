#pragma once

#include <optional>
#include <set>
#include <vector>

#include "core/frontend/dimensions.hpp"
#include "core/frontend/evaluator.hpp"
#include "core/frontend/load.hpp"

namespace tjit {

/// The dimension that --chunk cuts, and the length of a slice.
struct Slicing {
  int dimension = 0;
  int64_t length = 0;
};

/// Gives the params, dimensions, inputs, weights and states their values, and adds the last three to a program.
class Declarations {
 public:
  Declarations(const Names& names, const Sources& sources, Dimensions dimensions, Builder& builder, bool random,
               std::optional<Slicing> slicing);
  Declarations(const Declarations&) = delete;
  Declarations& operator=(const Declarations&) = delete;

  /// It comes back here for the names that are not nodes or functions.
  Evaluator& evaluator() { return evaluator_; }
  /// Adds a routine's step counter, as a state. `routine` is null in a file that has none.
  Tensor add_step_counter(const RoutineDefinition* routine);
  const std::vector<Chunking::Input>& sliced_inputs() const { return sliced_inputs_; }

 private:
  Value declare(int index);
  Value dimension(int index);
  void bind_from_init(int index, const Definition& variable);

  Value variable(const Definition& definition);
  Tensor typed_variable(const Definition& definition, const Supply& supply);
  Group group_variable(const Definition& definition, const Supply& supply, const std::optional<Group>& init);
  TensorType evaluate_type(const DeclaredType& declared);
  std::optional<Value> evaluate_init(const Definition& definition, bool is_optional);
  std::optional<int> sliced_axis(const Definition& definition) const;

  Tensor from_source(const Definition& definition, const std::string& key, const Source& source,
                     std::optional<DType> dtype);
  Tensor from_slices(const Definition& definition, const StoredTensor& stored, const TensorType& type, int axis);
  Tensor from_init(const Definition& definition, const std::string& key, Tensor init);
  Tensor typed_init(const Definition& definition, const TensorType& type);
  Tensor random_values(const Definition& definition, const TensorType& type);
  Tensor add(const Definition& definition, const std::string& key, Variable variable, TensorType type,
             Builder::Facts facts = {});
  MissingSource missing(const Definition& definition, const std::optional<Error>& failure) const;

  const Names& names_;
  const Sources& sources_;
  Dimensions dimensions_;
  Builder& builder_;
  bool random_;
  std::optional<Slicing> slicing_;
  Evaluator evaluator_;
  std::set<int> being_bound_;
  std::vector<Chunking::Input> sliced_inputs_;
};

/// A plain number or list takes `dtype` if that is of its kind or higher. Anything else keeps its own.
Tensor to_tensor_like(Context& context, const Value& value, DType dtype);

}  // namespace tjit
