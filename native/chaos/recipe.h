// What chaos does in the current trial. ireeharness/engines/chaos/recipe.py derives it from the
// seed.
//
// Every kind only delays a thread, moves it, picks an order that the runtime was free to pick, or
// writes to memory whose contents are undefined. None can change what a correct program computes.
//
// Threading: written between trials by the thread that makes the calls. Any thread may read it,
// also in a signal handler.

#ifndef IREEHARNESS_CHAOS_RECIPE_H_
#define IREEHARNESS_CHAOS_RECIPE_H_

#include <atomic>
#include <cstdint>

#include "chaos/random.h"

#define IREEHARNESS_CHAOS_API extern "C" __attribute__((visibility("default")))

namespace ireeharness::chaos {

enum Affinity : uint8_t { kUnchanged, kSpread, kOneCpu, kScattered };
enum Order : uint8_t { kAsGiven, kReversed, kShuffled };

// Each kind is off at 0.
struct Recipe {
  std::atomic<uint64_t> seed;
  std::atomic<uint64_t> affinity;
  std::atomic<uint64_t> order;
  std::atomic<uint64_t> line_up;  // at one kernel in so many
  std::atomic<uint64_t> starve;   // the thread that was the nth to turn up
  std::atomic<uint64_t> preempt;  // after one wake-up or workgroup in so many
  std::atomic<uint64_t> poison;   // the byte
  std::atomic<uint64_t> poison_slabs;
  std::atomic<uint64_t> trial;  // rises with each trial, whatever its seed
};

inline Recipe g_recipe;

}  // namespace ireeharness::chaos

// `recipe` is the fields before `trial`, in decimal. A process that runs only one trial has that
// text in the variable IREEHARNESS_CHAOS instead. The caller is perturbed too, until the end.
IREEHARNESS_CHAOS_API void ireeharness_chaos_begin(const char* recipe);
IREEHARNESS_CHAOS_API void ireeharness_chaos_end();

#endif  // IREEHARNESS_CHAOS_RECIPE_H_
