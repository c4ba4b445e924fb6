#include "holds/holds.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <ctime>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>

#include "chaos/random.h"
#include "holds/machine.h"
#include "probe/platform.h"

namespace ireeharness::holds {
namespace {

constexpr Nanoseconds kSecond = 1'000'000'000;
constexpr Nanoseconds kNever = INT64_MAX;

// If a step over a site takes longer than this, the instruction was a long call, or a jump.
constexpr Nanoseconds kStep = 200'000;
// A survey's first rest. Each is twice the last, so the samples span 25 ms.
constexpr Nanoseconds kFirstRest = 100'000;
// Time for a thread to leave the handler, or it would be held twice before one instruction.
constexpr Nanoseconds kShortestRest = 20'000;
// Once the budget is spent, a site rests this many times as long as it was held.
constexpr uint64_t kThriftyRest = 16;

struct Site {
  uintptr_t address, next;  // `next` is 0 if nothing may be planted there
  Opcode original, next_original;
  bool armed, stepping;
  uint64_t skips;  // the passes that are let through before the next hold
  // On the free clock: when the planter arms it, and until when only a second thread is held here.
  Nanoseconds due, rested;
};

class SpinLock {
 public:
  void lock() {
    while (locked_.test_and_set(std::memory_order_acquire)) SystemCall(SYS_sched_yield);
  }
  void unlock() { locked_.clear(std::memory_order_release); }

 private:
  std::atomic_flag locked_;
};

SpinLock g_lock;
Table* g_table;
Request g_request;
Image g_image;
std::array<Site, kMaxSites> g_storage;
std::span<Site> g_sites;  // by address, as in the table
uint64_t g_trial;         // rises whenever the sites are replaced
uint64_t g_random;

uint64_t g_holding;          // threads
Nanoseconds g_held_since;    // while any is held
Nanoseconds g_held;          // before that, in this process
Nanoseconds g_held_earlier;  // of that, before this trial

bool g_has_planter;
Nanoseconds g_planter_due = kNever;
std::atomic<uint32_t> g_planter_calls;

Nanoseconds Now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

// Stands still while a thread is held. Rests go by it, so that they are rests for the program.
Nanoseconds FreeClock() { return (g_holding == 0 ? Now() : g_held_since) - g_held; }

timespec Span(Nanoseconds duration) {
  return {.tv_sec = duration / kSecond, .tv_nsec = duration % kSecond};
}

uint64_t Random() { return g_random = chaos::Mix(g_random, 0); }

SiteEntry& EntryOf(const Site& site) { return g_table->sites[&site - g_sites.data()]; }

// The first site at or after the address.
Site* Find(uintptr_t address) {
  return std::to_address(std::ranges::lower_bound(g_sites, address, {}, &Site::address));
}

void Arm(Site& site) {
  site.armed = true;
  site.stepping = false;
  site.due = kNever;
  WriteCode(site.address, kTrap);
}

void Disarm(Site& site) {
  site.armed = false;
  WriteCode(site.address, site.original);
}

void WakePlanter() {
  ++g_planter_calls;
  SystemCall(SYS_futex, reinterpret_cast<long>(&g_planter_calls), FUTEX_WAKE_PRIVATE, 1);
}

void ArmAfter(Site& site, Nanoseconds rest) {
  site.due = FreeClock() + rest;
  if (g_holding != 0 || site.due >= g_planter_due) return;
  g_planter_due = site.due;
  WakePlanter();
}

void StepOver(Site& site) {
  site.stepping = site.next != 0;
  if (site.stepping) WriteCode(site.next, kTrap);
  ArmAfter(site, kStep);
}

// Returns how long to sleep. With nothing to arm that is for ever, so a deadlock looks like one.
Nanoseconds ArmWhatIsDue() {
  const std::lock_guard guard(g_lock);
  g_planter_due = kNever;
  if (g_holding != 0) return kNever;
  const Nanoseconds now = FreeClock();
  for (Site& site : g_sites) {
    if (site.due <= now) Arm(site);
    g_planter_due = std::min(g_planter_due, site.due);
  }
  return g_planter_due == kNever ? kNever : g_planter_due - now;
}

void* RunPlanter(void* /*unused*/) {
  SystemCall(SYS_prctl, PR_SET_NAME, reinterpret_cast<long>("ireeharness"));
  SystemCall(SYS_prctl, PR_SET_TIMERSLACK, 1);
  dlopen(g_request.image.data(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);  // we write to its code
  while (true) {
    const uint32_t calls = g_planter_calls;
    const Nanoseconds wait = ArmWhatIsDue();
    const timespec timeout = Span(wait);
    SystemCall(SYS_futex, reinterpret_cast<long>(&g_planter_calls), FUTEX_WAIT_PRIVATE, calls,
               wait == kNever ? 0 : reinterpret_cast<long>(&timeout));
  }
}

// The program's signals are for its own threads. The sentinel asks for stacks with SIGURG.
void StartPlanter() {
  sigset_t others;
  sigset_t before;
  sigfillset(&others);
  sigdelset(&others, SIGURG);
  pthread_sigmask(SIG_SETMASK, &others, &before);
  pthread_t thread{};
  if (pthread_create(&thread, nullptr, RunPlanter, nullptr) == 0) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

std::array<char, 16> ThreadName() {
  std::array<char, 16> name{};
  SystemCall(SYS_prctl, PR_GET_NAME, reinterpret_cast<long>(name.data()));
  return name;
}

void Sample(Site& site, const mcontext_t& machine) {
  SiteEntry& entry = EntryOf(site);
  const uint32_t sample = std::min(entry.hits, kSamples) - 1;
  const auto value = [&](int number) { return number < 0 ? 0 : Register(machine, number); };
  entry.accessed[sample] =
      value(entry.base) + value(entry.index) * entry.scale + entry.displacement;
  const auto thread = static_cast<int32_t>(SystemCall(SYS_gettid));
  entry.threads[sample] = IsWorkerName(ThreadName().data()) ? thread : -thread;
  if (entry.hits < kSamples) ArmAfter(site, kFirstRest * (1U << sample));
}

// Mostly few, since a site of start-up or teardown may have one pass, and each costs two signals.
uint64_t Skips() { return Random() % (uint64_t{1} << Random() % (g_request.skips + 1)); }

bool IsSpent() { return Now() - FreeClock() - g_held_earlier > g_request.budget; }

// Threads that spin through a site could otherwise keep one hold going for ever, and hide a hang.
uint64_t MostAtOnce() { return IsSpent() ? 1 : g_request.together; }

Nanoseconds RestAfter(Nanoseconds hold) {
  const uint64_t rest = std::max<uint64_t>(g_request.rest, IsSpent() ? 1024 * kThriftyRest : 0);
  return kShortestRest + static_cast<Nanoseconds>(Random() % (2 * rest * hold / 1024 + 1));
}

// Called with the lock, which it lets go of while it sleeps.
void Hold(Site& site) {
  const uint64_t trial = g_trial;
  const Nanoseconds began = Now();
  const Nanoseconds duration = chaos::Between(g_request.shortest, g_request.longest, Random());
  Event& event = g_table->events[g_table->outcome.events++ % kMaxEvents];
  event = {.site = static_cast<uint64_t>(&site - g_sites.data()),
           .start = probe::Ticks(),
           .end = 0,
           .thread = ThreadName()};
  ++EntryOf(site).holds;
  if (g_holding++ == 0) {
    g_held_since = began;
    g_table->outcome.held = g_held - began;
  }
  if (g_holding < MostAtOnce()) std::ranges::for_each(g_sites, Arm);

  g_lock.unlock();
  for (Nanoseconds left = duration; left > 0; left = began + duration - Now()) {
    const timespec span = Span(left);
    SystemCall(SYS_nanosleep, reinterpret_cast<long>(&span));
  }
  g_lock.lock();

  const Nanoseconds ended = Now();
  if (--g_holding == 0) {
    g_held += ended - g_held_since;
    g_table->outcome.held = g_held;
    WakePlanter();
  }
  if (trial != g_trial) return;
  event.end = probe::Ticks();
  Disarm(site);
  site.skips = Skips();
  site.due = site.rested = FreeClock() + RestAfter(ended - began);
}

void Hit(Site& site, const mcontext_t& machine) {
  ++EntryOf(site).hits;
  if (g_request.longest == 0) {
    Sample(site, machine);
  } else if (g_holding >= MostAtOnce() || (g_holding == 0 && FreeClock() < site.rested)) {
    ArmAfter(site, std::max(kShortestRest, site.rested - FreeClock()));
  } else if (site.skips != 0) {
    --site.skips;
    StepOver(site);
  } else {
    Hold(site);
  }
}

void RestoreAll() {
  for (Site& site : g_sites) {
    if (ReadCode(site.address) != site.original) Disarm(site);
    if (site.next != 0 && ReadCode(site.next) != site.next_original) {
      WriteCode(site.next, site.next_original);
    }
  }
  g_sites = {};
  ++g_trial;
}

}  // namespace

bool IsWorkerName(const char* name) {
  const std::string_view text(name);
  return text.starts_with("iree-worker") || text.starts_with("worker[");  // as it was at first
}

void Use(Table& table) {
  g_table = &table;
  // A forked child has no planter, and none of the threads that were being held.
  pthread_atfork([] { g_lock.lock(); }, [] { g_lock.unlock(); },
                 [] {
                   g_has_planter = false;
                   g_holding = 0;
                   g_lock.unlock();
                 });
}

void Plant(const Image& image) {
  std::unique_lock guard(g_lock);
  RestoreAll();
  g_request = g_table->request;
  g_image = image;
  g_random = g_request.seed;
  g_held_earlier = g_held;
  g_sites = std::span(g_storage).first(std::min<size_t>(g_request.sites, kMaxSites));
  for (Site& site : g_sites) {
    const SiteEntry& entry = EntryOf(site);
    site.address = image.bias + entry.address;
    site.next = entry.length == 0 ? 0 : site.address + entry.length;
    site.original = ReadCode(site.address);
    site.next_original = site.next == 0 ? Opcode{} : ReadCode(site.next);
    site.skips = Skips();
    site.rested = 0;
  }
  std::ranges::for_each(g_sites, Arm);
  g_table->outcome.seen |= kPlanted;
  const bool needs_planter = !std::exchange(g_has_planter, true);
  guard.unlock();
  if (needs_planter) StartPlanter();
}

void Unplant() {
  const std::lock_guard guard(g_lock);
  RestoreAll();
}

bool OnTrap(mcontext_t& machine) {
  const uintptr_t address = TrappedAt(machine);
  const std::lock_guard guard(g_lock);
  if (!g_image.Contains(address)) return false;
  Site* const found = Find(address);
  if (found != g_sites.data() && found[-1].next == address) {
    Site& before = found[-1];
    WriteCode(address, before.next_original);
    if (before.stepping) Arm(before);
  }
  if (found != std::to_address(g_sites.end()) && found->address == address) {
    const bool armed = found->armed;
    Disarm(*found);
    if (armed) Hit(*found, machine);
  } else if (ReadCode(address) == kTrap) {
    return false;
  }
  // Where no trap is left, another thread has taken it out since this one ran into it.
  ResumeAt(machine, address);
  return true;
}

}  // namespace ireeharness::holds
