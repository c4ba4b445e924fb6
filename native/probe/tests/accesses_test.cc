// These kernels announce their accesses without making them, so that the tests' own sanitizer
// watches only the probe.

#include <algorithm>
#include <memory>
#include <random>

#include "probe/layer.h"
#include "probe/sanitizers.h"
#include "probe/tests/runtime.h"

extern "C" void ireeharness_loadN(uintptr_t address, uint64_t size);
extern "C" void ireeharness_storeN(uintptr_t address, uint64_t size);

namespace ireeharness::probe::tests {
namespace {

uintptr_t At(const DispatchState* dispatch, size_t binding, uint64_t offset) {
  return reinterpret_cast<uintptr_t>(dispatch->bindings[binding]) + offset;
}

// Reads 32 bytes of binding 0 and writes 32 of binding 1, with constants 0 and 1 for strides.
int Strided(const Environment*, const DispatchState* dispatch, const WorkgroupState* state) {
  ireeharness_loadN(At(dispatch, 0, uint64_t{state->x} * dispatch->constants[0]), 32);
  ireeharness_storeN(At(dispatch, 1, uint64_t{state->x} * dispatch->constants[1]), 32);
  return 0;
}

// Reads binding 0 and then binding 1 at one site, as a concatenation does.
int Joining(const Environment*, const DispatchState* dispatch, const WorkgroupState* state) {
  ireeharness_loadN(At(dispatch, state->x / 4, uint64_t{state->x} % 4 * 32), 32);
  return 0;
}

// Writes one byte into binding 1: constant 0 times the workgroup's number. Constant 1 has it read.
int Scalar(const Environment*, const DispatchState* dispatch, const WorkgroupState* state) {
  if (dispatch->constants[1] != 0) ireeharness_loadN(At(dispatch, 1, 0), 1);
  ireeharness_storeN(At(dispatch, 1, 0), 1);
  *static_cast<uint8_t*>(dispatch->bindings[1]) = state->x * dispatch->constants[0];
  return 0;
}

// Two tensors of four rows, one right after the other.
struct Slab {
  std::unique_ptr<char[]> bytes = std::make_unique<char[]>(256);

  Launch Over(Kernel kernel, uint32_t workgroups, std::vector<uint32_t> strides = {}) const {
    return {kernel, workgroups, {bytes.get(), bytes.get() + 128}, {128, 128}, std::move(strides)};
  }
};

TEST(DisjointWritesAreNoRace) {
  const Library library({Strided});
  Slab().Over(library.kernel(0), 4, {0, 32}).RunAll(4);
}

TEST(OneSharedByteIsARaceEvenOnOneThread) {
  const Library library({Strided});
  Slab().Over(library.kernel(0), 2, {32, 31}).RunAll();
  const std::vector<Fault> faults = NewFaults();
  EXPECT(faults.size() == 1 && faults[0].kind == FaultKind::kWorkgroupRace);
  EXPECT(faults[0].first.binding == 1 && faults[0].first.offset == 31 && faults[0].size == 1);
}

// Constants come in fours: a workgroup, whether it writes, and the first and last offset. Reads go
// to binding 0, and writes to the same bytes as binding 1.
int Scripted(const Environment*, const DispatchState* dispatch, const WorkgroupState* state) {
  for (uint32_t at = 0; at < dispatch->constant_count; at += 4) {
    const uint32_t* step = dispatch->constants + at;
    for (uint32_t offset = step[2]; step[0] == state->x && offset <= step[3]; offset += 4) {
      if (step[1] != 0) ireeharness_storeN(At(dispatch, 1, offset), 4);
      if (step[1] == 0) ireeharness_loadN(At(dispatch, 0, offset), 4);
    }
  }
  return 0;
}

bool HasRace(const std::vector<uint32_t>& script) {
  for (size_t a = 0; a < script.size(); a += 4) {
    for (size_t b = 0; b < script.size(); b += 4) {
      const bool overlap = script[a + 2] <= script[b + 3] && script[b + 2] <= script[a + 3];
      if (overlap && script[a] != script[b] && script[a + 1] != 0) return true;
    }
  }
  return false;
}

TEST(SkippingRepeatedReadsHidesNoRaceAndMakesNone) {
  constexpr uint32_t kWorkgroups = 3, kWords = 96;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same cases every time
  const auto below = [&](uint32_t limit) { return static_cast<uint32_t>(random() % limit); };
  std::vector<uint32_t> memory(kWords);
  int races = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    std::vector<uint32_t> script;
    for (uint32_t step = 0, steps = 2 + below(4); step < steps; ++step) {
      const bool writes = step == 0;  // at any place in the order, as its workgroup is random
      const uint32_t first = 2 + below(kWords - 2), count = writes ? 1 : 1 + below(kWords);
      const uint32_t last = std::min(first + count, kWords) - 1;
      script.insert(script.end(), {below(kWorkgroups), writes, 4 * first, 4 * last});
    }
    const Library library({Scripted});
    ireeharness_probe_begin_trial(trial);
    ireeharness_probe_begin_call(0);
    const size_t size = memory.size() * sizeof(uint32_t);
    Launch(library.kernel(0), kWorkgroups, {memory.data(), memory.data()}, {size, size}, script)
        .RunAll(1 + below(2));
    ireeharness_probe_end_call(false);
    const std::vector<Fault> faults = NewFaults();
    EXPECT(faults.size() == (HasRace(script) ? 1U : 0U));
    races += static_cast<int>(faults.size());
  }
  EXPECT(races > 300 && races < 1200);
}

TEST(AScalarIsNoRaceOnlyIfAllWriteTheSameAndNoneReads) {
  const Library library({Scalar, Scalar, Scalar});
  const Slab slabs[3];
  const std::vector<std::vector<uint32_t>> constants = {{0, 0}, {1, 0}, {0, 1}};
  for (size_t index = 0; index < constants.size(); ++index) {
    char* bytes = slabs[index].bytes.get();
    Launch(library.kernel(index), 4, {bytes, bytes + 128}, {128, 1}, constants[index]).RunAll();
    EXPECT(NewFaults().size() == (index == 0 ? 0U : 1U));
  }
}

TEST(ConflictsCountOnlyBetweenDispatchesWithoutABarrier) {
  const Library library({Strided, Strided, Strided});
  const Slab slab;
  slab.Over(library.kernel(0), 4, {32, 32}).RunAll(2);
  slab.Over(library.kernel(1), 4, {32, 32}).RunAll(2);
  EXPECT(NewFaults().empty());
  slab.Over(library.kernel(2), 4, {32, 32}).RunAll(2);
  const std::vector<Fault> faults = NewFaults();
  EXPECT(faults.size() == 1 && faults[0].kind == FaultKind::kDispatchRace && faults[0].remark == 1);
}

TEST(OneBytePastTheEndIsOutOfBounds) {
  const Library library({Strided});
  Slab().Over(library.kernel(0), 2, {32, 97}).RunAll();
  const std::vector<Fault> faults = NewFaults();
  EXPECT(faults.size() == 1 && faults[0].kind == FaultKind::kOutOfBounds);
  EXPECT(faults[0].first.writes && faults[0].first.offset == 97 && faults[0].first.length == 128);
}

TEST(AnOverrunIntoAnotherBindingIsSeenInEveryTrial) {
  const Library library({Strided});
  for (int trial = 0; trial < 3; ++trial) {
    ireeharness_probe_begin_trial(trial);
    ireeharness_probe_begin_call(0);
    Slab().Over(library.kernel(0), 2, {224, 32}).RunAll(2);
    ireeharness_probe_end_call(false);
    const std::vector<Fault> faults = NewFaults();
    EXPECT(faults.size() == 1 && faults[0].kind == FaultKind::kOutOfBounds);
    EXPECT(faults[0].first.binding == 0 && faults[0].first.offset == 224);
    EXPECT(faults[0].second.binding == 1);
  }
}

TEST(AnOverrunIsSeenWhenTwoWorkersMeetItsSiteAtOnce) {
  for (int trial = 0; trial < 200; ++trial) {
    const Library library({Strided});
    ireeharness_probe_begin_trial(trial);
    ireeharness_probe_begin_call(0);
    Slab().Over(library.kernel(0), 2, {224, 32}).RunAll(2);
    ireeharness_probe_end_call(false);
    EXPECT(NewFaults().size() == 1);
  }
}

TEST(ASiteMayChooseBetweenNeighbours) {
  const Library library({Joining});
  Slab().Over(library.kernel(0), 8).RunAll(3);
}

TEST(AFreedBindingIsSeenUnderAsan) {
  if (sanitizer().poisoned == nullptr) {
    std::fputs("  skipped: this build has no ASan\n", stderr);
    return;
  }
  const Library library({Strided});
  const Launch launch = Slab().Over(library.kernel(0), 1, {0, 0});
  launch.RunAll();
  const std::vector<Fault> faults = NewFaults();
  EXPECT(faults.size() == 1 && faults[0].kind == FaultKind::kUseAfterFree);
}

}  // namespace
}  // namespace ireeharness::probe::tests
