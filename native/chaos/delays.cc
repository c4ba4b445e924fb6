#include "chaos/delays.h"

#include <algorithm>
#include <ctime>

#include "chaos/platform.h"
#include "chaos/recipe.h"

namespace ireeharness::chaos {
namespace {

// From a cache miss up to the time that a sleeping worker needs to wake and finish a small job.
constexpr Nanoseconds kShortestDelay = 256;
constexpr Nanoseconds kLongestDelay = 512 * kMicrosecond;

// The system rounds a sleep up to about this, so shorter delays spin.
constexpr Nanoseconds kShortestSleep = 50 * kMicrosecond;

// Long enough for the other threads to get several dispatches, or a whole short call, ahead.
constexpr Nanoseconds kShortestStarvation = 256 * kMicrosecond;
constexpr Nanoseconds kLongestStarvation = 16 * kMillisecond;

// A timer cannot fire sooner, and a worker seldom runs longer without a futex or a new workgroup.
constexpr Nanoseconds kShortestFuse = 2 * kMicrosecond;
constexpr Nanoseconds kLongestFuse = 128 * kMicrosecond;

// A new thread may reach a futex before it has been given its name.
constexpr int kLooksAtName = 8;

struct Thread {
  uint64_t trial;
  uint64_t random;
  uint64_t rank;    // in the order of turning up in this trial, from 1
  uint64_t worker;  // in the order of turning up in this process, from 1; 0 if it is none
  int looks;
  bool calls;
  bool armed;
};

thread_local Thread t_thread;

std::atomic<uint64_t> g_workers;
std::atomic<uint64_t> g_ranks;
std::atomic<uint64_t> g_points;     // the places at which a thread could have been starved so far
std::atomic<uint64_t> g_starve_at;  // which of them is the first that may be used
std::atomic<bool> g_starved;
Allowance g_preempt_allowance;

bool OneIn(uint64_t so_many) { return so_many != 0 && Random() % so_many == 0; }

// False for a thread that is to be left alone.
bool Join() {
  Thread& thread = t_thread;
  if (thread.worker == 0 && thread.looks < kLooksAtName) {
    ++thread.looks;
    if (IsWorkerThread()) thread.worker = ++g_workers;
  }
  if (thread.worker == 0 && !thread.calls) return false;
  if (const uint64_t trial = g_recipe.trial; thread.trial != trial) {
    thread.trial = trial;
    thread.rank = ++g_ranks;
    thread.random = Mix(g_recipe.seed, thread.rank);
    if (thread.worker != 0) Place(thread.worker);
  }
  return true;
}

// As in rr's chaos mode, one thread gets no time at all for a while, and the others run on.
void Starve() {
  if (g_points.fetch_add(1, std::memory_order_relaxed) < g_starve_at) return;
  if (t_thread.rank != g_recipe.starve || g_starved.exchange(true)) return;
  Sleep(Between(kShortestStarvation, kLongestStarvation, Mix(g_recipe.seed, 0)));
}

void Arm() {
  if (!OneIn(g_recipe.preempt) || !g_preempt_allowance.Available()) return;
  const Nanoseconds began = Now();
  t_thread.armed = true;
  SetTimer(Between(kShortestFuse, kLongestFuse, Random()));
  g_preempt_allowance.Spend(Now() - began);
}

void Disarm() {
  if (t_thread.armed) SetTimer(0);
  t_thread.armed = false;
}

}  // namespace

Nanoseconds Now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 * kMillisecond + now.tv_nsec;
}

void Sleep(Nanoseconds duration) {
  const timespec span{.tv_sec = 0, .tv_nsec = duration};
  nanosleep(&span, nullptr);
}

void Allowance::Spend(Nanoseconds duration) {
  paid_until_ = std::max(paid_until_.load(), Now() - duration) + 2 * duration;
}

uint64_t Random() { return t_thread.random = Mix(t_thread.random, 0); }

void BeginDelays() {
  // The last trial's length tells how far into this one the starvation can begin.
  g_starve_at = (Mix(g_recipe.seed, ~0ULL) % 256) * g_points.exchange(0) / 256;
  g_starved = false;
  g_ranks = 0;
  g_preempt_allowance.Refill();
}

void IncludeThisThread(bool included) {
  t_thread.calls = included;
  if (included && Join()) {
    Arm();
  } else {
    Disarm();
  }
}

void BeforeWait() {
  if (!Join()) return;
  Disarm();
  Starve();
}

void AroundWake() {
  if (!Join()) return;
  Starve();
  Arm();
}

void BeforeWorkgroup() {
  if (!Join()) return;
  Starve();
  Arm();
}

void OnPreempted() {
  if (!g_preempt_allowance.Available()) return;
  const Nanoseconds began = Now();
  const Nanoseconds duration = Between(kShortestDelay, kLongestDelay, Random());
  if (duration >= kShortestSleep) Sleep(duration);
  while (Now() < began + duration) {
  }
  g_preempt_allowance.Spend(Now() - began);
}

}  // namespace ireeharness::chaos
