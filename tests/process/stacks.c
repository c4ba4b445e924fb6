// Faults in the way that its argument names, below main, outer and middle.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WHOLE __attribute__((noinline))

static volatile int* volatile nowhere;
static void (*volatile nothing)(void);
static volatile int started, depth;

WHOLE void leaf(void) { *nowhere = 1; }

WHOLE void harmless(void) { ++depth; }

WHOLE void after_a_call(void) {
  harmless();
  *nowhere = 1;
  harmless();
}

WHOLE void with_callers_frame(uintptr_t record) {
  *(volatile uintptr_t*)__builtin_frame_address(0) = record;
  harmless();
  *nowhere = 1;
}

WHOLE void in_a_loop(void) {
  *(void* volatile*)__builtin_frame_address(0) = __builtin_frame_address(0);
  harmless();
  *nowhere = 1;
}

WHOLE void recurse(void) {
  if (++depth > 0) recurse();
  harmless();
}

WHOLE void spin(void) {
  for (started = 1;;) harmless();
}

WHOLE void* other_thread(void* recursing) {
  recursing ? recurse() : spin();
  return NULL;
}

// As IREE's loader makes it. Bytes of 0xff are no instruction on either processor.
WHOLE void call_anonymous_code(void) {
  void* code = mmap(NULL, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  mprotect(memset(code, 0xff, 1 << 16), 1 << 16, PROT_READ | PROT_EXEC);
  ((void (*)(void))code)();
  harmless();
}

WHOLE void middle(const char* how) {
  pthread_t thread;
  if (!strcmp(how, "threads")) {
    pthread_create(&thread, NULL, other_thread, NULL);
    while (!started) usleep(1000);
    after_a_call();
  }
  // The dump wakes this thread, which then heads for the exit.
  if (!strcmp(how, "overflow") && !pthread_create(&thread, NULL, other_thread, &thread)) pause();
  if (!strcmp(how, "leaf")) leaf();
  if (!strcmp(how, "after a call")) after_a_call();
  if (!strcmp(how, "null")) nothing();
  if (!strcmp(how, "unmapped")) with_callers_frame((uintptr_t)1 << 62);
  if (!strcmp(how, "loop")) in_a_loop();
  if (!strcmp(how, "anonymous")) call_anonymous_code();
  harmless();
}

WHOLE void outer(const char* how) {
  middle(how);
  harmless();
}

int main(int count, char** arguments) {
  outer(arguments[count - 1]);
  return 0;
}
