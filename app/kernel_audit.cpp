#include "app/kernel_audit.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "app/expectations.hpp"
#include "app/finite_check.hpp"
#include "core/reference/primitives.hpp"
#include "core/support/backwards.hpp"
#include "core/support/format.hpp"

namespace tjit::app {
namespace {

using Role = plan::Buffer::Role;

/// On a CPU it is the buffer itself.
HostTensor read_buffer(Replica& replica, int buffer) { return replica.read({&buffer, 1}).front(); }

/// A copy, with its elements in the node's order.
HostTensor read_value(Replica& replica, const Explanation::Value& value) {
  const HostTensor stored = read_buffer(replica, value.buffer);
  const HostTensor flat({stored.type().dtype, {stored.type().size()}}, Memory::of(stored).data);
  return evaluate_primitive({}, {op::View{{value.position}, {}}, value.type}, {&flat, 1});
}

/// What the numerics let a product do to its factors, in a part of the graph that reads these values.
ProductFreedom freedom_of(const Options& options, const std::vector<HostTensor>& sources) {
  ProductFreedom freedom{.allows_tf32 = options.precision == "tf32"};
  for (const HostTensor& source : sources) {
    if (is_half(source.type().dtype)) freedom.working_type = source.type().dtype;
  }
  return freedom;
}

}  // namespace

KernelAudit::KernelAudit(const Explanation& explanation, const Options& options)
    : explanation_(explanation), options_(options), graph_(explanation.provenance.scheduled.graph) {
  std::set<NodeId> derived;
  for (const Explanation::Procedure& procedure : explanation.procedures) {
    cones_.push_back(cut_cones(procedure, derived));
    for (const Explanation::Value& value : procedure.values) {
      if (explanation.plan.buffers[value.buffer].role == Role::Derived) derived.insert(value.node);
    }
  }
}

std::vector<KernelAudit::Cone> KernelAudit::cut_cones(const Explanation::Procedure& procedure,
                                                      std::set<NodeId> known) const {
  const auto is_source = [&](NodeId id) { return known.contains(id) || graph_[id].is<op::Parameter>(); };
  std::vector<Cone> cones(procedure.values.size());
  std::map<NodeId, size_t> last_uses;
  for (size_t number = 0; number < cones.size(); ++number) {
    const NodeId root = procedure.values[number].node;
    if (root < 0) continue;
    // Operands have lower numbers, so a walk downwards meets each one after it has been added.
    std::map<NodeId, NodeId, std::greater<>> copies{{root, 0}};
    for (const auto& [id, copy] : copies) {
      if (is_source(id)) continue;
      for (const NodeId operand : graph_[id].operands) copies.emplace(operand, 0);
    }
    Cone& cone = cones[number];
    for (auto& [id, copy] : backwards(copies)) {
      Node node = graph_[id];
      if (is_source(id)) {
        node = {op::Parameter{static_cast<int>(cone.sources.size())}, node.type};
        cone.sources.push_back(id);
        last_uses[id] = number;
      }
      for (NodeId& operand : node.operands) operand = copies.at(operand);
      cone.is_interpretable = cone.is_interpretable && !node.is<op::AllReduce>();
      copy = keep(cone.graph, std::move(node));
    }
    known.insert(root);
    last_uses[root] = number;
  }
  for (const auto& [id, number] : last_uses) cones[number].last_used.push_back(id);
  return cones;
}

HostTensor KernelAudit::read_parameter(Replica& replica, NodeId id) const {
  const int buffer = explanation_.provenance.parameter_buffers[graph_[id].as<op::Parameter>()->variable];
  // If no launch reads it, its value cannot matter.
  return buffer < 0 ? HostTensor(graph_.type(id)) : read_buffer(replica, buffer);
}

HostTensor KernelAudit::source(Replica& replica, NodeId id) {
  // A replica that did not run the set-up has what the first one made.
  for (const Values* values : {&witnesses_[replica.number()].in_step, &witnesses_[replica.number()].fixed,
                               &witnesses_.begin()->second.fixed}) {
    if (const auto found = values->find(id); found != values->end()) return found->second;
  }
  return read_parameter(replica, id);
}

void KernelAudit::begin_step(Replica& replica, int procedure) {
  Witness& witness = witnesses_[replica.number()];
  ++witness.steps[procedure];
  witness.in_step.clear();
  if (procedure == 0) return;
  // A state may be overwritten in place before the last value that depends on it is whole.
  for (const Cone& cone : cones_[procedure]) {
    for (const NodeId id : cone.sources) {
      if (graph_[id].is<op::Parameter>() && !witnesses_.begin()->second.fixed.contains(id) &&
          !witness.in_step.contains(id))
        witness.in_step[id] = copy_of(read_parameter(replica, id));
    }
  }
}

void KernelAudit::end_setup(Replica& replica) {
  // Now or never: a weight that has been packed is about to be freed.
  for (NodeId id = 0; id < graph_.size(); ++id) {
    const auto* parameter = graph_[id].as<op::Parameter>();
    const int buffer = parameter != nullptr ? explanation_.provenance.parameter_buffers[parameter->variable] : -1;
    if (buffer >= 0 && explanation_.plan.buffers[buffer].role <= Role::Weight)
      witnesses_[replica.number()].fixed[id] = read_buffer(replica, buffer);
  }
}

void KernelAudit::note_authors(Replica& replica, const Explanation::Value& value, int writer) {
  const HostTensor now = copy_of(read_buffer(replica, value.buffer));
  auto& [before, of_element] = witnesses_[replica.number()].authors[value.buffer];
  if (writer < 0) of_element.assign(now.type().size(), -1);
  const int64_t width = bytes_of(now.type().dtype);
  for (int64_t i = 0; writer >= 0 && i < std::ssize(of_element); ++i) {
    if (std::memcmp(now.data() + i * width, before.data() + i * width, width) != 0) of_element[i] = writer;
  }
  before = now;
}

int KernelAudit::author_of(const Replica& replica, const Explanation::Value& value, int64_t element) {
  if (value.writers.size() == 1) return value.writers[0];
  const std::vector<int>& authors = witnesses_[replica.number()].authors[value.buffer].of_element;
  const int author = authors[value.position.evaluate(index_of(element, value.type.shape))];
  if (author >= 0) return author;
  const std::set<int> busy(authors.begin(), authors.end());
  const auto idle = std::ranges::find_if(value.writers, [&](int writer) { return !busy.contains(writer); });
  return idle != value.writers.end() ? *idle : value.writers.back();
}

void KernelAudit::compare(Replica& replica, int procedure, int number, const HostTensor& actual) {
  const Explanation::Value& value = explanation_.procedures[procedure].values[number];
  const Cone& cone = cones_[procedure][number];
  std::vector<HostTensor> sources;
  for (const NodeId id : cone.sources) sources.push_back(source(replica, id));
  const NodeId root = cone.graph.size() - 1;
  const Expectation expected =
      expect_nodes(
          cone.graph, {&root, 1}, [&](int which) { return Expectation::exactly(sources[which]); },
          freedom_of(options_, sources))
          .front();
  for (const int writer : value.writers) compared.emplace(procedure, writer);

  const auto finding = [&](int64_t element, std::string what) {
    return Finding{procedure,
                   author_of(replica, value, element),
                   witnesses_[replica.number()].steps[procedure],
                   replica.number(),
                   &value,
                   std::move(what)};
  };
  const auto allowed_by = [&](Tolerance tolerance, int64_t i) {
    return tolerance.at(expected.value.at(i).as_double());
  };
  const auto describe = [&](const Difference& difference, std::string_view verdict) {
    return finding(difference.worst,
                   fmt::format("{} of {} elements differ; {}\n{} {:.2g} there", difference.count, value.type.size(),
                               worst_element(actual, expected.value, difference.worst), verdict,
                               expected.slack[difference.worst]));
  };
  const Tolerance asked = chosen_tolerance(options_, {});
  const auto beyond_rounding = find_difference(
      actual, expected.value, [&](int64_t i) { return std::fmax(expected.slack[i], allowed_by(asked, i)); });
  if (beyond_rounding) fault = describe(*beyond_rounding, "rounding does not explain it: it can account for at most");
  if (!fault && !rounding) {
    const Tolerance usual = chosen_tolerance(options_, tolerance_in_norm(expected.value, options_));
    if (const auto beyond = find_difference(actual, expected.value, [&](int64_t i) { return allowed_by(usual, i); }))
      rounding = describe(*beyond, "this is within what rounding explains: it can account for up to");
  }
  if (!options_.check_finite) return;
  const auto is_stray = [&](int64_t i) { return std::isfinite(expected.value.at(i).as_double()); };
  if (const auto stray = find_non_finite(actual, is_stray); stray && !stray_non_finite)
    stray_non_finite = finding(stray->first, stray->describe(actual));
  const auto has_nan = [](const HostTensor& tensor) { return find_nan(tensor).has_value(); };
  if (const auto nan = find_nan(actual); nan && !first_nan && std::ranges::none_of(sources, has_nan))
    first_nan = finding(nan->first, nan->describe(actual));
}

void KernelAudit::settle(Replica& replica, int procedure, int number) {
  const Explanation::Value& value = explanation_.procedures[procedure].values[number];
  const HostTensor actual = read_value(replica, value);
  if (cones_[procedure][number].is_interpretable) compare(replica, procedure, number, actual);
  Witness& witness = witnesses_[replica.number()];
  (explanation_.plan.buffers[value.buffer].role == Role::Derived ? witness.fixed : witness.in_step)[value.node] =
      actual;
  for (const NodeId id : cones_[procedure][number].last_used) witness.in_step.erase(id);
  witness.authors.erase(value.buffer);
}

void KernelAudit::watch(Replica& replica, int procedure, int done) {
  if (fault) return;
  const auto& [title, values, launches] = explanation_.procedures[procedure];
  if (done == 0) {
    begin_step(replica, procedure);
  } else {
    launched.emplace(procedure, done - 1);
    for (const int number : launches[done - 1].stores) {
      const Explanation::Value& value = values[number];
      if (value.node < 0 || fault) continue;
      if (value.writers.size() > 1) note_authors(replica, value, done - 1);
      if (value.writers.back() == done - 1) settle(replica, procedure, number);
    }
  }
  if (done == std::ssize(launches)) return procedure == 0 ? end_setup(replica) : void();
  for (const int number : launches[done].stores) {
    const Explanation::Value& value = values[number];
    if (value.node >= 0 && value.writers.size() > 1 && value.writers[0] == done) note_authors(replica, value, -1);
  }
}

}  // namespace tjit::app
