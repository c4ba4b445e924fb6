#include <execinfo.h>

#include "sentinel/unwind.h"

namespace ireeharness::sentinel {

void PrepareUnwinder() {
  void* frame = nullptr;
  backtrace(&frame, 1);  // the first call loads the unwinder, which a handler must not do
}

void Unwind(const Registers& /*interrupted*/, Trace& trace) {
  backtrace(trace.frames.data(), static_cast<int>(trace.frames.size()));
}

}  // namespace ireeharness::sentinel
