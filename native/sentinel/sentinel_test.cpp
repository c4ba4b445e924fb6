// Crashes real child processes, and reads what the sentinel wrote about them.
#include "sentinel/sentinel.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>

namespace {

struct Outcome {
  int status = 0;
  std::string dump;
};

Outcome RunArmed(void (*body)()) {
  const std::string path = "sentinel-test-" + std::to_string(getpid());
  const pid_t child = fork();
  if (child == 0) {
    if (!ireeharness::sentinel::Arm(path.c_str())) _exit(2);
    body();
    _exit(0);
  }
  Outcome outcome;
  waitpid(child, &outcome.status, 0);
  std::ifstream file(path);
  outcome.dump.assign(std::istreambuf_iterator<char>(file), {});
  std::remove(path.c_str());
  return outcome;
}

size_t Count(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

void AbortBesideAnotherThread() {
  static std::atomic<bool> started = false;
  std::thread([] {
    started = true;
    for (;;) sleep(1);
  }).detach();
  while (!started) std::this_thread::yield();
  std::abort();
}

thread_local bool slow_to_unwind = false;

void AbortBesideASlowThreadAndThreeMore() {
  static std::atomic<int> started = 0;
  for (int i = 0; i < 4; ++i) {
    std::thread([i] {
      slow_to_unwind = i == 0;
      ++started;
      for (;;) sleep(1);
    }).detach();
  }
  while (started < 4) std::this_thread::yield();
  std::abort();
}

void StartAndJoinThreads() {
  for (int i = 0; i < 100; ++i) std::thread([] {}).join();
}

int failures = 0;

void Expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "failed: %s\n", what);
  ++failures;
}

}  // namespace

// Takes the place of libc's in the sentinel.
extern "C" IREEHARNESS_SENTINEL_API int backtrace(void** frames, int most) {
  static auto* const real = reinterpret_cast<decltype(&backtrace)>(dlsym(RTLD_NEXT, "backtrace"));
  while (slow_to_unwind) sleep(1);
  return real(frames, most);
}

int main() {  // NOLINT(bugprone-exception-escape): an exception fails the test, as it should
  const Outcome aborted = RunArmed(AbortBesideAnotherThread);
  Expect(WIFSIGNALED(aborted.status) && WTERMSIG(aborted.status) == SIGABRT, "dies of SIGABRT");
  Expect(aborted.dump.starts_with("signal 6 "), "names the signal");
  Expect(Count(aborted.dump, "\nthread ") >= 2, "lists both threads");
  Expect(Count(aborted.dump, "\nframe ") >= 2, "has their frames");
  Expect(aborted.dump.ends_with("\nend\n"), "is complete");

  const std::string slowed = RunArmed(AbortBesideASlowThreadAndThreeMore).dump;
  Expect(Count(slowed, "\nthread ") >= 5, "lists the threads after a slow one");
  const std::string last = slowed.substr(std::min(slowed.rfind("\nthread "), slowed.size()));
  Expect(Count(last, "\nframe ") >= 2, "has the last one's stack");

  const Outcome healthy = RunArmed(StartAndJoinThreads);
  Expect(healthy.status == 0 && healthy.dump.empty(), "is silent on a correct program");

  Expect(!ireeharness::sentinel::Arm("no-such-folder/dump"), "refuses an unwritable path");
  Expect(ireeharness::sentinel::ResidentBytes() > 0, "measures memory");
  return failures == 0 ? 0 : 1;
}
