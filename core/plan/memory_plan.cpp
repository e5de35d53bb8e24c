#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "core/plan/arrange.hpp"
#include "core/plan/stream_order.hpp"
#include "core/support/error.hpp"
#include "core/support/math.hpp"

namespace tjit::plan {
namespace {

constexpr int64_t kMostBytes = int64_t{1} << 50;

/// Hands out offsets by best fit, and grows when nothing fits.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [length, offset] = *fit;
      remove_gap(offset, length);
      if (length > bytes) add_gap(offset + bytes, length - bytes);
      return offset;
    }
    const int64_t offset = absorb_gap_before(size_);
    size_ = padded_bytes(offset + bytes);
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    int64_t end = offset + bytes;
    if (const auto after = by_offset_.find(end); after != by_offset_.end()) {
      end += after->second;
      remove_gap(after->first, after->second);
    }
    const int64_t start = absorb_gap_before(offset);
    add_gap(start, end - start);
  }

 private:
  /// Removes the gap that ends at `end` and gives its start, which is `end` if there is none.
  int64_t absorb_gap_before(int64_t end) {
    const auto after = by_offset_.lower_bound(end);
    if (after == by_offset_.begin()) return end;
    const auto [offset, length] = *std::prev(after);
    if (offset + length != end) return end;
    remove_gap(offset, length);
    return offset;
  }

  void add_gap(int64_t offset, int64_t length) {
    by_offset_.emplace(offset, length);
    by_size_.emplace(length, offset);
  }

  void remove_gap(int64_t offset, int64_t length) {
    by_offset_.erase(offset);
    by_size_.erase({length, offset});
  }

  int64_t size_ = 0;
  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

/// Each stream has a part of the pool, for the temporaries that it is the first to use.
struct StreamPart {
  Arena arena;
  std::deque<int> finished;  ///< Temporaries with no use to come, which another stream may still be reading.
};

/// For each temporary that takes any room, the launches that use it, in order.
std::unordered_map<int, std::vector<int>> uses_of_temporaries(const std::vector<Buffer>& buffers,
                                                              const std::vector<Launch>& launches) {
  std::unordered_map<int, std::vector<int>> uses;
  for (int index = 0; index < std::ssize(launches); ++index) {
    for (const Argument& argument : launches[index].arguments) {
      const Buffer& buffer = buffers[argument.buffer];
      if (buffer.role != Buffer::Role::Temporary || buffer.type.size() == 0) continue;
      std::vector<int>& users = uses[argument.buffer];
      if (users.empty() || users.back() != index) users.push_back(index);
    }
  }
  return uses;
}

void place_procedure(std::vector<Buffer>& buffers, Procedure& procedure) {
  const std::vector<Launch>& launches = procedure.launches;
  const auto uses = uses_of_temporaries(buffers, launches);
  std::vector<std::vector<int>> starting(launches.size());
  std::vector<std::vector<int>> ending(launches.size());
  for (const auto& [buffer, users] : uses) {
    starting[users.front()].push_back(buffer);
    ending[users.back()].push_back(buffer);
  }
  int streams = 1;
  for (const Launch& launch : launches) streams = std::max(streams, launch.stream + 1);
  std::vector<StreamPart> parts(streams);
  const auto owner = [&](int buffer) { return launches[uses.at(buffer).front()].stream; };
  const auto room = [&](int buffer) { return padded_bytes(buffers[buffer].type.bytes()); };

  StreamOrder order(launches, streams);
  for (int index = 0; index < std::ssize(launches); ++index) {
    order.begin(index);
    for (const int earlier : launches[index].waits) order.add_wait(index, earlier);

    auto& [arena, finished] = parts[launches[index].stream];
    const auto has_ended = [&](int user) { return order.precedes(user, index); };
    while (!finished.empty() && std::ranges::all_of(uses.at(finished.front()), has_ended)) {
      arena.give_back(buffers[finished.front()].offset, room(finished.front()));
      finished.pop_front();
    }
    // Sorted, so that the layout does not depend on a hash table's order.
    std::ranges::sort(starting[index], {}, [&](int buffer) { return std::pair(-room(buffer), buffer); });
    std::ranges::sort(ending[index]);
    for (const int buffer : starting[index]) buffers[buffer].offset = arena.take(room(buffer));
    for (const int buffer : ending[index]) parts[owner(buffer)].finished.push_back(buffer);
  }

  std::vector<int64_t> starts{0};
  for (const StreamPart& part : parts) starts.push_back(starts.back() + part.arena.size());
  for (const auto& [buffer, users] : uses) buffers[buffer].offset += starts[owner(buffer)];
  procedure.pool_bytes = starts.back();
}

}  // namespace

int64_t padded_bytes(int64_t bytes) {
  if (bytes > kMostBytes) unavailable("not enough memory: this needs {} bytes, more than any machine has", bytes);
  return round_up(bytes, kAlignment);
}

void place_temporaries(Plan& plan) {
  for_each_procedure(plan, [&](Procedure& procedure) { place_procedure(plan.buffers, procedure); });
}

}  // namespace tjit::plan
