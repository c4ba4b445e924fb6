// Random numbers that a seed decides.
//
// Threading: any thread, also in a signal handler.

#ifndef IREEHARNESS_CHAOS_RANDOM_H_
#define IREEHARNESS_CHAOS_RANDOM_H_

#include <bit>
#include <cstdint>

namespace ireeharness::chaos {

// Spreads every bit of both numbers over the result. The constants are SplitMix64's.
inline uint64_t Mix(uint64_t first, uint64_t second) {
  uint64_t bits = first + (second + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31U);
}

// Each doubling is as likely as the next, since nothing says how wide a fault's window is. `most`
// is at least twice `least`.
inline int64_t Between(int64_t least, int64_t most, uint64_t random) {
  const uint64_t doublings = std::bit_width(static_cast<uint64_t>(most / least)) - 1;
  const uint64_t low = static_cast<uint64_t>(least) << (random % doublings);
  return static_cast<int64_t>(low + (random >> 8U) % low);
}

}  // namespace ireeharness::chaos

#endif  // IREEHARNESS_CHAOS_RANDOM_H_
