// Starves a thread at a futex or a workgroup, and stops it wherever a timer catches it. Unlike
// native/holds, that reaches into the kernels.
//
// Only the runtime's workers, and the thread that began the trial, are ever touched. The other
// threads of a user's program might take an interrupted sleep amiss.
//
// Threading: any thread. Only Now, Sleep, Allowance and OnPreempted are safe in a signal handler.

#ifndef IREEHARNESS_CHAOS_DELAYS_H_
#define IREEHARNESS_CHAOS_DELAYS_H_

#include <atomic>
#include <cstdint>

namespace ireeharness::chaos {

using Nanoseconds = int64_t;
inline constexpr Nanoseconds kMicrosecond = 1'000;
inline constexpr Nanoseconds kMillisecond = 1'000'000;

Nanoseconds Now();
void Sleep(Nanoseconds duration);

// Keeps one kind of delay to half of a trial's time, after a first burst. So a trial of a million
// workgroups is perturbed from end to end, and never slowed into looking hung.
class Allowance {
 public:
  void Refill() { paid_until_ = 0; }
  bool Available() const { return paid_until_ < Now() + kBurst; }
  void Spend(Nanoseconds duration);

 private:
  // A short trial is over before it has earned anything. This pays for a few wake-ups.
  static constexpr Nanoseconds kBurst = 4 * kMillisecond;
  std::atomic<Nanoseconds> paid_until_{0};
};

// The next of this thread's random numbers, which the trial's seed decides.
uint64_t Random();

void BeginDelays();
void IncludeThisThread(bool included);

// Before a futex wait. No timer interrupts the wait, since that would make up for a lost wake.
void BeforeWait();
// After a futex wait, and on either side of a wake.
void AroundWake();
void BeforeWorkgroup();
void OnPreempted();

}  // namespace ireeharness::chaos

#endif  // IREEHARNESS_CHAOS_DELAYS_H_
