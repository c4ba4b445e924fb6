// Finds the callers of the instruction that a signal interrupted. The build picks one of two ways:
// unwind_tables.cpp reads the images' unwind tables, and unwind_frames.cpp follows the chain of
// frame pointers. Darwin needs the second, as its backtrace() finds nothing from a signal stack.
#ifndef IREEHARNESS_SENTINEL_UNWIND_H_
#define IREEHARNESS_SENTINEL_UNWIND_H_

#include <array>
#include <cstdint>

#include "sentinel/platform.h"

namespace ireeharness::sentinel {

struct Trace {
  // Innermost first, up to the first null. The handler's own may come before the interrupted
  // instruction. Deeper stacks are recursion, and their top tells the story.
  std::array<void*, 96> frames{};
  // The link register, if `frames` may lack the first caller, and otherwise 0. A function that has
  // no frame of its own keeps its caller there. In any other it is stale or holds data.
  uintptr_t link = 0;
};

// Call this once, outside any signal handler.
void PrepareUnwinder();

// For the signal handler, on the interrupted thread. A wrecked stack can make it fault, and what
// it had found by then is in `trace`.
void Unwind(const Registers& interrupted, Trace& trace);

}  // namespace ireeharness::sentinel

#endif  // IREEHARNESS_SENTINEL_UNWIND_H_
