#include "core/plan/consistency.hpp"

#include <algorithm>

namespace tjit::plan {
namespace {

template <class Items>
bool is_in(const Items& items, int position) {
  return position >= 0 && position < std::ssize(items);
}

bool is_known(DType dtype) { return is_in(kDTypes, static_cast<int>(dtype)); }

bool is_sound(const TensorType& type) {
  const auto is_negative = [](int64_t extent) { return extent < 0; };
  return is_known(type.dtype) && std::ranges::none_of(type.shape, is_negative) && is_addressable(type);
}

class Checker {
 public:
  Checker(const Plan& plan, const Program& program) : plan_(plan), program_(program) {}

  template <class Items>
  bool all_hold(const Items& items) const {
    return std::ranges::all_of(items, [&](const auto& item) { return holds(item); });
  }

  bool holds(const Procedure& procedure) const {
    return all_hold(procedure.launches) && all_hold(procedure.swaps) && all_hold(procedure.checks) &&
           all_hold(procedure.placements) && (!procedure.until || is_buffer(*procedure.until)) &&
           (!procedure.gate || holds(*procedure.gate)) &&
           std::ranges::all_of(procedure.outputs, [&](int output) { return is_buffer(output); });
  }

  bool holds(const Buffer& buffer) const {
    if (!is_sound(buffer.type) || buffer.role > Buffer::Role::Temporary) return false;
    if (buffer.role > Buffer::Role::Replica) return buffer.variable == -1 && !buffer.initialised;
    return is_in(program_.variables, buffer.variable) &&
           buffer.type == program_.graph.type(program_.variables[buffer.variable].node);
  }

  bool holds(const Kernel& kernel) const {
    return is_in(plan_.modules, kernel.module) && kernel.items >= 0 && kernel.scratch_bytes >= 0;
  }

  bool holds(const Launch& launch) const {
    return std::ranges::any_of(launch.arguments, &Argument::written) && all_hold(launch.arguments) &&
           std::ranges::all_of(launch.origins, [&](int origin) { return is_origin(origin); }) &&
           std::visit([&](const auto& call) { return holds(call, launch.arguments.size()); }, launch.call);
  }

  bool holds(const KernelCall& call, size_t /*arguments*/) const {
    return is_in(plan_.kernels, call.kernel) && std::ranges::all_of(call.scalars, is_known, &Scalar::dtype);
  }

  static bool holds(const MatmulCall& call, size_t arguments) {
    return arguments == (call.has_bias ? 4 : 3) && is_known(call.a.dtype) && is_known(call.b.dtype) &&
           is_known(call.c.dtype) && is_sound({DType::U8, {call.batch, call.m, call.n, call.k}});
  }

  static bool holds(const AllReduceCall& call, size_t arguments) {
    return arguments == 2 && call.reduction <= Reduction::Min;
  }

  bool holds(const Argument& argument) const { return is_buffer(argument.buffer); }
  bool holds(const Procedure::Swap& swap) const { return is_buffer(swap.state) && is_buffer(swap.spare); }
  bool holds(const Procedure::Check& check) const { return is_buffer(check.buffer) && is_origin(check.origin); }
  bool holds(const Placement& place) const { return is_origin(place.origin) && place.mode <= Placement::Mode::Device; }

 private:
  bool is_buffer(int buffer) const { return is_in(plan_.buffers, buffer); }
  bool is_origin(int origin) const { return is_in(program_.graph.origins(), origin); }

  const Plan& plan_;
  const Program& program_;
};

}  // namespace

bool is_consistent(const Plan& plan, const Program& program) {
  const Checker checker(plan, program);
  const auto has_outputs_of = [](const Procedure& procedure, const Routine& routine) {
    return procedure.outputs.size() == routine.outputs.size();
  };
  return checker.all_hold(plan.buffers) && checker.all_hold(plan.kernels) && checker.holds(plan.setup) &&
         checker.all_hold(plan.routines) && std::ranges::equal(plan.routines, program.routines, has_outputs_of);
}

}  // namespace tjit::plan
