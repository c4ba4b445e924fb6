#include "probe/footprint.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <map>
#include <mutex>
#include <tuple>

namespace ireeharness::probe {

void Append(std::vector<Touch>& touches, const Touch& run) {
  if (!touches.empty()) {
    Touch& last = touches.back();
    const uint64_t stride = last.count == 1 ? run.begin - last.begin : last.stride;
    if (last.size == run.size && last.binding == run.binding && last.writes == run.writes &&
        run.begin >= last.end() && run.begin == last.begin + last.count * stride &&
        last.count < std::numeric_limits<uint32_t>::max()) {
      last.stride = stride;
      ++last.count;
      return;
    }
  }
  touches.push_back(run);
}

Footprint::Footprint(uint32_t kernel, const DispatchState& state)
    : kernel_(kernel), grid_(state.grid()), written_(state.binding_count) {
  for (size_t index = 0; index < state.binding_count; ++index) {
    bindings_.push_back({reinterpret_cast<uintptr_t>(state.bindings[index]), state.lengths[index]});
  }
}

void Footprint::Add(std::span<const Touch> touches) {
  const std::lock_guard guard(lock_);
  for (const Touch& touch : touches) {
    touches_.push_back(touch);
    if (!touch.writes) continue;
    written_[touch.binding] = true;
    uint64_t bits = 0;
    if (touch.begin == bindings_[touch.binding].begin && touch.end() - touch.begin <= sizeof bits &&
        touch.count == 1) {
      std::memcpy(&bits, reinterpret_cast<const void*>(touch.begin), touch.size);
      scalars_.emplace_back(touches_.size() - 1, bits);
    }
  }
}

// Equal writes of a scalar become those of one imaginary workgroup, which races with any other.
std::vector<Touch> Footprint::WithEqualScalarsMerged() const {
  std::vector<Touch> touches = touches_;
  std::map<std::tuple<uintptr_t, uint64_t, uint64_t>, size_t> firsts;
  for (const auto& [index, bits] : scalars_) {
    Touch& touch = touches[index];
    const size_t first = firsts.try_emplace({touch.begin, touch.size, bits}, index).first->second;
    if (first != index) touch.workgroup = touches[first].workgroup = ~uint64_t{first};
  }
  return touches;
}

// Every written run, in the order of addresses.
std::vector<Footprint::Written> Footprint::WrittenBy(const std::vector<Touch>& touches) {
  std::vector<Written> written;
  for (const Touch& touch : touches) {
    for (uint64_t row = 0; touch.writes && row < touch.count; ++row) {
      const uintptr_t begin = touch.begin + row * touch.stride;
      written.push_back({begin, begin + touch.size, &touch});
    }
  }
  std::ranges::sort(written, {},
                    [](const Written& run) { return std::tuple(run.begin, run.touch->workgroup); });
  return written;
}

// With `own`, both belong to one dispatch, and a workgroup does not conflict with itself.
std::optional<Footprint::Overlap> Footprint::FindOverlap(const std::vector<Written>& written,
                                                         const std::vector<Touch>& touches,
                                                         bool own) {
  if (written.empty()) return std::nullopt;
  // How far the runs up to each one reach, which rises even where runs overlap.
  std::vector<uintptr_t> reach;
  const Written* furthest = &written.front();
  for (const Written& run : written) {
    if (own && run.begin < furthest->end && run.touch->workgroup != furthest->touch->workgroup) {
      return Overlap{furthest->touch, run.touch, run.begin, std::min(run.end, furthest->end)};
    }
    if (run.end > furthest->end) furthest = &run;
    reach.push_back(furthest->end);
  }
  for (const Touch& touch : touches) {
    const bool apart = touch.end() <= written.front().begin || touch.begin >= reach.back();
    for (uint64_t row = 0; !apart && !(own && touch.writes) && row < touch.count; ++row) {
      const uintptr_t begin = touch.begin + row * touch.stride, end = begin + touch.size;
      auto run = written.begin() + (std::ranges::upper_bound(reach, begin) - reach.begin());
      for (; run != written.end() && run->begin < end; ++run) {
        if (run->end <= begin || (own && run->touch->workgroup == touch.workgroup)) continue;
        return Overlap{run->touch, &touch, std::max(begin, run->begin), std::min(end, run->end)};
      }
    }
  }
  return std::nullopt;
}

std::optional<Fault> Footprint::Race() const {
  if (grid_ == GridPoint{1, 1, 1}) return std::nullopt;
  std::optional<Overlap> overlap = FindOverlap(WrittenBy(touches_), touches_, true);
  if (!overlap) return std::nullopt;
  const std::vector<Touch> merged = WithEqualScalarsMerged();
  const std::optional<Overlap> harmful = FindOverlap(WrittenBy(merged), merged, true);
  if (!harmful) return std::nullopt;
  // The first overlap may be a harmless one. The report needs the real workgroups of the other.
  const Touch& write = touches_[harmful->write - merged.data()];
  const Touch& other = touches_[harmful->other - merged.data()];
  if (write.workgroup != other.workgroup) {
    overlap =
        Overlap{.write = &write, .other = &other, .begin = harmful->begin, .end = harmful->end};
  }
  return Fault{.kind = FaultKind::kWorkgroupRace,
               .first = PartyOf(*overlap->write, overlap->begin),
               .second = PartyOf(*overlap->other, overlap->begin),
               .size = overlap->end - overlap->begin};
}

// Whether a binding that this wrote overlaps any of the other's.
bool Footprint::MayConflictWith(const Footprint& other) const {
  for (size_t index = 0; index < bindings_.size(); ++index) {
    const Binding& ours = bindings_[index];
    const auto overlaps = [&](const Binding& theirs) {
      return ours.begin < theirs.begin + theirs.length && theirs.begin < ours.begin + ours.length;
    };
    if (written_[index] && std::ranges::any_of(other.bindings_, overlaps)) return true;
  }
  return false;
}

std::optional<Fault> Footprint::ConflictWith(const Footprint& other) const {
  for (const auto& [writer, rival] : {std::pair(this, &other), std::pair(&other, this)}) {
    if (!writer->MayConflictWith(*rival)) continue;
    if (const auto overlap = FindOverlap(WrittenBy(writer->touches_), rival->touches_, false)) {
      return Fault{.kind = FaultKind::kDispatchRace,
                   .first = writer->PartyOf(*overlap->write, overlap->begin),
                   .second = rival->PartyOf(*overlap->other, overlap->begin),
                   .size = overlap->end - overlap->begin};
    }
  }
  return std::nullopt;
}

Party Footprint::PartyOf(const Touch& touch, uintptr_t address) const {
  const Binding& binding = bindings_[touch.binding];
  return {.kernel = kernel_,
          .workgroup = PointOf(touch.workgroup, grid_),
          .binding = touch.binding,
          .writes = touch.writes,
          .offset = static_cast<int64_t>(address - binding.begin),
          .length = binding.length};
}

}  // namespace ireeharness::probe
