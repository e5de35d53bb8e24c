#include <algorithm>
#include <set>

#include "app/explain_files.hpp"
#include "core/support/format.hpp"

namespace tjit::app {
namespace {

std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    // Graphviz reads HTML's entities even in a plain label.
    result += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return result + '"';
}

class DotWriter {
 public:
  DotWriter(const Explanation& explanation, const Graph& written)
      : explanation_(explanation), sources_(written.origins().size()), origin_of_variable_(written.size()) {
    for (NodeId id = 0; id < written.size(); ++id) {
      const Node& node = written[id];
      for (const NodeId operand : value_operands(node)) sources_[node.origin].insert(written[operand].origin);
      if (const auto* parameter = node.as<op::Parameter>(); parameter != nullptr && parameter->variable >= 0)
        origin_of_variable_[parameter->variable] = node.origin;
    }
  }

  std::string write() && {
    text_ =
        "digraph tjit {\n  graph [fontname=Helvetica, labeljust=l, newrank=true];\n"
        "  node [fontname=Helvetica, shape=box, style=\"rounded,filled\", fillcolor=white];\n"
        "  edge [fontname=Helvetica, fontsize=10];\n";
    for (procedure_ = 0; procedure_ < explanation_.procedures.size(); ++procedure_) {
      given_.clear();
      for (int launch = 0; launch < std::ssize(procedure().launches); ++launch) {
        write_box(launch);
        write_arrivals(launch);
      }
    }
    return text_ + "}";
  }

 private:
  const Explanation::Procedure& procedure() const { return explanation_.procedures[procedure_]; }
  const std::vector<int>& origins_in(int launch) const {
    return explanation_.planned(procedure_).launches[launch].origins;
  }
  std::string id_of(int launch, size_t position) const {
    return fmt::format("n{}_{}_{}", procedure_, launch, position);
  }

  /// The launch's first node that passes a test, or else its first.
  template <class Test>
  std::string find_in(int launch, const Test& test) const {
    const std::vector<int>& origins = origins_in(launch);
    const auto found = std::ranges::find_if(origins, test);
    return id_of(launch, found == origins.end() ? 0 : found - origins.begin());
  }
  std::string user_in(int launch, int source) const {
    return find_in(launch, [&](int origin) { return origin == source || sources_[origin].contains(source); });
  }

  void write_box(int launch) {
    const LaunchFacts& facts = procedure().launches[launch].facts;
    text_ += fmt::format("  subgraph cluster_{}_{} {{\n    label={}; style=filled; color=\"#dbe7f5\";\n", procedure_,
                         launch, quoted(fmt::format("{}, launch {} of {}", facts.kernel, launch, procedure().title)));
    if (facts.nodes.empty())
      text_ += fmt::format("    {} [label={}];\n", id_of(launch, 0), quoted(facts.brief_nodes()));
    const std::vector<int>& origins = origins_in(launch);
    for (size_t to = 0; to < origins.size(); ++to) {
      text_ += fmt::format("    {} [label={}];\n", id_of(launch, to), quoted(facts.nodes[to].label));
      for (size_t from = 0; from < origins.size(); ++from) {
        if (from != to && sources_[origins[to]].contains(origins[from]))
          text_ += fmt::format("    {} -> {} [color=gray50];\n", id_of(launch, from), id_of(launch, to));
      }
    }
    text_ += "  }\n";
  }

  void write_arrivals(int launch) {
    for (const int buffer : procedure().launches[launch].given) {
      const std::string id = fmt::format("b{}_{}", procedure_, buffer);
      if (given_.insert(buffer).second)
        text_ += fmt::format("  {} [label={}, shape=plaintext, style=\"\"];\n", id,
                             quoted(explanation_.buffer_names[buffer]));
      const int variable = explanation_.plan.buffers[buffer].variable;
      text_ += fmt::format("  {} -> {};\n", id, user_in(launch, variable < 0 ? 0 : origin_of_variable_[variable]));
    }
    for (const int loaded : procedure().launches[launch].loads) {
      const Explanation::Value& value = procedure().values[loaded];
      for (const int writer : value.writers) {
        if (writer > launch) break;
        text_ += fmt::format("  {} -> {} [label={}, tooltip={}, penwidth=2];\n",
                             find_in(writer, [&](int origin) { return origin == value.origin; }),
                             user_in(launch, value.origin), quoted(" " + to_string(value.type)), quoted(value.reason));
      }
    }
  }

  const Explanation& explanation_;
  std::vector<std::set<int>> sources_;  ///< For each origin, those whose nodes it uses.
  std::vector<int> origin_of_variable_;
  std::string text_;
  size_t procedure_ = 0;
  std::set<int> given_;
};

}  // namespace

std::string as_dot(const Explanation& explanation, const Graph& written) {
  return DotWriter(explanation, written).write();
}

}  // namespace tjit::app
