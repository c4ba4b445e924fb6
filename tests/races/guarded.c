// A program with a scheduler of its own, under IREE's names, which does all that it can to keep
// signals out. Its workers add to a count: with one argument by a load and a store, which can lose
// an update, and otherwise correctly. They start far enough apart that they hardly ever meet.

#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { kWorkers = 4 };

static atomic_int count;
static int racy;

__attribute__((noinline)) void iree_task_count(void) {
  if (racy) {
    const int seen = atomic_load(&count);
    atomic_store(&count, seen + 1);  // the window
  } else {
    atomic_fetch_add(&count, 1);
  }
}

void* iree_task_worker(void* number) {
  pthread_setname_np(pthread_self(), "iree-worker-0");
  usleep(300 * (size_t)number);
  iree_task_count();
  return NULL;
}

static void OnTrap(int signal) { _exit(signal); }

int main(int words, char** unused) {
  (void)unused;
  racy = words > 1;
  signal(SIGTRAP, OnTrap);
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  pthread_t threads[kWorkers];
  for (size_t n = 0; n < kWorkers; ++n)
    pthread_create(&threads[n], NULL, iree_task_worker, (void*)n);
  for (size_t n = 0; n < kWorkers; ++n) pthread_join(threads[n], NULL);
  return count != kWorkers;
}
