#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "app/explanation.hpp"
#include "app/options.hpp"
#include "core/reference/slack.hpp"
#include "core/runtime/replica.hpp"

namespace tjit::app {

/// Watches a plan run, and compares what each launch stores with what the reference interpreter makes of the values
/// that the launch itself read. So an error shows where it arises, and no earlier rounding hides it.
class KernelAudit {
 public:
  /// A stored value with something wrong, or at least worth a remark.
  struct Finding {
    int procedure = 0;
    int launch = 0;
    int64_t step = 0;
    int replica = 0;
    const Explanation::Value* value = nullptr;
    std::string what;
  };

  /// The plan that will run has the same launches and buffers as the explanation's.
  KernelAudit(const Explanation& explanation, const Options& options);

  /// A Watcher. It looks no further once it has found a fault.
  void watch(Replica& replica, int procedure, int done);

  /// The first value that is further from the reference than rounding can take it.
  std::optional<Finding> fault;
  /// The first that is outside the tolerance, and yet within rounding.
  std::optional<Finding> rounding;
  /// Under --check-finite: the first that is not finite where the reference is, and the first NaN made from none.
  std::optional<Finding> stray_non_finite;
  std::optional<Finding> first_nan;
  /// Each procedure's launches that have run, and those that store a value that was compared.
  std::set<std::pair<int, int>> launched;
  std::set<std::pair<int, int>> compared;

 private:
  using Values = std::unordered_map<NodeId, HostTensor>;

  /// The part of the graph between a stored value and the values that are known by then. Parameter k is `sources[k]`.
  struct Cone {
    Graph graph;
    std::vector<NodeId> sources;
    std::vector<NodeId> last_used;  ///< Those that nothing later in the procedure needs.
    bool is_interpretable = true;   ///< Without the other replicas.
  };
  /// Which of a value's writers last changed each element of its buffer.
  struct Authors {
    HostTensor before;
    std::vector<int> of_element;
  };
  /// One replica's side of things.
  struct Witness {
    Values fixed;  ///< Inputs, weights and what the set-up made of them.
    Values in_step;
    std::map<int, Authors> authors;
    std::map<int, int64_t> steps;
  };

  std::vector<Cone> cut_cones(const Explanation::Procedure& procedure, std::set<NodeId> known) const;
  HostTensor read_parameter(Replica& replica, NodeId id) const;
  HostTensor source(Replica& replica, NodeId id);
  void begin_step(Replica& replica, int procedure);
  void end_setup(Replica& replica);
  void note_authors(Replica& replica, const Explanation::Value& value, int writer);
  int author_of(const Replica& replica, const Explanation::Value& value, int64_t element);
  void settle(Replica& replica, int procedure, int number);
  void compare(Replica& replica, int procedure, int number, const HostTensor& actual);

  const Explanation& explanation_;
  const Options& options_;
  const Graph& graph_;
  std::vector<std::vector<Cone>> cones_;  ///< For each value of each procedure.
  std::map<int, Witness> witnesses_;
};

}  // namespace tjit::app
