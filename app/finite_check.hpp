#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/reference/reference.hpp"

namespace tjit::app {

/// Some of a tensor's elements that are not finite.
struct NonFinite {
  int64_t count = 0;
  int64_t first = 0;

  /// "3 of 100 elements, of which the first is nan, at [2, 5]"
  std::string describe(const HostTensor& tensor) const;
};

/// Among the elements that `counts`, or all.
std::optional<NonFinite> find_non_finite(const HostTensor& tensor, const std::function<bool(int64_t)>& counts = {});
std::optional<NonFinite> find_nan(const HostTensor& tensor);

/// Follows the reference interpreter, and finds the first of the user's nodes to produce a NaN or an infinity.
/// One that a node makes and masks again, as `where(x > 0, log(x), 0)` does, is not produced. Nor is one that is
/// spelled out.
class FiniteCheck {
 public:
  explicit FiniteCheck(const Program& program);

  /// For the sentences that follow: "in step 3 of routine train".
  void set_moment(std::string moment) { moment_ = std::move(moment); }
  /// A NodeObserver.
  void observe(NodeId id, std::span<const Replicated> operands, const Replicated& values);

  /// Sentences about the first value that arrived not finite, and the first node to produce one.
  std::optional<std::string> given;
  std::optional<std::string> produced;
  /// And about the first node to hold one, even on purpose.
  std::optional<std::string> held;

 private:
  struct Facts {
    bool has_nan = false;
    bool has_infinity = false;
    std::shared_ptr<const std::string> cause;  ///< If they were computed, and not given or spelled out.
    bool is_a_value = false;                   ///< Of its origin, and not just a part of it.
    bool was_seen = false;
  };

  void observe_variable(NodeId id, const HostTensor& value);
  std::string describe_cause(const Node& node, std::span<const Replicated> operands, const Replicated& values,
                             bool is_nan) const;

  const Program& program_;
  std::vector<Facts> facts_;
  std::string moment_;
};

}  // namespace tjit::app
