#include "core/kernel/memory_access.hpp"

#include <algorithm>

#include "core/schedule/access_pattern.hpp"

namespace tjit::loop {
namespace {

Index first_lane(const Index& position) { return position.substitute(kLane, 0); }

}  // namespace

std::optional<int64_t> ArrayAccess::lane_stride(const Index& position) const {
  if (!position.is_linear_in(kLane) || indexer_.is_vector(first_lane(position))) return std::nullopt;
  return position.factor_of(kLane);
}

Instruction ArrayAccess::access(Opcode opcode, const Index& position, int lanes, Reg mask) {
  Instruction instruction{opcode, {storage_of(dtype_), lanes}, {indexer_.value(position - position.constant())}};
  if (mask != kNone) instruction.operands.push_back(b_.splat(mask, lanes));
  instruction.memory = memory_;
  instruction.number = position.constant();
  return instruction;
}

Reg ArrayAccess::zeros(int lanes) {
  return b_.constant({dtype_ == DType::Bool ? DType::U32 : carrier_of(dtype_), 0}, lanes);
}

Reg ArrayAccess::read(const Index& position, int lanes, const ActiveLanes& active) {
  return arithmetic_.widen(b_.pure(access(Opcode::Load, position, lanes, indexer_.mask(active, lanes))), dtype_);
}

void ArrayAccess::write(const Index& position, Reg value, const ActiveLanes& active) {
  const int lanes = b_.type(value).lanes;
  Instruction instruction = access(Opcode::Store, position, lanes, indexer_.mask(active, lanes));
  instruction.operands.insert(instruction.operands.begin() + 1, arithmetic_.narrow(value, dtype_));
  b_.effect(std::move(instruction));
}

Reg ArrayAccess::permute(const std::vector<Reg>& vectors, const std::function<int64_t(int)>& source) {
  const int lanes = indexer_.lanes();
  const auto is_in = [&](int lane, int64_t vector) { return source(lane) >= 0 && source(lane) / lanes == vector; };
  const Reg second = vectors[vectors.size() > 1 ? 1 : 0];
  Reg result =
      b_.shuffle(vectors[0], second, [&](int lane) { return is_in(lane, 0) || is_in(lane, 1) ? source(lane) : lane; });
  for (int64_t next = 2; next < std::ssize(vectors); ++next) {
    result = b_.shuffle(result, vectors[next],
                        [&](int lane) { return is_in(lane, next) ? lanes + source(lane) % lanes : lane; });
  }
  return result;
}

Reg ArrayAccess::load_strided(const Index& start, int64_t stride, const ActiveLanes& active) {
  const int lanes = indexer_.lanes();
  const auto [lowest, highest] = std::minmax({active.first * stride, (active.end - 1) * stride});
  std::vector<Reg> vectors;
  for (int64_t offset = lowest; offset <= highest; offset += lanes) {
    vectors.push_back(read(start + offset, lanes, {0, static_cast<int>(highest - offset + 1), active.condition}));
  }
  const Reg picked = permute(vectors, [&, first = lowest](int lane) {
    return lane >= active.first && lane < active.end ? lane * stride - first : -1;
  });
  const Reg mask = indexer_.mask({active.first, active.end}, lanes);
  return mask == kNone ? picked : b_.select(mask, picked, zeros(lanes));
}

/// Swaps the block's off-diagonal quarters, at each scale up to `scale`.
Reg ArrayAccess::transposed(const std::function<Reg(int)>& row, int number, int scale) {
  if (scale == 0) return row(number);
  const int lanes = indexer_.lanes();
  const int half = number & scale;
  return b_.shuffle(transposed(row, number - half, scale / 2), transposed(row, number - half + scale, scale / 2),
                    [&](int lane) { return ((lane & scale) != 0 ? lanes : 0) + (lane & ~scale) + half; });
}

Reg ArrayAccess::load_transposed(const Index& start, int64_t stride, int rows, Neighbours neighbours) {
  const int lanes = indexer_.lanes();
  const int column = neighbours.position % lanes;
  const int columns = neighbours.count - (neighbours.position - column);
  const auto row = [&](int number) {
    return number < rows ? read(start - column + number * stride, lanes, {0, columns}) : zeros(lanes);
  };
  return transposed(row, column, lanes / 2);
}

void ArrayAccess::store_transposed(const Index& start, int64_t stride, const std::vector<Reg>& values, int count) {
  const int lanes = indexer_.lanes();
  for (int first = 0; first < std::ssize(values); first += lanes) {
    const int columns = std::min(static_cast<int>(values.size()) - first, lanes);
    const auto column = [&](int number) { return values[first + number % columns]; };
    for (int row = 0; row < count; ++row)
      write(start + first + row * stride, transposed(column, row, lanes / 2), {0, columns});
  }
}

Reg ArrayAccess::load(const Index& position, const ActiveLanes& active, Neighbours neighbours) {
  const int lanes = indexer_.lanes();
  if (active.first >= active.end) return zeros(1);
  const bool is_unmasked = active.first == 0 && active.condition == kNone;
  const bool has_vector_mask = active.condition != kNone && b_.type(active.condition).is_vector();
  const std::optional<int64_t> stride = lane_stride(position);
  if (stride == 1) return read(first_lane(position), lanes, active);
  if (stride == 0 && !has_vector_mask) return read(position, 1, {0, 1, active.condition});
  if (stride && !has_vector_mask && std::abs(*stride) <= tile::kLongestShuffledStride)
    return load_strided(first_lane(position), *stride, active);
  if (stride && is_unmasked && neighbours.count >= tile::kFewestTransposed)
    return load_transposed(first_lane(position), *stride, active.end, neighbours);
  Instruction gather = access(Opcode::Load, position, lanes, indexer_.mask(active, lanes));
  gather.operands[0] = b_.splat(gather.operands[0], lanes);
  return arithmetic_.widen(b_.pure(std::move(gather)), dtype_);
}

Reg ArrayAccess::reload(const Index& position, int count) {
  const int lanes = count == 1 ? 1 : indexer_.lanes();
  const Index start = lane_stride(position) == 1 ? first_lane(position) : position;
  return arithmetic_.widen(b_.effect(access(Opcode::Load, start, lanes, indexer_.mask({0, count}, lanes))), dtype_);
}

void ArrayAccess::store_interleaved(const Index& start, int64_t stride, const std::vector<Reg>& values, int count) {
  const int lanes = indexer_.lanes();
  for (int64_t offset = 0; offset < count * stride; offset += lanes) {
    const Reg woven =
        permute(values, [&](int lane) { return (offset + lane) % stride * lanes + (offset + lane) / stride; });
    write(start + offset, woven, {0, static_cast<int>(count * stride - offset)});
  }
}

void ArrayAccess::store(const Index& position, std::vector<Reg> values, int count) {
  for (Reg& value : values) value = count == 1 ? b_.extract(value, 0) : b_.splat(value, indexer_.lanes());
  const std::optional<int64_t> stride = lane_stride(position);
  if (stride > 1 && stride == std::ssize(values) && stride <= tile::kLongestShuffledStride) {
    return store_interleaved(first_lane(position), std::ssize(values), values, count);
  }
  if (stride && std::abs(*stride) > 1 && std::ssize(values) >= tile::kFewestTransposed) {
    return store_transposed(first_lane(position), *stride, values, count);
  }
  for (int64_t next = 0; next < std::ssize(values); ++next) {
    write((stride == 1 ? first_lane(position) : position) + next, values[next], {0, count});
  }
}

std::vector<Reg> ArrayAccess::elements(Reg run) {
  std::vector<Reg> values(b_.type(run).lanes);
  for (int lane = 0; lane < std::ssize(values); ++lane) values[lane] = arithmetic_.widen(b_.extract(run, lane), dtype_);
  return values;
}

std::vector<Reg> ArrayAccess::load_run(const Index& position, int count, Reg condition) {
  if (const auto known = condition == kNone ? std::nullopt : b_.constant_of(condition); known && known->bits == 0)
    return std::vector(count, zeros(1));
  Instruction instruction = access(Opcode::Load, position, count, kNone);
  if (condition != kNone) instruction.operands.push_back(condition);
  return elements(b_.pure(std::move(instruction)));
}

std::vector<Reg> ArrayAccess::reload_run(const Index& position, int count) {
  return elements(b_.effect(access(Opcode::Load, position, count, kNone)));
}

void ArrayAccess::store_run(const Index& position, std::vector<Reg> values) {
  for (Reg& value : values) value = arithmetic_.narrow(value, dtype_);
  Instruction instruction = access(Opcode::Store, position, static_cast<int>(values.size()), kNone);
  instruction.operands.push_back(values.size() == 1 ? values[0]
                                                    : b_.pure({Opcode::Assemble, instruction.type, values}));
  b_.effect(std::move(instruction));
}

}  // namespace tjit::loop
