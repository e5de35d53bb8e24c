#include "core/pipeline/assemble.hpp"

#include <algorithm>

#include "core/pipeline/kernel_set.hpp"

namespace tjit {
namespace {

using Role = plan::Buffer::Role;

/// Of a written array, this marks a state that is updated in place.
bool is_read_first(const tile::Kernel& kernel, const tile::Array& array) {
  std::optional<bool> starts_with_load;
  for (const tile::Stage& stage : kernel.stages) {
    tile::for_each_access(stage, [&](int accessed, const Indices&, bool is_store) {
      if (!starts_with_load && &kernel.arrays[accessed] == &array) starts_with_load = !is_store;
    });
  }
  return starts_with_load.value_or(false);
}

class Assembler {
 public:
  Assembler(ScheduledAgenda& scheduled, const Target& target, const Dialect& dialect, const GenerateOptions& options)
      : scheduled_(scheduled),
        options_(options),
        kernels_(target, dialect),
        of_buffer_(scheduled.buffers.size(), -1),
        of_tensor_(scheduled.tensors.size(), -1) {
    plan_.target = target.name;
  }

  Assembly run() && {
    for (int buffer = 0; buffer < std::ssize(scheduled_.buffers); ++buffer) {
      if (scheduled_.buffers[buffer].role == Role::State) use(buffer);
    }
    // The set-up goes last, so that a routine's kernels have the same names whether or not it packs weights.
    std::vector<ScheduledProcedure*> order;
    for (size_t turn = 1; turn <= scheduled_.procedures.size(); ++turn)
      order.push_back(&scheduled_.procedures[turn % scheduled_.procedures.size()]);
    for (const ScheduledProcedure* procedure : order) {
      for (const tile::Step& step : procedure->steps) {
        if (const auto* kernel = std::get_if<tile::Kernel>(&step)) kernels_.survey(*kernel);
      }
    }
    for (ScheduledProcedure* procedure : order) plan_.routines.push_back(finish(*procedure));
    plan_.setup = std::move(plan_.routines.back());
    plan_.routines.pop_back();
    kernels_.write_into(plan_, options_.modules);
    return {std::move(plan_), std::move(of_buffer_), std::move(of_tensor_)};
  }

 private:
  int add(plan::Buffer buffer) {
    plan_.buffers.push_back(std::move(buffer));
    return static_cast<int>(plan_.buffers.size()) - 1;
  }

  /// The plan's number for one of the agenda's buffers.
  int use(int buffer) {
    if (of_buffer_[buffer] < 0) of_buffer_[buffer] = add(scheduled_.buffers[buffer]);
    return of_buffer_[buffer];
  }

  plan::Argument argument(tile::TensorId id, int64_t offset, bool written) {
    const tile::Tensor& tensor = scheduled_.tensors[id];
    if (of_tensor_[id] < 0) {
      of_tensor_[id] = tensor.buffer >= 0
                           ? use(tensor.buffer)
                           : add({"", tensor.type, tensor.is_prepared ? Role::Derived : Role::Temporary});
    }
    return {of_tensor_[id], offset * bytes_of(tensor.type.dtype), written};
  }

  plan::Procedure finish(ScheduledProcedure& scheduled) {
    plan::Procedure procedure = std::move(scheduled.outline);
    for (tile::Step& step : scheduled.steps)
      procedure.launches.push_back(std::visit([&](auto& own) { return launch(own); }, step));
    for (int& output : procedure.outputs) output = use(output);
    for (plan::Procedure::Swap& swap : procedure.swaps) swap = {use(swap.state), use(swap.spare)};
    for (plan::Procedure::Check& check : procedure.checks) check.buffer = use(check.buffer);
    if (procedure.until) procedure.until = use(*procedure.until);
    return procedure;
  }

  plan::Launch launch(tile::Kernel& kernel) {
    plan::Launch launch;
    double points = 0;
    for (const tile::Stage& stage : kernel.stages) {
      points = std::max(points, stage.points());
      std::ranges::copy(stage.nodes, std::back_inserter(launch.nodes));
    }
    double bytes = 0;
    for (const tile::Array& array : kernel.arrays) {
      if (array.scratch_offset >= 0) continue;
      launch.arguments.push_back(argument(array.tensor, array.offset, array.written));
      const tile::Tensor& tensor = scheduled_.tensors[array.tensor];
      const int passes = array.written && is_read_first(kernel, array) ? 2 : 1;
      bytes += passes * std::min(static_cast<double>(tensor.type.size()), points) * bytes_of(array.dtype);
    }
    launch.call = kernels_.add(std::move(kernel), static_cast<int64_t>(std::min(bytes, 1e18)));
    return launch;
  }

  plan::Launch launch(const tile::Call& call) {
    plan::Launch launch{.nodes = {call.node}};
    for (const tile::Call::Operand& operand : call.operands)
      launch.arguments.push_back(argument(operand.tensor, operand.position.constant(), false));
    launch.arguments.push_back(argument(call.result, 0, true));
    if (const auto* all_reduce = std::get_if<op::AllReduce>(&call.op)) {
      launch.call = plan::AllReduceCall{all_reduce->reduction};
    } else if (const auto* sort = std::get_if<op::Sort>(&call.op)) {
      launch.call = kernels_.add_sort(*sort, scheduled_.tensors[call.operands[0].tensor].type);
    } else {
      launch.call = matmul(call);
      if (call.operands.size() > 2) std::swap(launch.arguments[2], launch.arguments[3]);
    }
    return launch;
  }

  plan::MatmulCall matmul(const tile::Call& call) const {
    const auto matrix = [&](const tile::Call::Operand& operand) {
      const Index& position = operand.position;
      return plan::MatmulCall::Matrix{scheduled_.tensors[operand.tensor].type.dtype, position.factor_of(0),
                                      position.factor_of(1), position.factor_of(2)};
    };
    const Shape& shape = scheduled_.tensors[call.result].type.shape;
    return {shape[0],
            shape[1],
            shape[2],
            call.inner,
            matrix(call.operands[0]),
            matrix(call.operands[1]),
            matrix({call.result, flatten(axis_variables(shape), shape)}),
            options_.allow_tf32,
            call.operands.size() > 2};
  }

  ScheduledAgenda& scheduled_;
  const GenerateOptions& options_;
  KernelSet kernels_;
  plan::Plan plan_;
  std::vector<int> of_buffer_;
  std::vector<int> of_tensor_;
};

}  // namespace

Assembly assemble(ScheduledAgenda& scheduled, const Target& target, const Dialect& dialect,
                  const GenerateOptions& options) {
  return Assembler(scheduled, target, dialect, options).run();
}

}  // namespace tjit
