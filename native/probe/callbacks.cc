// What instrumented kernels call. With linked.cc, they come here only for fills and copies.

#include <cstring>

#define CALLBACK IREEHARNESS_PROBE_API
#include "probe/callbacks.h"

namespace {

// A call is several bytes long, so the byte before its return address is no other site's.
void* Copy(void* to, const void* from, size_t size, void* site) {
  Check<false>(reinterpret_cast<uintptr_t>(from), size, static_cast<char*>(site) - 1);
  Check<true>(reinterpret_cast<uintptr_t>(to), size, site);
  return std::memmove(to, from, size);
}

}  // namespace

IREEHARNESS_PROBE_API void* ireeharness_memset(void* to, int byte, size_t size) {
  Check<true>(reinterpret_cast<uintptr_t>(to), size, __builtin_return_address(0));
  return std::memset(to, byte, size);
}

IREEHARNESS_PROBE_API void* ireeharness_memmove(void* to, const void* from, size_t size) {
  return Copy(to, from, size, __builtin_return_address(0));
}

IREEHARNESS_PROBE_API void* ireeharness_memcpy(void* to, const void* from, size_t size) {
  return Copy(to, from, size, __builtin_return_address(0));
}

void ireeharness_probe_check(const void* address, size_t size, bool writes, void* site) {
  if (writes) return Check<true>(reinterpret_cast<uintptr_t>(address), size, site);
  Check<false>(reinterpret_cast<uintptr_t>(address), size, site);
}
