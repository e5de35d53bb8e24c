#include "core/runtime/cluster.hpp"

#ifdef TJIT_HAS_MPI
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#endif

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <functional>
#include <optional>
#include <vector>

#include "core/support/dynamic_library.hpp"
#include "core/support/environment.hpp"
#include "core/support/error.hpp"

namespace tjit::cluster {
namespace {

struct World {
  int rank = 0;
  int size = 1;
  std::function<int(std::byte* slots, int bytes)> all_gather;
  std::function<int()> finalize;
  std::function<int(int status)> abort;
};

std::optional<World> world;

int number_from_environment(const char* name) { return std::atoi(environment_variable(name).c_str()); }

void check(int result, std::string_view action) {
  if (result != 0) unavailable("MPI could not {}: error {}", action, result);
}

#ifdef OPEN_MPI
World start_open_mpi() {
  // Its components are plug-ins, which look for its symbols in the global scope.
  const DynamicLibrary library("Open MPI", {"libmpi.so.40", "libmpi.so"}, DynamicLibrary::Symbols::Global);
  auto* const everyone = library.get<ompi_communicator_t>("ompi_mpi_comm_world");
  auto* const byte = library.get<ompi_datatype_t>("ompi_mpi_byte");
  auto* const gather = library.get<decltype(MPI_Allgather)>("MPI_Allgather");
  auto* const stop = library.get<decltype(MPI_Abort)>("MPI_Abort");

  int provided = 0;
  check(library.get<decltype(MPI_Init_thread)>("MPI_Init_thread")(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided),
        "start");
  World started{
      .all_gather = [=](std::byte* slots,
                        int bytes) { return gather(MPI_IN_PLACE, 0, byte, slots, bytes, byte, everyone); },
      .finalize = library.get<decltype(MPI_Finalize)>("MPI_Finalize"),
      .abort = [=](int status) { return stop(everyone, status); },
  };
  check(library.get<decltype(MPI_Comm_rank)>("MPI_Comm_rank")(everyone, &started.rank), "find this rank");
  check(library.get<decltype(MPI_Comm_size)>("MPI_Comm_size")(everyone, &started.size), "count the ranks");
  return started;
}
#else
World start_open_mpi() { unavailable("this tjit was built without Open MPI, so it cannot run as several ranks"); }
#endif

}  // namespace

void join() {
  if (number_from_environment("OMPI_COMM_WORLD_SIZE") > 1) {
    world = start_open_mpi();
  } else if (number_from_environment("PMI_SIZE") > 1) {
    unavailable("tjit runs as several ranks only under Open MPI's mpirun, and this is another MPI launcher");
  }
}

int rank() { return world ? world->rank : 0; }
int size() { return world ? world->size : 1; }
int local_rank() { return world ? number_from_environment("OMPI_COMM_WORLD_LOCAL_RANK") : 0; }

void all_gather(std::byte* slots, int64_t bytes) {
  if (!world) return;
  if (bytes > INT_MAX) unavailable("MPI sends less than 2 GiB at a time, and an all_reduce needs {} bytes", bytes);
  check(world->all_gather(slots, static_cast<int>(bytes)), "exchange data");
}

int largest(int value) {
  if (!world) return value;
  std::vector<int> values(size(), value);
  all_gather(reinterpret_cast<std::byte*>(values.data()), sizeof value);
  return std::ranges::max(values);
}

void leave() {
  if (world) world->finalize();
}

void abort(int status) {
  if (world) world->abort(status);
}

}  // namespace tjit::cluster
