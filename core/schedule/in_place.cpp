#include "core/schedule/in_place.hpp"

#include <algorithm>
#include <unordered_map>

namespace tjit::tile {
namespace {

/// The steps that touch one buffer, in order, and the tensors through which they do.
struct Traffic {
  std::vector<int> readers;
  std::vector<int> writers;
  std::vector<TensorId> written;
};

std::unordered_map<int, Traffic> trace(const std::vector<Step>& steps, const Tensors& tensors) {
  std::unordered_map<int, Traffic> traffic;
  for (int position = 0; position < std::ssize(steps); ++position) {
    const auto note = [&](TensorId tensor, const Indices&, bool is_store) {
      if (tensors[tensor].buffer < 0) return;
      Traffic& own = traffic[tensors[tensor].buffer];
      (is_store ? own.writers : own.readers).push_back(position);
      if (is_store) own.written.push_back(tensor);
    };
    if (const auto* call = std::get_if<Call>(&steps[position])) {
      for (const Call::Operand& operand : call->operands) note(operand.tensor, {}, false);
      note(call->result, {}, true);
    } else {
      for (const Stage& stage : std::get<Kernel>(steps[position]).stages) for_each_access(stage, note);
    }
  }
  return traffic;
}

/// Whether the kernel reads the state only in the stage that writes the update, and only the element being written.
bool reads_only_in_step(const Step& step, const Tensors& tensors, const Update& update) {
  const auto* kernel = std::get_if<Kernel>(&step);
  if (kernel == nullptr) return false;
  return std::ranges::all_of(kernel->stages, [&](const Stage& stage) {
    const auto store =
        std::ranges::find(stage.stores, update.spare, [&](const Store& any) { return tensors[any.tensor].buffer; });
    bool is_in_step = true;
    for_each_access(stage, [&](TensorId tensor, const Indices& indices, bool is_store) {
      if (is_store || tensors[tensor].buffer != update.state) return;
      is_in_step &= store != stage.stores.end() && stage.kind != Stage::Kind::Scatter &&
                    address(tensors[tensor], indices) == address(tensors[store->tensor], store->indices);
    });
    return is_in_step;
  });
}

bool copies_onto_itself(const Step& step, const Tensors& tensors) {
  const auto* kernel = std::get_if<Kernel>(&step);
  if (kernel == nullptr || kernel->stages.size() != 1) return false;
  const Stage& stage = kernel->stages[0];
  const Value& load = stage.values[0];
  const Store& store = stage.stores[0];
  return stage.values.size() == 1 && stage.stores.size() == 1 && stage.kind == Stage::Kind::Map &&
         load.is(Value::Kind::Load) && load.region.is_everywhere() && tensors[load.tensor].buffer >= 0 &&
         tensors[load.tensor].buffer == tensors[store.tensor].buffer;
}

}  // namespace

std::vector<Update> update_in_place(std::vector<Step>& steps, Tensors& tensors, const std::vector<Update>& updates) {
  std::unordered_map<int, Traffic> traffic = trace(steps, tensors);
  std::vector<Update> swapped;
  std::vector<Update> in_place;
  for (const Update& update : updates) {
    const std::vector<int>& readers = traffic[update.state].readers;
    const std::vector<int>& writers = traffic[update.spare].writers;
    const bool is_safe = writers.empty() || readers.empty() || readers.back() < writers[0] ||
                         (readers.back() == writers[0] && reads_only_in_step(steps[writers[0]], tensors, update));
    (is_safe ? in_place : swapped).push_back(update);
  }
  for (const Update& update : in_place) {
    for (const TensorId tensor : traffic[update.spare].written) tensors[tensor].buffer = update.state;
  }
  std::erase_if(steps, [&](const Step& step) { return copies_onto_itself(step, tensors); });
  return swapped;
}

}  // namespace tjit::tile
