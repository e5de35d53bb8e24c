#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/expectations.hpp"
#include "app/job.hpp"

namespace tjit::app {

/// What a run leaves to print and to write.
struct Outcome {
  std::vector<NamedTensor> results;  ///< Whole tensors, which are not yet written or compared.

  /// An output that was written and compared a slice at a time.
  struct Streamed {
    NamedType whole;
    HostTensor ends;  ///< Enough of its two ends to have the same summary.
  };
  std::vector<Streamed> streamed;
  /// Holds the streamed outputs, and has room for the results after them.
  std::unique_ptr<ResultWriter> writer;
};

/// A step for each slice. If it is interrupted, the outcome holds only the states.
Outcome run_in_chunks(const Options& options, Job& job, Expectations& expectations);

}  // namespace tjit::app
