// The layout of the table through which the harness asks for holds, and learns what was held. It
// is a shared file mapping, which therefore outlives a crash. ireeharness/engines/holds/table.py
// is the other side, and must change with it.
//
// Threading: the harness writes only between trials, and reads at any time. The library writes
// under its lock.

#ifndef IREEHARNESS_HOLDS_TABLE_H_
#define IREEHARNESS_HOLDS_TABLE_H_

#include <array>
#include <atomic>
#include <cstdint>

namespace ireeharness::holds {

using Nanoseconds = int64_t;

// Twenty times the functions of IREE's runtime. The file is sparse.
inline constexpr uint32_t kMaxSites = 65536;
// A ring. A fault follows closely on the hold that caused it.
inline constexpr uint32_t kMaxEvents = 64;
// A survey sees each site this often, which is enough to catch it on two threads.
inline constexpr uint32_t kSamples = 8;
inline constexpr uint32_t kPathBytes = 4096;

enum Seen : uint64_t {
  kLoaded = 1U << 0U,
  kPlanted = 1U << 1U,
  kUnwritable = 1U << 2U,   // the system does not let code be changed
  kForeignTrap = 1U << 3U,  // the program has trapped by itself
};

struct Request {
  uint64_t seed;
  uint64_t sites;
  Nanoseconds shortest, longest;  // of one hold. With 0, this is a survey, and nothing is held.
  Nanoseconds budget;             // once holds have taken this long, they are rare and single
  uint64_t rest;                  // after a hold, its site is left alone for so many 1024ths of it
  uint64_t together;              // how many threads may be held at once
  uint64_t skips;                 // a hold may fall on any of a site's next 2^skips passes
  std::array<char, kPathBytes> image;
};

struct Outcome {
  std::atomic<uint64_t> seen;
  std::atomic<uint64_t> events;
  // The time in which any thread was held, since the process began. During a hold it is negative,
  // and gives that time when it is added to the monotonic clock.
  std::atomic<Nanoseconds> held;
  // The files on the stack of the first worker as it was named, innermost first, a line each.
  std::array<char, kPathBytes> images;
};

struct SiteEntry {
  uint64_t address;  // as linked
  uint32_t length;   // of the instruction; 0 if nothing may be planted after it
  // It accesses registers[base] + registers[index] * scale + displacement. -1 is no register.
  int8_t base, index, scale;
  int64_t displacement;
  // Written by the library.
  uint32_t hits, holds;
  std::array<uint64_t, kSamples> accessed;
  std::array<int32_t, kSamples> threads;  // their ids; negative for one that is no worker
};

struct Event {
  uint64_t site;
  uint64_t start, end;  // in the probe's ticks; `end` is 0 during the hold
  std::array<char, 16> thread;
};

struct Table {
  Request request;
  Outcome outcome;
  std::array<Event, kMaxEvents> events;
  std::array<SiteEntry, kMaxSites> sites;
};

static_assert(sizeof(Request) == 64 + kPathBytes && sizeof(Outcome) == 24 + kPathBytes &&
              sizeof(SiteEntry) == 128 && sizeof(Event) == 40);

}  // namespace ireeharness::holds

#endif  // IREEHARNESS_HOLDS_TABLE_H_
