// Defines the callbacks for loads and stores. The file that includes this has defined CALLBACK as
// what goes before each function. The compiler's AddressSanitizer pass emits calls to them, under
// our prefix, for accesses of every width and for each active lane of a masked or gathered one.

#ifndef IREEHARNESS_PROBE_CALLBACKS_H_
#define IREEHARNESS_PROBE_CALLBACKS_H_

#include "probe/accesses.h"

// `site` is the address that the callback returns to.
template <bool kWrites>
__attribute__((always_inline)) inline void Check(uintptr_t address, uint64_t size, void* site) {
  if (auto* watch = ireeharness_probe_watch_1) [[likely]] {
    return watch->Check<kWrites>(address, size, reinterpret_cast<uintptr_t>(site));
  }
  ireeharness_probe_search(address, size, kWrites, reinterpret_cast<uintptr_t>(site));
}

#define CALLBACKS(size)                                       \
  CALLBACK void ireeharness_load##size(uintptr_t address) {   \
    Check<false>(address, size, __builtin_return_address(0)); \
  }                                                           \
  CALLBACK void ireeharness_store##size(uintptr_t address) {  \
    Check<true>(address, size, __builtin_return_address(0));  \
  }

CALLBACKS(1)
CALLBACKS(2)
CALLBACKS(4)
CALLBACKS(8)
CALLBACKS(16)

CALLBACK void ireeharness_loadN(uintptr_t address, uint64_t size) {
  Check<false>(address, size, __builtin_return_address(0));
}

CALLBACK void ireeharness_storeN(uintptr_t address, uint64_t size) {
  Check<true>(address, size, __builtin_return_address(0));
}

#endif  // IREEHARNESS_PROBE_CALLBACKS_H_
