#include "core/pipeline/generate.hpp"

#include "core/graph/multiply_adds.hpp"
#include "core/graph/simplify.hpp"
#include "core/pipeline/assemble.hpp"
#include "core/pipeline/credit.hpp"
#include "core/pipeline/provenance.hpp"
#include "core/schedule/gpu/restructure.hpp"
#include "core/schedule/restructure.hpp"

namespace tjit {
namespace {

std::string to_string(const std::vector<plan::Module>& modules) {
  std::string text;
  for (const plan::Module& module : modules) text += module.source;
  return text;
}

Computation restructure_for_gpu(Computation graph, const Target& target, const GenerateOptions& options) {
  graph = search_small_scatters(split_softmax(streamline_softmax(form_blends(graph)), target));
  return target.has_matmul_library ? shape_for_matmul_library(graph, target, options.allow_tf32) : graph;
}

}  // namespace

plan::Plan generate(const Program& program, const Target& target, const Dialect& dialect,
                    const GenerateOptions& options, const StageObserver& observe, Provenance* provenance) {
  Agenda agenda = make_agenda(program);
  Computation& graph = agenda.computation;
  const auto finished = [&](std::string_view stage, const auto&... result) {
    if (observe) observe(stage, [&] { return to_string(result...); });
  };

  if (options.optimise && !target.is_simt()) graph = straighten_views(graph);
  graph = simplify(graph);
  finished("simplify", graph);
  if (options.optimise) {
    graph = simplify(narrow_to_demand(graph));
    graph = target.is_simt() ? restructure_for_gpu(graph, target, options)
                             : separate_padding(use_winograd(streamline_softmax(graph)));
    graph = split_long(split_scatters(graph, target), target);
    graph = simplify(expand_small(simplify(graph)));
    if (target.has_bf16_dot) graph = simplify(pair_halves(graph));
    // From here on nothing changes how an element is rounded.
    graph = form_multiply_adds(graph);
    finished("restructure", graph);
  }
  graph = split_sorts(graph, target);

  ScheduledAgenda scheduled = schedule_agenda(agenda, {target, options.optimise, options.repeats, options.allow_tf32});
  finished("schedule", scheduled, graph.graph);

  Assembly assembly = assemble(scheduled, target, dialect, options);
  assembly.plan.origins = program.graph.origins();
  credit_launches(assembly.plan, program.graph, graph);
  finished("lower", assembly.plan.modules);
  if (provenance != nullptr) *provenance = trace_provenance(std::move(graph), scheduled, assembly);
  return std::move(assembly.plan);
}

}  // namespace tjit
