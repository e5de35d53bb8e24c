#include <future>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/worker.hpp"
#include "core/runtime/stream.hpp"
#include "core/support/error.hpp"
#include "tests/catch.hpp"

namespace tjit {
namespace {

/// Stays undone until the test opens it.
class Gate final : public driver::Event {
 public:
  void open() { promise_.set_value(); }
  bool is_done() override { return opened_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }
  void wait() override { opened_.wait(); }

 private:
  std::promise<void> promise_;
  std::shared_future<void> opened_ = promise_.get_future();
};

TEST_CASE("fills and copies work on parts of a buffer, in order") {
  const auto backend = GENERATE(true, false) ? make_omp_backend() : make_sync_backend();
  Device device(*backend, 0);
  Stream stream(device, "test", {.overlaps = true});
  const Memory memory = device.allocate(16);
  stream.fill(memory, {DType::U8, 0x11});
  stream.fill(memory.slice(2, 4), {DType::U16, 0x2233});
  stream.fill(memory.slice(8, 4), {DType::U32, 0x44556677});
  stream.copy(memory.slice(14, 2), memory.slice(9, 2));
  const HostTensor found({DType::U64, {2}});
  stream.copy(Memory::of(found), memory);
  stream.synchronize();

  CHECK(found.at(0).bits == 0x1111'2233'2233'1111);
  CHECK(found.at(1).bits == 0x5566'1111'4455'6677);
  CHECK_THAT(to_json(stream.describe(0)), ContainsSubstring(R"("device_to_host": 16, "device_to_device": 2,)"));
}

TEST_CASE("views, copies and fills are checked") {
  Device device(*make_sync_backend(), 0);
  Stream stream(device, "test", {});
  const Memory memory = device.allocate(16);
  CHECK_THROWS_WITH(memory.slice(12, 5), ContainsSubstring("leaves its buffer"));
  CHECK_THROWS_WITH(memory.slice(4, 8).slice(-1, 1), ContainsSubstring("leaves its buffer"));
  CHECK_THROWS_WITH(stream.copy(memory.slice(0, 4), memory.slice(8, 8)), ContainsSubstring("differ in size"));
  CHECK_THROWS_WITH(stream.fill(memory.slice(0, 6), {DType::U32, 0}), ContainsSubstring("pattern"));
}

TEST_CASE("an event orders two streams, and queued work keeps its memory alive") {
  const LiveResources before = live_resources();
  {
    Device device(*make_omp_backend(), 0);
    Stream first(device, "first", {.overlaps = true});
    Stream second(device, "second", {.overlaps = true});
    const auto gate = std::make_shared<Gate>();
    const HostTensor found({DType::U32, {}});
    Event filled;
    {
      const Memory memory = device.allocate(4);
      first.wait_for(gate);
      first.fill(memory, {DType::U32, 7});
      filled = first.mark();
      second.wait_for(filled);
      second.copy(Memory::of(found), memory);
    }
    CHECK_FALSE(filled->is_done());
    CHECK(live_resources().bytes == before.bytes + 4);
    CHECK(live_resources().streams == before.streams + 2);
    CHECK_THAT(to_json(first.describe(0)),
               ContainsSubstring(R"("idle": false, "events": {"total": 1, "unreleased": 1, "unfinished": 1})"));

    gate->open();
    second.synchronize();
    filled.reset();
    CHECK(found.at(0).bits == 7);
    CHECK_THAT(to_json(first.describe(0)),
               ContainsSubstring(R"("idle": true, "events": {"total": 1, "unreleased": 0, "unfinished": 0})"));
    CHECK(live_resources().bytes == before.bytes);
  }
  CHECK(live_resources().streams == before.streams);
}

TEST_CASE("a sync stream is always idle") {
  Device device(*make_sync_backend(), 0);
  Stream stream(device, "test", {.overlaps = true});
  const Memory memory = device.allocate(1);
  stream.fill(memory, {DType::U8, 5});
  CHECK(*memory.data == std::byte{5});
  CHECK(stream.mark()->is_done());
}

TEST_CASE("a worker's error surfaces at the next wait, and stops its later jobs") {
  cpu::Worker worker;
  bool went_on = false;
  worker.submit([] { unavailable("no threads left"); });
  worker.submit([&] { went_on = true; });
  CHECK_THROWS_WITH(worker.mark()->wait(), "no threads left");
  CHECK_FALSE(went_on);
}

}  // namespace
}  // namespace tjit
