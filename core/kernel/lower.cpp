#include "core/kernel/lower.hpp"

#include <algorithm>

#include "core/kernel/gpu/attention.hpp"
#include "core/kernel/gpu/early_start.hpp"
#include "core/kernel/gpu/product.hpp"
#include "core/kernel/gpu/teams.hpp"
#include "core/kernel/parallel_loops.hpp"
#include "core/schedule/finish_kernel.hpp"
#include "core/schedule/gpu/products.hpp"

namespace tjit {
namespace {

using namespace loop;

Function declare(const tile::Kernel& kernel) {
  Function function{.threads = kernel.threads, .scratch_bytes = kernel.scratch_bytes};
  for (const tile::Array& array : kernel.arrays)
    function.memories.push_back({storage_of(array.dtype), array.written, array.scratch_offset, array.is_fixed});
  for (const tile::Stage& stage : kernel.stages) {
    function.scalar_arguments +=
        static_cast<int>(std::ranges::count(stage.values, tile::Value::Kind::Argument, &tile::Value::kind));
  }
  return function;
}

/// Each tile number is a register of its own, so that the index algebra does not see through it.
Indices tile_numbers(Indexer& indexer, const tile::Kernel& kernel, Reg item) {
  Shape counts;
  for (const tile::GridAxis& axis : kernel.grid) counts.push_back(axis.tiles());
  Indices numbers = unflatten(Indexer::variable(item, {0, kernel.items() - 1}), counts);
  for (size_t axis = 0; axis < counts.size(); ++axis)
    numbers[axis] = Indexer::variable(indexer.value(numbers[axis]), {0, counts[axis] - 1});
  return numbers;
}

void lower_for_simd(Builder& builder, const tile::Kernel& kernel, const Target& target) {
  Indexer indexer(builder, false);
  const Reg first = builder.pure({Opcode::FirstItem, {DType::I64}});
  builder.loop(first, builder.pure({Opcode::EndItem, {DType::I64}}), [&](Reg item) {
    const Indices tiles = tile_numbers(indexer, kernel, item);
    for (const tile::Stage& stage : kernel.stages) {
      // What the previous item left in scratch memory is still good.
      const Region starts_run =
          Region::where(-(Indexer::variable(item, {0, kernel.items() - 1}) % tile::shared_items(kernel, stage)));
      const Reg is_stale =
          starts_run.is_everywhere()
              ? kNone
              : builder.map(ScalarOp::Or, {builder.map(ScalarOp::Eq, {item, first}), indexer.condition(starts_run)});
      indexer.set_lanes(stage.lanes);
      builder.when(is_stale, [&] {
        builder.block([&] { cover_tile_with_loops({builder, indexer, target, kernel, stage, tiles}); });
      });
    }
  });
}

void lower_for_simt(Builder& builder, const tile::Kernel& kernel, const Target& target) {
  Indexer indexer(builder, true);
  const Indices tiles = tile_numbers(indexer, kernel, builder.pure({Opcode::FirstItem, {DType::I32}}));
  const Index thread = Indexer::variable(builder.pure({Opcode::Thread, {DType::I32}}), {0, kernel.threads - 1});
  for (const tile::Stage& stage : kernel.stages) {
    if (&stage != kernel.stages.data()) builder.barrier();
    StageContext context{builder, indexer, target, kernel, stage, tiles};
    context.thread = thread;
    // The stages share a scope, so what one has loaded or computed stays in registers for the next.
    if (stage.panels.empty()) {
      cover_tile_with_teams(context);
    } else if (tile::is_attention(stage)) {
      run_attention(context);
    } else {
      run_product(context);
    }
  }
}

}  // namespace

Function lower(const tile::Kernel& kernel, const Target& target) {
  Function function = declare(kernel);
  Builder builder(function);
  if (target.is_simt()) {
    lower_for_simt(builder, kernel, target);
  } else {
    lower_for_simd(builder, kernel, target);
  }
  builder.finish();
  if (target.is_simt()) start_early(function, kernel, target);
  return function;
}

}  // namespace tjit
