#pragma once

#include <cstddef>
#include <cstdint>

/// The processes that a launcher such as mpirun started together. Without one, this process is rank 0 of 1.
namespace tjit::cluster {

/// Loads and starts MPI if there are other ranks. Fails if this build cannot talk to them.
void join();
int rank();
int size();
/// Its place among the ranks on this machine.
int local_rank();

/// `slots` has `bytes` for each rank, in order. Each rank fills its own slot beforehand, and receives the others.
void all_gather(std::byte* slots, int64_t bytes);
/// The largest of the values that the ranks give, so that all take the same decision.
int largest(int value);

/// Waits for the other ranks to finish too.
void leave();
/// Ends every rank with this exit status. Does nothing if there are no others.
void abort(int status);

}  // namespace tjit::cluster
