// All that differs between Linux and Darwin. Everything here is signal-safe unless it says not.
#ifndef IREEHARNESS_SENTINEL_PLATFORM_H_
#define IREEHARNESS_SENTINEL_PLATFORM_H_

#include <pthread.h>

#include <array>
#include <cstdint>

#include "sentinel/writer.h"

namespace ireeharness::sentinel {

using ThreadId = uint64_t;
using ThreadName = std::array<char, 64>;

struct Registers {
  uintptr_t pc = 0;
  uintptr_t sp = 0;
  uintptr_t fp = 0;
  uintptr_t link = 0;  // x86-64 has none
};

// The variable that has the loader preload libraries.
extern const char* const kPreloadVariable;

ThreadId CurrentThread();
ThreadName NameOf(ThreadId thread);
bool SignalThread(ThreadId thread, int signal);
void ForEachThread(void (*visit)(ThreadId));
Registers RegistersOf(const void* signal_context);
void WriteImages(Writer& out);

// Defined in sentinel.cpp, for a platform that can watch malloc.
void NoteLargeAllocation(size_t bytes);

// The system's own pthread_create, which the platform's file interposes. Not signal-safe.
int CreateSystemThread(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                       void* argument);

}  // namespace ireeharness::sentinel

#endif  // IREEHARNESS_SENTINEL_PLATFORM_H_
