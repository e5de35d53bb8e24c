#pragma once

/// What passes between the stand-in and kernels that were compiled for the host. It includes nothing, to compile fast.
namespace standin {

using Word = unsigned long long;

struct Dimension {
  unsigned x;
};

/// What a lane shows to the others of its warp.
struct Posting {
  unsigned words[6];
};

/// The GPU, as the running thread sees it. `line` tells apart the places where threads may wait.
struct Gpu {
  Dimension thread, block, threads, blocks;
  char* shared;
  void (*barrier)(int line);
  /// Waits for the lanes in `mask`, and gives what each posted. That stays until this lane next waits.
  const Posting* (*meet)(int line, unsigned mask, const Posting& own);
  /// Copies `present` bytes and zeros for the rest, when its batch is awaited. Until then the destination is poisoned.
  void (*start_copy)(char* to, const char* from, unsigned bytes, unsigned present);
  void (*end_batch)();
  void (*await_batches)(unsigned pending);
  unsigned short (*to_f16)(double value);
  unsigned short (*to_bf16)(double value);
  float (*from_f16)(unsigned short bits);
};

/// A module exports one under each kernel's name.
struct Entry {
  int max_threads;
  int parameters;
  const bool* is_pointer;
  void (*run_thread)(const Gpu& gpu, const Word* arguments);
};

}  // namespace standin
