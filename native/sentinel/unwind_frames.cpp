#include <atomic>
#include <span>

#include "sentinel/unwind.h"

namespace ireeharness::sentinel {
namespace {

// What a frame pointer points to, on x86-64 and arm64 alike.
struct FrameRecord {
  uintptr_t callers_record;
  uintptr_t return_address;
};

// Apple's own libraries sign their return addresses, in the upper bits.
uintptr_t WithoutSignature(uintptr_t address) {
#if defined(__aarch64__)
  // XPACLRI, which does nothing on a processor that cannot sign.
  asm("mov x30, %0\n hint 7\n mov %0, x30" : "+r"(address) : : "x30");
#endif
  return address;
}

}  // namespace

void PrepareUnwinder() {}

// It reads other functions' frames, which is not for a sanitizer to judge.
__attribute__((no_sanitize("address", "thread"))) void Unwind(const Registers& interrupted,
                                                              Trace& trace) {
  trace.frames[0] = reinterpret_cast<void*>(interrupted.pc);
  trace.link = WithoutSignature(interrupted.link);
  // Each record lies above the one before, so a loop in the chain ends the walk.
  uintptr_t lowest = interrupted.sp, at = interrupted.fp;
  for (void*& frame : std::span(trace.frames).subspan(1)) {
    if (at == 0 || at < lowest || at % alignof(FrameRecord) != 0) break;
    std::atomic_signal_fence(std::memory_order_seq_cst);  // keeps `trace` if the read faults
    const auto* record = reinterpret_cast<const FrameRecord*>(at);
    frame = reinterpret_cast<void*>(WithoutSignature(record->return_address));
    lowest = at + sizeof(FrameRecord);
    at = record->callers_record;
  }
}

}  // namespace ireeharness::sentinel
