#include "sentinel/sentinel.h"

#include <fcntl.h>
#include <setjmp.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "sentinel/platform.h"
#include "sentinel/threads.h"
#include "sentinel/unwind.h"

namespace ireeharness::sentinel {
namespace {

constexpr std::array kFatalSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};

// Ignored by default, so asking a process that has no sentinel does no harm.
constexpr int kDumpSignal = SIGURG;

#if defined(__x86_64__)
constexpr std::string_view kMachine = "x86_64";
#else
constexpr std::string_view kMachine = "arm64";
#endif

// Long enough for a runnable thread to get a core on a loaded machine. A thread that blocks
// signals never answers, and costs this much.
constexpr int kAnswerMilliseconds = 250;
// The unwinder may have to read its tables from disk, or wait for a lock that is never released.
constexpr int kUnwindMilliseconds = 1000;
// For a whole dump. It is bounded, as the handler that was there before ours may never return.
constexpr int kExitMilliseconds = 10'000;
// No thread has this id.
constexpr ThreadId kNobody = 0;

// Where one thread puts its stack. Only the dumper writes to the file, so a thread that finishes
// late cannot garble another's lines.
struct Answer {
  enum State : uint8_t { kFree, kAsked, kStarted, kUnwinding, kDone };
  std::atomic<State> state = kFree;
  std::atomic<ThreadId> thread = kNobody;
  Registers registers;  // valid from kUnwinding on
  Trace trace;
  sigjmp_buf unwinder_failed{};
};

std::atomic<int> dump_file = -1;
std::array<struct sigaction, NSIG> previous_actions;

// The thread that runs the dump.
std::atomic<ThreadId> dumper = kNobody;
// A thread that is stuck in the unwinder keeps its answer. Once all are kept, the remaining
// threads are listed without frames.
std::array<Answer, 8> answers;

void SleepOneMillisecond() {
  const timespec millisecond = {.tv_sec = 0, .tv_nsec = 1'000'000};
  nanosleep(&millisecond, nullptr);
}

// The calling thread's answer, if it is in that state.
Answer* OwnAnswer(Answer::State state) {
  const ThreadId self = CurrentThread();
  for (Answer& answer : answers) {
    if (answer.state == state && answer.thread == self) return &answer;
  }
  return nullptr;
}

void AnswerIfAsked(const void* context) {
  Answer* const answer = OwnAnswer(Answer::kAsked);
  Answer::State asked = Answer::kAsked;
  if (answer == nullptr || !answer->state.compare_exchange_strong(asked, Answer::kStarted)) return;
  if (answer->thread != CurrentThread()) {  // the dumper has just given up, and asked the next one
    answer->state = Answer::kAsked;
    return;
  }
  answer->registers = RegistersOf(context);
  answer->trace = {};
  answer->state = Answer::kUnwinding;
  // The frames found before the unwinder trips over a wrecked stack survive that.
  if (sigsetjmp(answer->unwinder_failed, 1) == 0) Unwind(answer->registers, answer->trace);
  answer->state = Answer::kDone;
}

// Null if every answer is kept by a thread that is stuck.
Answer* Ask(ThreadId thread) {
  for (Answer& answer : answers) {
    if (answer.state != Answer::kFree && answer.state != Answer::kDone) continue;
    answer.thread = thread;
    answer.state = Answer::kAsked;
    return &answer;
  }
  return nullptr;
}

void WriteStack(ThreadId thread, bool faulting, const Answer* answer) {
  const Answer::State state = answer == nullptr ? Answer::kFree : answer->state.load();
  const Registers registers = state >= Answer::kUnwinding ? answer->registers : Registers{};
  Writer out(dump_file);
  out << "thread " << thread << (faulting ? " 1 " : " 0 ") << registers.sp << " "
      << NameOf(thread).data() << "\n";
  if (state >= Answer::kUnwinding) out << "frame " << registers.pc << "\n";
  if (state != Answer::kDone) return;
  const Trace& trace = answer->trace;
  if (trace.link != 0) out << "link " << trace.link << "\n";
  // What comes before the interrupted instruction is the handler.
  auto frame = std::ranges::find(trace.frames, reinterpret_cast<void*>(registers.pc));
  if (frame == trace.frames.end()) return;
  for (++frame; frame != trace.frames.end() && *frame != nullptr; ++frame) {
    out << "frame " << reinterpret_cast<uintptr_t>(*frame) << "\n";
  }
}

void WaitUntil(const Answer& answer, Answer::State state, int milliseconds) {
  while (answer.state < state && milliseconds-- > 0) SleepOneMillisecond();
}

void AskForStack(ThreadId thread) {
  if (thread == dumper) return;
  Answer* const answer = Ask(thread);
  bool exists = true;
  if (answer != nullptr) {
    exists = SignalThread(thread, kDumpSignal);
    WaitUntil(*answer, Answer::kStarted, exists ? kAnswerMilliseconds : 0);
    Answer::State silent = Answer::kAsked;
    if (!answer->state.compare_exchange_strong(silent, Answer::kFree)) {
      WaitUntil(*answer, Answer::kDone, kUnwindMilliseconds);
    }
  }
  if (exists) WriteStack(thread, false, answer);
}

bool TryToDump(int signal, const siginfo_t* info, const void* context) {
  ThreadId nobody = kNobody;
  if (!dumper.compare_exchange_strong(nobody, CurrentThread())) return false;
  Writer out(dump_file);
  out << "signal " << signal << " " << static_cast<uint32_t>(info->si_code) << " "
      << reinterpret_cast<uintptr_t>(info->si_addr) << "\n";
  const Answer* const own = Ask(CurrentThread());
  AnswerIfAsked(context);
  WriteStack(CurrentThread(), signal != kDumpSignal, own);
  ForEachThread(AskForStack);
  out << "images " << kMachine << "\n";
  WriteImages(out);
  out << "end\n";
  return true;
}

void OnDumpSignal(int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  if (dumper != kNobody) {
    AnswerIfAsked(context);
  } else if (info->si_pid != getpid() && TryToDump(signal, info, context)) {  // not a late ask
    dumper = kNobody;
  }
  errno = saved_errno;
}

void OnFatalSignal(int signal, siginfo_t* info, void* context) {
  if (Answer* answer = OwnAnswer(Answer::kUnwinding)) siglongjmp(answer->unwinder_failed, 1);

  // Workers often fault together. The first one dumps, and keeps the role until the process dies.
  while (dumper != CurrentThread() && !TryToDump(signal, info, context)) {
    AnswerIfAsked(context);
    SleepOneMillisecond();
  }

  const struct sigaction& previous = previous_actions[signal];
  sigaction(signal, &previous, nullptr);
  if ((static_cast<unsigned>(previous.sa_flags) & unsigned{SA_SIGINFO}) != 0)
    previous.sa_sigaction(signal, info, context);
  raise(signal);
}

void Handle(int signal, void (*handler)(int, siginfo_t*, void*), int flags) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | flags;
  sigemptyset(&action.sa_mask);
  sigaddset(&action.sa_mask, kDumpSignal);
  sigaction(signal, &action, &previous_actions[signal]);
}

__attribute__((constructor)) void ArmFromEnvironment() {
  if (const char* path = std::getenv("IREEHARNESS_SENTINEL")) Arm(path);
  if (std::getenv("IREEHARNESS_SENTINEL_ALONE") != nullptr) unsetenv(kPreloadVariable);
}

// Asking a thread for its stack cuts its sleep short. It must not then exit as if all were well.
__attribute__((destructor)) void AwaitTheDump() {
  for (int left = kExitMilliseconds; left > 0; --left) {
    if (const ThreadId thread = dumper; thread == kNobody || thread == CurrentThread()) return;
    SleepOneMillisecond();
  }
}

}  // namespace

bool Arm(const char* path) {
  const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (file < 0) return false;
  if (const int earlier = dump_file.exchange(file); earlier >= 0) {
    close(earlier);
    return true;
  }
  PrepareUnwinder();
  ProtectCurrentThread();
  // SA_NODEFER lets a fault inside the unwinder reach the handler again.
  for (const int signal : kFatalSignals) Handle(signal, OnFatalSignal, SA_NODEFER);
  Handle(kDumpSignal, OnDumpSignal, SA_RESTART);
  return true;
}

void NoteLargeAllocation(size_t bytes) {
  static std::atomic<size_t> largest = 0;
  if (bytes <= largest.load(std::memory_order_relaxed) || !IsArmed()) return;
  largest = bytes;
  Writer(dump_file) << "request " << bytes << "\n";
}

bool IsArmed() { return dump_file >= 0; }

}  // namespace ireeharness::sentinel
