#include "core/frontend/chunks.hpp"

#include <algorithm>
#include <map>

#include "core/frontend/lexer.hpp"
#include "core/support/math.hpp"
#include "core/support/text.hpp"

namespace tjit {
namespace {

bool is_read_from_a_file(const Analysis& analysis, int dimension) {
  return std::ranges::any_of(analysis.names.document().definitions, [&](const Definition& input) {
    if (input.kind != Definition::Kind::Input || !input.type || !analysis.dimensions.is_in(*input.type, dimension))
      return false;
    const Supply& supply = analysis.sources.of(input.public_name());
    return supply.single() != nullptr || supply.failure;
  });
}

Slicing parse_chunk(const Analysis& analysis) {
  const std::string flag = "--chunk " + analysis.options.chunk;
  const std::string& text = analysis.options.chunk;
  const size_t equals = text.find('=');
  if (equals == std::string::npos) fail("{} needs the form DIM=N", flag);
  const int64_t length = parse_count(text.substr(equals + 1), flag);
  if (length == 0) fail("{}: a slice needs a length of at least 1", flag);

  const std::string name(trim(text.substr(0, equals)));
  std::vector<std::string> choices;
  for (int index = 0; index < analysis.names.size(); ++index) {
    if (!is_settable(analysis.names[index]) || !is_read_from_a_file(analysis, index)) continue;
    if (analysis.names[index].name == name) return {index, length};
    choices.push_back(analysis.names[index].name);
  }
  fail("{}: no input that comes from a file has the dimension '{}' in its type{}", flag, name,
       suggestion_or_choices(name, choices));
}

std::vector<TensorType> output_types(const Program& program) {
  std::vector<TensorType> types;
  for (const Routine::Output& output : program.routines[0].outputs) types.push_back(program.graph.type(output.node));
  return types;
}

std::map<std::string, TensorType> state_types(const Program& program) {
  std::map<std::string, TensorType> types;
  for (const Variable& variable : program.variables) {
    if (variable.role == Variable::Role::State) types[variable.name] = program.graph.type(variable.node);
  }
  return types;
}

/// The axis of an output that changes with the length of a slice, judged by its types at several lengths.
std::optional<int> following_axis(const std::string& name, const std::vector<TensorType>& types) {
  std::optional<int> found;
  for (const TensorType& other : types) {
    bool is_joinable = other.dtype == types[0].dtype && other.rank() == types[0].rank();
    for (int axis = 0; is_joinable && axis < other.rank(); ++axis) {
      if (other.shape[axis] == types[0].shape[axis]) continue;
      is_joinable = found.value_or(axis) == axis;
      found = axis;
    }
    if (!is_joinable) {
      fail("--chunk cannot join the slices of '{}' along one axis: it is {} for one length and {} for another", name,
           to_string(types[0]), to_string(other));
    }
  }
  return found;
}

/// `variants` has the outputs' types for a full slice, then for the last slice, and then perhaps for another length.
void plan_outputs(const Routine& routine, const std::vector<std::vector<TensorType>>& variants, Chunking& chunking) {
  const int64_t slices = ceil_div(chunking.total, chunking.length);
  for (size_t i = 0; i < routine.outputs.size(); ++i) {
    std::vector<TensorType> types;
    for (const std::vector<TensorType>& variant : variants) {
      if (variant.size() != routine.outputs.size()) fail("--chunk needs the same outputs for a slice of any length");
      types.push_back(variant[i]);
    }
    const std::optional<int> axis = following_axis(routine.outputs[i].name, types);
    TensorType whole = types[0];
    if (axis) {
      whole.shape[*axis] = whole.shape[*axis] * (slices - 1) + types[1].shape[*axis];
    } else {
      whole.shape.insert(whole.shape.begin(), slices);
    }
    chunking.outputs.push_back({routine.outputs[i].name, axis, whole});
  }
}

}  // namespace

LoadedGraph build_chunked(const Analysis& analysis) {
  const auto [dimension, longest] = parse_chunk(analysis);
  if (analysis.options.steps) fail("--chunk takes one step for each slice, so it cannot have --steps");
  // If a file is missing the dimension is unknown, and building says which.
  const Value extent = analysis.dimensions.value_of(dimension).value_or(longest);
  const auto total = static_cast<int64_t>(extent.is<Integer>() ? *extent.as<Integer>() : 0);
  if (total <= 0) fail("--chunk {}: the inputs are empty along that dimension", analysis.options.chunk);
  const int64_t length = std::min(longest, total);
  const auto build_for = [&, index = dimension](int64_t slice) { return build(analysis, Slicing{index, slice}); };

  LoadedGraph graph = build_for(length);
  if (graph.runs.size() > 1) fail("--chunk runs one routine; choose it with --routine");
  graph.runs[0].steps = ceil_div(total, length);
  Chunking chunking{.total = total, .length = length, .inputs = graph.chunking->inputs};
  if (total % length != 0) {
    chunking.last = build_for(total % length).program;
    if (state_types(*chunking.last) != state_types(graph.program)) {
      fail("--chunk {}: the type of a state follows the dimension, and the last slice is shorter",
           analysis.options.chunk);
    }
  }
  std::vector variants{output_types(graph.program), output_types(chunking.last ? *chunking.last : graph.program)};
  try {
    // Nearby lengths may give an axis the same extent, as in x[::4], and there may be no shorter slice at all.
    constexpr int64_t kFarFromOne = 64;
    variants.push_back(output_types(build_for(length == 1 ? kFarFromOne : 2 * length).program));
  } catch (const SourceError&) {
    variants.push_back(variants[0]);
  }
  plan_outputs(graph.program.routines[0], variants, chunking);
  graph.chunking = std::make_shared<const Chunking>(std::move(chunking));
  return graph;
}

}  // namespace tjit
