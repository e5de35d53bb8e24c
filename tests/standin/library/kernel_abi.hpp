#pragma once

/// What passes between the stand-in and kernels that were compiled for the host. It includes nothing, to compile fast.
namespace standin {

using Word = unsigned long long;

struct Dimension {
  unsigned x;
};

/// The GPU, as the running thread sees it. `line` tells apart the places where threads may wait.
struct Gpu {
  Dimension thread, block, threads, blocks;
  char* shared;
  void (*barrier)(int line);
  /// Waits for the lanes in `mask`, and gives the value that lane `source` posted.
  Word (*shuffle)(int line, unsigned mask, Word value, unsigned source);
  unsigned short (*to_f16)(double value);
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
