#include "sentinel/threads.h"

#include <sys/mman.h>

#include <csignal>

#include "sentinel/platform.h"
#include "sentinel/sentinel.h"

namespace ireeharness::sentinel {
namespace {

// Two signal frames with the widest vector registers (11 KiB each), and the unwinder.
constexpr size_t kSignalStackBytes = size_t{128} << 10U;

// Generated kernels do not probe their frames, so a large one steps over the usual one-page guard
// and corrupts whatever lies below. This costs address space only.
constexpr size_t kGuardBytes = size_t{16} << 20U;

struct Start {
  void* (*function)(void*);
  void* argument;
};

// Null if memory has run out.
void* NewSignalStack() {
  void* const memory =
      mmap(nullptr, kSignalStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : memory;
}

void UseSignalStack(void* memory) {
  stack_t stack{};
  stack.ss_sp = memory;
  stack.ss_size = kSignalStackBytes;
  sigaltstack(&stack, nullptr);
}

void RemoveSignalStack(void* memory) {
  stack_t none{};
  none.ss_size = kSignalStackBytes;  // Darwin checks it even here
  none.ss_flags = SS_DISABLE;
  if (sigaltstack(&none, nullptr) == 0) munmap(memory, kSignalStackBytes);
}

pthread_key_t signal_stack_key;

// A sanitizer's pthread_create calls ours, so this may run before the sanitizer has set the thread
// up, when its malloc and free would crash. So the thread's creator maps the signal stack, and
// leaves the `Start` in it.
void* RunProtected(void* memory) {
  const Start start = *static_cast<Start*>(memory);
  UseSignalStack(memory);
  pthread_setspecific(signal_stack_key, memory);
  return start.function(start.argument);
}

}  // namespace

void ProtectCurrentThread() {
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) == 0 && stack.ss_flags != SS_DISABLE) return;
  if (void* const memory = NewSignalStack()) UseSignalStack(memory);
}

int CreateProtectedThread(pthread_t* thread, const pthread_attr_t* attributes,
                          void* (*start)(void*), void* argument) {
  static const bool has_key = pthread_key_create(&signal_stack_key, RemoveSignalStack) == 0;
  void* const memory = IsArmed() && has_key ? NewSignalStack() : nullptr;
  if (memory == nullptr) return CreateSystemThread(thread, attributes, start, argument);
  *static_cast<Start*>(memory) = {.function = start, .argument = argument};

  // A shallow copy: it shares what the caller's attributes own, so it must not be destroyed.
  pthread_attr_t guarded{};
  if (attributes != nullptr) {
    guarded = *attributes;
  } else {
    pthread_attr_init(&guarded);
  }
  pthread_attr_setguardsize(&guarded, kGuardBytes);
  const int error = CreateSystemThread(thread, &guarded, RunProtected, memory);
  if (attributes == nullptr) pthread_attr_destroy(&guarded);
  if (error != 0) munmap(memory, kSignalStackBytes);
  return error;
}

}  // namespace ireeharness::sentinel
