#include "core/kernel/gpu/product.hpp"

#include <deque>
#include <map>

#include "core/kernel/gpu/warp_product.hpp"
#include "core/kernel/serial_loops.hpp"
#include "core/schedule/gpu/products.hpp"
#include "core/support/math.hpp"

namespace tjit::loop {
namespace {

using tile::kBatch;
using tile::kColumns;
using tile::kInner;
using tile::kRows;

class Product {
 public:
  explicit Product(StageContext& context)
      : context_(context),
        stage_(context.stage),
        slice_(place_in_product(context)),
        steps_(ceil_div(stage_.axes[kInner].extent, stage_.step(kInner))),
        buffers_(stage_.panels[0].buffers),
        patch_{{{context.origin(kBatch)},
                context.span(kRows, context.origin(kRows)),
                context.span(kColumns, context.origin(kColumns)),
                {}},
               {}},
        panels_(make_panels(context)) {}

  void run() {
    const int ahead = steps_ <= buffers_ ? buffers_ : buffers_ - 1;
    for (int step = 0; step < ahead; ++step) fetch(step);
    const Accumulators sums(context_, patch_);
    int64_t room = tile::steps_in_run(stage_);
    Runs(steps_, room)
        .run(
            context_.indexer, steps_, sums,
            [&](const Index& counted, const Accumulators& partial) {
              const Index step =
                  steps_ == 1 ? counted : Indexer::variable(context_.indexer.value(counted), {0, steps_ - 1});
              await_batches(context_, ahead - 1);
              add_step(step, partial, [&] { fetch(step + ahead); });
            },
            1);
    if (stage_.axes[kInner].threads > 1) return join_slices(sums);
    StageBody body(context_, patch_);
    sums.finish(body);
    body.store();
  }

 private:
  void fetch(const Index& step) {
    context_.builder.when(context_.indexer.condition(Region::where(steps_ - 1 - step)), [&] {
      const Index within = step.is_constant() || step.range().low >= steps_ - 1
                               ? min(step, steps_ - 1)
                               : Indexer::variable(context_.indexer.value(step), {step.range().low, steps_ - 1});
      const Indices origin{context_.origin(kBatch), context_.origin(kRows), context_.origin(kColumns),
                           within * stage_.step(kInner)};
      for (const Panel& panel : panels_) panel.fetch(within % buffers_, origin);
    });
    end_batch(context_);
  }

  void add_step(const Index& step, const Accumulators& sums, const std::function<void()>& fetch_ahead) const {
    const int64_t length = stage_.axes[kInner].unroll;
    ProductStep terms{{}, step % buffers_, slice_ * length, length};
    for (const Panel& panel : panels_) terms.panels.push_back(&panel);
    Patch patch = patch_;
    patch.spans[kInner].start = step * stage_.step(kInner);
    multiply(context_, patch, terms, sums, fetch_ahead);
  }

  /// The slices' sums take the panels' place, and all threads share the work of adding them up and storing them.
  void join_slices(const Accumulators& sums) const {
    const Shape shape = tile::slices_shape(stage_);
    const Patch::Span rows = context_.span(kRows, 0);
    const Patch::Span columns = context_.span(kColumns, 0);
    std::map<tile::ValueId, ArrayAccess> partials;
    await_batches(context_, 0);
    sums.for_each([&](tile::ValueId id, const Copy& copy, Reg variable) {
      const DType dtype = stage_.values[id].dtype;
      const int64_t bytes = element_count(shape) * bytes_of(dtype);
      if (!partials.contains(id))
        partials.emplace(
            id, context_.array(context_.builder.add_scratch(dtype, bytes * std::ssize(partials), bytes), dtype));
      const Indices at{slice_, rows.start + rows.offset(copy[kRows]), columns.start + columns.offset(copy[kColumns])};
      partials.at(id).store_run(flatten(at, shape), {context_.builder.read(variable)});
    });
    context_.builder.barrier();

    const int width = context_.target.vector_bytes / bytes_of(stage_.values[partials.begin()->first].dtype);
    const Shape pieces{stage_.step(kRows), stage_.step(kColumns) / width};
    const int64_t count = element_count(pieces);
    context_.indexer.loop(
        0, ceil_div(count, context_.kernel.threads),
        [&](const Index& round) {
          const Index number = round * context_.kernel.threads + context_.thread;
          const Indices piece = unflatten(min(number, count - 1), pieces);
          Patch patch{patch_.spans, Region::where(count - 1 - number)};
          patch.spans[kRows] = {.start = context_.origin(kRows) + piece[0], .end = rows.end};
          patch.spans[kColumns] = {context_.origin(kColumns) + piece[1] * width, width, width, width, {}, columns.end};
          StageBody body(context_, patch);
          for (auto& [id, array] : partials) {
            const DType dtype = stage_.values[id].dtype;
            for (int slice = 0; slice < shape[0]; ++slice) {
              Copy copy(stage_.rank());
              for (const Reg x : array.reload_run(flatten({slice, piece[0], piece[1] * width}, shape), width)) {
                body.set(id, copy,
                         slice == 0 ? x
                                    : Arithmetic(context_.builder, context_.target)
                                          .apply(ScalarOp::Add, dtype, dtype, {body.value(id, copy), x}));
                ++copy[kColumns];
              }
            }
          }
          body.store();
        },
        1);
  }

  const StageContext& context_;
  const tile::Stage& stage_;
  Index slice_;
  int64_t steps_;
  int buffers_;
  Patch patch_;
  std::deque<Panel> panels_;
};

}  // namespace

void run_product(StageContext context) { Product(context).run(); }

}  // namespace tjit::loop
