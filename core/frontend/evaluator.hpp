#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/frontend/builder.hpp"
#include "core/frontend/names.hpp"

namespace tjit {

/// Turns expressions into values, and so into nodes of the graph.
///
/// Before a definition is evaluated, all that it may need is, from a work list, so a chain of names of any length takes
/// no stack. An error in one of those is kept until it is really used: `a if c else b` needs only one of the two.
class Evaluator {
 public:
  /// Gives the value of a param, a dimension, an input, a weight or a state.
  using Declare = std::function<Value(int index)>;

  Evaluator(const Names& names, Builder& builder, Declare declare);

  Value value_of(int index);
  /// An expression outside any function.
  Value evaluate(const Expression& expression);
  /// The Parameter that `step` stands for in every routine alike, if the graph has used it.
  std::optional<Tensor> step() const { return step_; }

  /// Runs `work`. Its errors point at `span`, unless they already point somewhere.
  auto at(Span span, auto work) const {
    try {
      return work();
    } catch (const SourceError&) {
      throw;
    } catch (const Error& error) {
      fail_here(span, error.what(), error.status());
    }
  }

  /// The same, and the nodes that it adds come from the user's `name`.
  auto on_behalf_of(const std::string& name, Span span, auto work) {
    const OriginScope origin(*this, name, span, 0);
    return at(span, work);
  }

 private:
  /// A value, or the error to raise when it is used.
  struct Outcome {
    Value value;
    std::exception_ptr error;

    static Outcome of(const std::function<Value()>& work);
    const Value& get() const;
  };

  /// One call of a user's function.
  struct Frame {
    const FunctionScope* scope = nullptr;
    std::vector<Outcome> slots;
  };

  /// An expression, and the call that it is evaluated in.
  struct Place {
    const Expression& expression;
    const Frame& frame;
  };

  struct CallSite {
    std::string_view function;
    Span span;
  };

  /// While it lives, new nodes come from a new origin.
  class OriginScope {
   public:
    OriginScope(Evaluator& evaluator, std::string name, Span span, int parent);
    OriginScope(const OriginScope&) = delete;
    OriginScope& operator=(const OriginScope&) = delete;
    ~OriginScope();

   private:
    Evaluator& evaluator_;
    int outer_;
    int first_node_;
    std::unordered_map<int, int> outer_calls_;
  };

  [[noreturn]] void fail_here(Span span, std::string_view message, ExitStatus status = ExitStatus::BadInput) const;

  Value define(int index);
  Value call_function(int index, const Arguments& arguments);

  Value evaluate(const Place& place, int position);
  Value start(const Place& place, const Term& term);
  Value extend(const Place& place, const Term& term, const Value& first);
  Value evaluate_chain(const Place& place, const Term& chain);
  Arguments evaluate_items(const Place& place, const Term& term, size_t skipped);
  Value invoke(const Value& callee, const Arguments& arguments, Span span);
  Value call_member(const Place& place, const Term& term, const Value& object);
  Value numpy_member(const Place& place, const Term& term);

  Value look_up(const Term& term, const Frame& frame);
  Value built_in(const std::string& name);
  std::optional<Value> find_users_function(const std::string& name, const Frame& frame);
  Value find_callee(const Term& term, const Frame& frame);

  const Names& names_;
  Builder& builder_;
  Declare declare_;
  std::vector<std::optional<Outcome>> outcomes_;
  std::vector<CallSite> calls_;
  std::unordered_map<int, int> calls_of_origin_;  ///< How often the present origin has called each function.
  Span latest_call_;
  int depth_ = 0;
  int64_t call_count_ = 0;
  std::optional<Tensor> step_;
  std::optional<Tensor> replica_;
};

}  // namespace tjit
