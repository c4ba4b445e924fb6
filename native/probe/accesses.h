// Checks every load and store of an instrumented kernel, which calls ireeharness_load4 and the like
// before each. An access must lie within one binding, or within what else a kernel may touch.
//
// Each place in the code (a site) nearly always accesses the same binding, so Image::sites
// remembers which, and one comparison does for the common case.
//
// Threading: each worker has its own Watch. Workers share Image::sites, through relaxed atomics: a
// stale entry costs only a search. Not for signal handlers.

#ifndef IREEHARNESS_PROBE_ACCESSES_H_
#define IREEHARNESS_PROBE_ACCESSES_H_

#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <cstdint>
#include <optional>

#include "probe/contract.h"
#include "probe/layer.h"
#include "probe/marks.h"

namespace ireeharness::probe {
class Watch;
}  // namespace ireeharness::probe

// These two are all that linked.cc takes from the probe. Stored modules hold a copy of it, and so
// of Watch::Check. A change to what that reads takes a new number here, and the old variable stays,
// always null: every access of such a module then goes to the function.

// The calling thread's, while it runs a kernel.
IREEHARNESS_PROBE_API __thread ireeharness::probe::Watch* ireeharness_probe_watch_1;
// Its Search, if there is one.
IREEHARNESS_PROBE_API void ireeharness_probe_search(uintptr_t address, uint64_t size, bool writes,
                                                    uintptr_t site);

namespace ireeharness::probe {

// What a site accesses. Bindings come after the rest.
enum Area : uint8_t {
  kUnseen = 0,
  kVaries,
  kStack,
  kScratch,
  kImage,
  kEnvironment,
  kDispatchState,
  kWorkgroupState,
  kConstants,
  kBindingTable,
  kLengthTable,
  kFirstBinding,
};

inline constexpr size_t kAreas = 256;
inline constexpr size_t kMaxBindings = kAreas - kFirstBinding;  // IREE allows 64

struct Access {
  uintptr_t address;
  uint64_t size;
  bool writes;
  uintptr_t site;  // the address that the callback returns to
};

// Watches the kernels that one thread runs, a workgroup at a time.
class Watch {
 public:
  // The calling thread's.
  static Watch& Get();

  // Runs the workgroup's kernel, and reports what it does wrong. `dispatch` may be null.
  int Run(const Workgroup& workgroup, Dispatch* dispatch);

  // Runs it without reporting or learning anything, and stops it before its first stray access.
  std::optional<Access> Rehearse(const Workgroup& workgroup);

  // Each step jumps to the next, so that the first needs no stack frame.
  template <bool kWrites>
  __attribute__((always_inline)) void Check(uintptr_t address, uint64_t size, uintptr_t site) {
    Range& range = ranges_[Site(site).load(std::memory_order_relaxed)];
    if (!kWrites && range.quiet.Holds(address, size)) [[likely]] {
      return;
    }
    Mark<kWrites>(address, size, site, range);
  }

  // For an access that is long, or is not where its site's last one was.
  void Search(uintptr_t address, uint64_t size, bool writes, uintptr_t site);

 private:
  // The widest vector: AVX-512's.
  static constexpr uint64_t kShort = 64;

  struct Stretch {
    uintptr_t begin = 0;
    uint64_t size = 0;

    bool Holds(uintptr_t address, uint64_t bytes) const {
      const uint64_t offset = address - begin;
      return offset < size && bytes <= size - offset;
    }
    bool Holds(const Access& access) const { return Holds(access.address, access.size); }
  };

  struct alignas(64) Range {
    // Where a read needs no mark: everywhere if none does, and otherwise in some bytes that have
    // been marked as read. A matmul reads each of its operands' bytes many times over.
    Stretch quiet{};
    Stretch whole{};
    uint64_t first_bit = 0;  // in marks_; 0 if its accesses are not marked
  };

  static Range Unmarked(uintptr_t begin, uint64_t size) { return {{begin, size}, {begin, size}}; }

  template <bool kWrites>
  __attribute__((noinline)) void Mark(uintptr_t address, uint64_t size, uintptr_t site,
                                      Range& range) {
    if (!range.whole.Holds(address, size) || size - 1 >= kShort) [[unlikely]] {
      return ireeharness_probe_search(address, size, kWrites, site);
    }
    if (range.first_bit == 0) return;
    const uint64_t offset = address - range.whole.begin;
    const uint64_t bit = range.first_bit + offset + (kWrites ? marks_.write_offset() : 0);
    if (marks_.SetShort(bit, size) && !kWrites) Quieten(range, offset);
  }

  // The word of marks for the byte at `offset` is full. The run of full words around it becomes
  // the quiet stretch, together with the old one if they meet.
  __attribute__((noinline)) void Quieten(Range& range, uint64_t offset) const {
    constexpr uint64_t kWord = Marks::kWord, kFurthest = 16 * kWord;
    const uint64_t old_begin = range.quiet.begin - range.whole.begin;
    const uint64_t old_end = old_begin + range.quiet.size, word = offset - offset % kWord;
    uint64_t begin = word, end = word + kWord;
    // The words before and after a binding are never full.
    while (begin != old_end && word - begin < kFurthest &&
           marks_.IsFull(range.first_bit + begin - 1)) {
      begin -= kWord;
    }
    while (end != old_begin && end - word < kFurthest && marks_.IsFull(range.first_bit + end)) {
      end += kWord;
    }
    if (begin <= old_end && old_begin <= end) {
      begin = std::min(begin, old_begin);
      end = std::max(end, old_end);
    }
    range.quiet = {range.whole.begin + begin, end - begin};
  }

  std::atomic<uint8_t>& Site(uintptr_t site) const {
    return *reinterpret_cast<std::atomic<uint8_t>*>(site + site_bias_);
  }

  void Begin(const Workgroup& workgroup, bool marking, bool continuing = false);
  Area Place(const Access& access, Area expected);
  void Stray(const Access& access, Area expected);
  void CheckStillAllocated();
  void PassOnMarks(Dispatch* dispatch);
  void Disquiet(const Touch& written);
  void Report(FaultKind kind, const Access& access, int binding) const;

  Range ranges_[kAreas];
  uintptr_t site_bias_ = 0;
  Marks marks_;
  size_t areas_ = kFirstBinding;
  uint64_t marked_dispatch_ = 0;  // the serial of the last workgroup's, if it had marks
  uintptr_t stack_top_ = 0;
  const Workgroup* workgroup_ = nullptr;
  bool surprised_ = false, strayed_ = false;
  std::jmp_buf* rehearsal_ = nullptr;
  Access stray_{};
};

// The binding that `address` lies in or nearest to, or -1 if there are none.
int NearestBinding(const DispatchState& state, uintptr_t address);

}  // namespace ireeharness::probe

#endif  // IREEHARNESS_PROBE_ACCESSES_H_
