// The layout of the flight record: a shared file mapping, which therefore outlives a crash.
// ireeharness/engines/probe/record.py reads it, and must change with it.
//
// Threading: a worker writes only its own entry. Dispatches and faults are claimed with an atomic
// add and published by their last store, so several processes can share one record. The harness
// reads without a lock at any time.

#ifndef IREEHARNESS_PROBE_RECORD_H_
#define IREEHARNESS_PROBE_RECORD_H_

#include <atomic>
#include <cstdint>

#include "probe/abi.h"

namespace ireeharness::probe {

inline constexpr uint32_t kRecordVersion = 1;

// IREE allows 64 workers a device. Entries are used again after their threads end.
inline constexpr uint32_t kMaxWorkers = 256;
// Most of a training step of a small model, in 32 KiB that stay in the worker's cache.
inline constexpr uint32_t kSpansPerWorker = 1024;
// Ten times what GPT-2 has. Entry 0 stands for all that did not fit.
inline constexpr uint32_t kMaxKernels = 8192;
// A ring. A trial records each fault once, and the harness reads them after every trial that has
// one.
inline constexpr uint32_t kMaxFaults = 1024;

// What the probe met, so that a report claims no more than was checked.
enum Seen : uint32_t {
  kAttached = 1U << 0U,
  kUnknownAbi = 1U << 1U,
  kOutOfRoom = 1U << 2U,       // some kernels or workers went unrecorded
  kAccesses = 1U << 3U,        // kernels reported their accesses
  kOrderUnchecked = 1U << 4U,  // the schedule did not describe the run, or was too ambiguous
  kNeighboursUnchecked = 1U << 5U,
  kImports = 1U << 6U,    // watched kernels can call code that is not instrumented
  kSanitized = 1U << 7U,  // a library says that it was built with a sanitizer
};

struct ClockReading {
  std::atomic<uint64_t> ticks, nanoseconds;
};

struct alignas(128) RecordHeader {
  std::atomic<uint32_t> version, seen, workers, kernels;
  std::atomic<uint64_t> faults;
  std::atomic<uint64_t> replayed;  // workgroups that the probe ran for its own checks
  ClockReading first, latest;
};

// On cache lines of its own: `started` is written for every workgroup.
struct alignas(128) WorkerEntry {
  std::atomic<uint64_t> started;
  std::atomic<uint64_t> thread;  // 0 while the entry is free
  char name[32];
};

struct SpanEntry {
  uint64_t start;
  std::atomic<uint64_t> end;  // 0 while running
  uint32_t kernel;
  GridPoint workgroup;
};

struct KernelEntry {
  std::atomic<uint64_t> address;  // of its latest load; 0 until the entry is complete
  uint64_t image_begin, image_end;
  uint32_t line;
  char name[228];
  char path[256];  // its end, if it is longer
};

enum class FaultKind : uint32_t {
  kOutOfBounds = 1,
  kUseAfterFree,
  kWorkgroupRace,
  kDispatchRace,
  kRepeated,
  kDropped,
  kOutOfOrder,
  kLate,
};

// One side of a fault.
struct Party {
  uint32_t kernel = 0;
  GridPoint workgroup{};
  int32_t binding = -1;
  uint32_t writes = 0;
  int64_t offset = 0;   // from the start of the binding
  uint64_t length = 0;  // of the binding
};

struct Fault {
  FaultKind kind = FaultKind::kOutOfBounds;
  // kOutOfBounds: the access fell in another binding of the same dispatch.
  // kDispatchRace: the compiled program has no barrier between the two.
  // kOutOfOrder: the second was still running, rather than not yet started.
  uint32_t remark = 0;
  Party first{}, second{};
  uint64_t size = 0;  // bytes accessed; for kDropped, workgroups missing
};

struct FaultEntry {
  std::atomic<uint64_t> number;  // from 1; stored last
  uint64_t seed;
  int64_t call;
  uint64_t worker;
  Fault fault;
};

struct Record {
  RecordHeader header;
  WorkerEntry workers[kMaxWorkers];
  FaultEntry faults[kMaxFaults];
  KernelEntry kernels[kMaxKernels];
  SpanEntry spans[kMaxWorkers][kSpansPerWorker];
};

static_assert(sizeof(RecordHeader) == 128 && sizeof(WorkerEntry) == 128 &&
              sizeof(FaultEntry) == 128 && sizeof(KernelEntry) == 512 && sizeof(SpanEntry) == 32);

}  // namespace ireeharness::probe

#endif  // IREEHARNESS_PROBE_RECORD_H_
