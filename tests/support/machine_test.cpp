#include "core/support/machine.hpp"

#include "tests/catch.hpp"
#include "tests/scratch.hpp"

namespace tjit {
namespace {

TEST_CASE("the tightest limit of a control group and its ancestors counts") {
  const Scratch mount;
  const auto put = [&](const std::string& path, const char* text) {
    make_folder(folder_of(mount / path));
    mount.write(path, text);
  };
  SECTION("version 2") {
    put("a/cpu.max", "150000 100000\n");
    put("a/b/cpu.max", "max 100000\n");
    put("a/memory.max", "max\n");
    put("a/b/memory.max", "1000\n");
    put("a/b/memory.stat", "file 600\nanon 200\nshmem 100\n");
    const ControlGroup group(mount.folder(), "0::/a/b\n");
    CHECK(group.cores() == 2);
    CHECK(group.spare_bytes() == 700);
  }
  SECTION("version 1, in a container that sees only its own group") {
    put("cpu/cpu.cfs_quota_us", "300000\n");
    put("cpu/cpu.cfs_period_us", "100000\n");
    put("memory/memory.limit_in_bytes", "9223372036854771712\n");
    const ControlGroup group(mount.folder(), "5:cpuset:/\n4:memory:/box\n3:cpu,cpuacct:/box\n0::/\n");
    CHECK(group.cores() == 3);
    CHECK(group.spare_bytes() == INT64_MAX);
  }
}

}  // namespace
}  // namespace tjit
