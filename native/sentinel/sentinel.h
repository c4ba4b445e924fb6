// Records what every thread was doing when a process crashed, or when the harness asks.
//
// The library is preloaded. It arms itself if IREEHARNESS_SENTINEL names a file, and appends one
// dump to that file for each fatal signal and for each SIGURG:
//
//   signal NUMBER CODE ADDRESS
//   thread ID FAULTING(0|1) STACK_POINTER NAME     (one for each thread that can be listed)
//   frame ADDRESS                                  (innermost first; one or none if it is stuck)
//   link ADDRESS                                   (after the first frame; see Trace in unwind.h)
//   images MACHINE                                 (then lines like /proc/self/maps, in any order)
//   end
//
// On Linux it also appends `request BYTES` for each very large allocation, since IREE's status for
// one that fails does not give its size.
//
// Numbers are hexadecimal. After a fatal signal's dump the handler that was there before runs, so
// a sanitizer still prints its report and the process still dies of the same signal.
//
// If IREEHARNESS_SENTINEL_ALONE is set, the programs that this one starts get no preloaded library.
//
// Threading: Arm() is called once, before the threads that it should protect are started.
#ifndef IREEHARNESS_SENTINEL_SENTINEL_H_
#define IREEHARNESS_SENTINEL_SENTINEL_H_

#include <cstddef>

#define IREEHARNESS_SENTINEL_API __attribute__((visibility("default")))

namespace ireeharness::sentinel {

// Installs the signal handlers. Returns false, with errno set, if `path` cannot be written.
IREEHARNESS_SENTINEL_API bool Arm(const char* path);

// Whether Arm() has succeeded. Any thread; signal-safe.
IREEHARNESS_SENTINEL_API bool IsArmed();

// The process's resident memory, or 0 if unknown. Any thread; not for a fork of one that asked.
IREEHARNESS_SENTINEL_API size_t ResidentBytes();

}  // namespace ireeharness::sentinel

#endif  // IREEHARNESS_SENTINEL_SENTINEL_H_
