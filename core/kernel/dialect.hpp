#pragma once

#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "core/graph/node.hpp"
#include "core/kernel/loop.hpp"

namespace tjit {

/// The definitions that a source file needs ahead of its kernels, each once, in the order first asked for.
class Prelude {
 public:
  void add(const std::string& definition);
  void add(const Prelude& other);
  /// True the first time that it is asked about a name, so that a definition need be written only then.
  bool is_new(const std::string& name) { return known_.insert(name).second; }
  std::string text() const;

 private:
  std::vector<std::string> definitions_;
  std::unordered_set<std::string> known_;
};

/// An instruction for a dialect to spell, with its operands already spelled.
struct Phrase {
  const loop::Instruction& instruction;
  std::vector<std::string> operands;
  std::vector<loop::Type> operand_types;
  std::string address;  ///< For a memory access: a pointer to the element, or for a gather, to the array.
};

/// The kernel for an op::Sort. Its arguments are the keys and the result.
struct SortKernel {
  std::string statements;
  int64_t items = 1;
  int threads = 1;
  int64_t scratch_bytes = 0;
};

/// How one member of the C family spells what the members do not share. The printer does the rest: control flow,
/// constants, operators, and for scalars comparisons, selects, casts other than F16's, loads and stores.
/// It calls the scalar types i8 to u64, f16, f32, f64 and `boolean`, the arrays m0, m1..., the scalar arguments
/// s0, s1... and the scratch memory, a char pointer, `scratch`.
struct Dialect {
  virtual ~Dialect() = default;

  /// Opens every source file, and defines the scalar types. An f16 is its 16 bits.
  virtual std::string header() const = 0;
  virtual std::string vector_type(loop::Type type, Prelude& prelude) const = 0;
  /// A kernel's text up to its first statement, declaring `scratch` and all of its arguments.
  virtual std::string opening(std::string_view name, const loop::Function& function) const = 0;
  /// An expression for the instruction.
  virtual std::string spell(const Phrase& phrase, Prelude& prelude) const = 0;
  virtual SortKernel sort_kernel(const op::Sort& sort, const TensorType& keys, Prelude& prelude) const = 0;
};

}  // namespace tjit
