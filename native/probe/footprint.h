// The bytes that each workgroup of a dispatch read and wrote. Nothing orders a dispatch's
// workgroups, so two of them race exactly when one writes a byte that the other touches. That does
// not depend on how they happened to be scheduled.
//
// One case is let through: a scalar at the start of a binding, which no workgroup reads and into
// which they all write the same bits. IREE does that with an average's divisor.
//
// Threading: Add may be called by many workers at once. The rest only reads, and is for after the
// last Add. Not for signal handlers.

#ifndef IREEHARNESS_PROBE_FOOTPRINT_H_
#define IREEHARNESS_PROBE_FOOTPRINT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "probe/abi.h"
#include "probe/record.h"
#include "probe/sanitizers.h"

namespace ireeharness::probe {

// `count` runs of `size` bytes, `stride` apart: a tile of a matrix is one of these.
struct Touch {
  uintptr_t begin;
  uint64_t size;
  uint64_t stride = 0;
  uint32_t count = 1;
  uint16_t binding = 0;
  bool writes = false;
  uint64_t workgroup = 0;

  uintptr_t end() const { return begin + (count - 1) * stride + size; }
};

// Appends a single run, as one more row of the last touch if it can be.
void Append(std::vector<Touch>& touches, const Touch& run);

class Footprint {
 public:
  Footprint(uint32_t kernel, const DispatchState& state);

  // Call it as soon as the workgroup has ended, since it reads the scalars that it wrote.
  void Add(std::span<const Touch> touches);

  // The first race between its own workgroups, if there is one.
  std::optional<Fault> Race() const;

  // The first conflict between two dispatches.
  std::optional<Fault> ConflictWith(const Footprint& other) const;

 private:
  struct Binding {
    uintptr_t begin;
    uint64_t length;
  };
  struct Written {
    uintptr_t begin, end;
    const Touch* touch;
  };
  struct Overlap {
    const Touch *write, *other;
    uintptr_t begin, end;
  };

  static std::vector<Written> WrittenBy(const std::vector<Touch>& touches);
  static std::optional<Overlap> FindOverlap(const std::vector<Written>& written,
                                            const std::vector<Touch>& touches, bool own);
  std::vector<Touch> WithEqualScalarsMerged() const;
  bool MayConflictWith(const Footprint& other) const;
  Party PartyOf(const Touch& touch, uintptr_t address) const;

  uint32_t kernel_;
  GridPoint grid_;
  std::vector<Binding> bindings_;
  SpinLock lock_;
  std::vector<Touch> touches_;
  std::vector<std::pair<size_t, uint64_t>> scalars_;  // an index of touches_, and the bits left
  std::vector<bool> written_;                         // by binding
};

}  // namespace ireeharness::probe

#endif  // IREEHARNESS_PROBE_FOOTPRINT_H_
