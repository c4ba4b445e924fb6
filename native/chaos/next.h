// Finds the function of libc that a preloaded one stands in for.
//
// Threading: any thread, even before the constructors have run. A guarded static would not do, as
// it may itself use a futex.

#ifndef IREEHARNESS_CHAOS_NEXT_H_
#define IREEHARNESS_CHAOS_NEXT_H_

#include <dlfcn.h>

#include <atomic>

namespace ireeharness::chaos {

template <auto kFunction>
auto Next(const char* name) {
  static std::atomic<void*> next;
  if (next == nullptr) next = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<decltype(kFunction)>(next.load());
}

}  // namespace ireeharness::chaos

#endif  // IREEHARNESS_CHAOS_NEXT_H_
