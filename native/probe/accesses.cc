#include "probe/accesses.h"

#include <pthread.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "probe/recorder.h"
#include "probe/settings.h"

__thread ireeharness::probe::Watch* ireeharness_probe_watch_1 = nullptr;

void ireeharness_probe_search(uintptr_t address, uint64_t size, bool writes, uintptr_t site) {
  if (auto* watch = ireeharness_probe_watch_1) watch->Search(address, size, writes, site);
}

namespace ireeharness::probe {
namespace {

bool Poisoned(uintptr_t address) {
  return sanitizer().poisoned != nullptr &&
         sanitizer().poisoned(reinterpret_cast<void*>(address)) != 0;
}

// Poisoned memory inside a heap block has been freed; outside one it is a red zone.
bool Freed(uintptr_t address) {
  void* block = nullptr;
  size_t size = 0;
  const char* kind =
      sanitizer().locate(reinterpret_cast<void*>(address), nullptr, 0, &block, &size);
  return std::strcmp(kind, "heap") == 0 && address - AddressOf(block) < size;
}

}  // namespace

int NearestBinding(const DispatchState& state, uintptr_t address) {
  int nearest = -1;
  uint64_t least = std::numeric_limits<uint64_t>::max();
  for (int index = 0; index < state.binding_count; ++index) {
    const uintptr_t begin = AddressOf(state.bindings[index]), end = begin + state.lengths[index];
    const uint64_t distance = address < begin ? begin - address
                              : address < end ? 0
                                              : address - end + 1;
    if (distance < least) {
      least = distance;
      nearest = index;
    }
  }
  return nearest;
}

Watch& Watch::Get() {
  static const pthread_key_t key = [] {
    pthread_key_t created{};
    pthread_key_create(&created, [](void* watch) {
      const Unwatched unwatched;
      delete static_cast<Watch*>(watch);
    });
    return created;
  }();
  auto* watch = static_cast<Watch*>(pthread_getspecific(key));
  if (watch == nullptr) pthread_setspecific(key, watch = new Watch);
  return *watch;
}

void Watch::Begin(const Workgroup& workgroup, bool marking, bool continuing) {
  const DispatchState& state = *workgroup.dispatch;
  const Image& image = *TargetOf(workgroup).image;
  const size_t bindings = std::min<size_t>(state.binding_count, kMaxBindings);
  ranges_[kStack] = {};
  std::fill(ranges_ + std::min(kFirstBinding + bindings, areas_), ranges_ + areas_, Range{});
  ranges_[kScratch] = Unmarked(AddressOf(workgroup.state->scratch), workgroup.state->scratch_size);
  ranges_[kImage] = Unmarked(image.begin, image.end - image.begin);
  ranges_[kEnvironment] = Unmarked(AddressOf(workgroup.environment), sizeof(Environment));
  ranges_[kDispatchState] = Unmarked(AddressOf(&state), sizeof state);
  ranges_[kWorkgroupState] = Unmarked(AddressOf(workgroup.state), sizeof(WorkgroupState));
  ranges_[kConstants] =
      Unmarked(AddressOf(state.constants), state.constant_count * sizeof(uint32_t));
  ranges_[kBindingTable] = Unmarked(AddressOf(state.bindings), bindings * sizeof(void*));
  ranges_[kLengthTable] = Unmarked(AddressOf(state.lengths), bindings * sizeof(size_t));
  for (size_t index = 0; index < bindings; ++index) {
    const uintptr_t begin = AddressOf(state.bindings[index]);
    const uint64_t size = state.lengths[index];
    // ASan poisons all of a freed block, and the byte after a live one. Stray judges such bindings.
    Range& range = ranges_[kFirstBinding + index];
    if (size == 0 || begin == 0 || Poisoned(begin) || Poisoned(begin + size - 1)) {
      range = {};
    } else if (!marking) {
      range = Unmarked(begin, size);
    } else if (!continuing || range.whole.begin != begin) {
      range = {.quiet = {begin, 0}, .whole = {begin, size}, .first_bit = marks_.first_bit(index)};
    }
  }
  areas_ = kFirstBinding + bindings;
  site_bias_ = AddressOf(image.sites.data()) - image.begin;
  workgroup_ = &workgroup;
  surprised_ = strayed_ = false;
  ireeharness_probe_watch_1 = this;
}

int Watch::Run(const Workgroup& workgroup, Dispatch* dispatch) {
  bool marking = settings().races;
  if (marking) {
    const Unwatched unwatched;
    marking = marks_.Prepare(*workgroup.dispatch);
    if (!marking) Note(kOutOfRoom);
  }
  stack_top_ = AddressOf(__builtin_frame_address(0));
  // Quiet stretches last from one workgroup of a dispatch to the next. Each of their bytes is on
  // record as read by a workgroup that did not write it, so any write to it shows as a race. TSan
  // orders the workgroups against other threads one by one, and is told everything.
  const bool on_record = marking && dispatch != nullptr && dispatch->footprint != nullptr &&
                         settings().declared != Sanitizer::kThread;
  const uint64_t serial = on_record ? dispatch->serial : 0;
  Begin(workgroup, marking, serial != 0 && serial == marked_dispatch_);
  marked_dispatch_ = serial;
  const int result =
      TargetOf(workgroup).kernel(workgroup.environment, workgroup.dispatch, workgroup.state);
  ireeharness_probe_watch_1 = nullptr;
  CheckStillAllocated();
  if (marking) PassOnMarks(dispatch);
  if (surprised_) Note(kAccesses);
  if (surprised_ && dispatch != nullptr) dispatch->surprised = true;
  return result;
}

std::optional<Access> Watch::Rehearse(const Workgroup& workgroup) {
  std::jmp_buf rehearsal;
  rehearsal_ = &rehearsal;
  stack_top_ = AddressOf(__builtin_frame_address(0));
  Begin(workgroup, false);
  marked_dispatch_ = 0;
  if (_setjmp(rehearsal) == 0) {
    TargetOf(workgroup).kernel(workgroup.environment, workgroup.dispatch, workgroup.state);
  }
  ireeharness_probe_watch_1 = nullptr;
  rehearsal_ = nullptr;
  return strayed_ ? std::optional(stray_) : std::nullopt;
}

__attribute__((noinline)) void Watch::Search(uintptr_t address, uint64_t size, bool writes,
                                             uintptr_t site) {
  const auto expected = static_cast<Area>(Site(site).load(std::memory_order_relaxed));
  const Area area = Place({address, size, writes, site}, expected);
  if (area == kUnseen || area == expected || expected == kVaries || rehearsal_ != nullptr) return;
  // Two workers may meet a new site at once, in different areas.
  uint8_t seen = kUnseen;
  if (!Site(site).compare_exchange_strong(seen, area, std::memory_order_relaxed) && seen != area) {
    Site(site).store(kVaries, std::memory_order_relaxed);
  }
  surprised_ = true;
}

// Finds the area that holds the access, and marks it there. kUnseen if there is none.
Area Watch::Place(const Access& access, Area expected) {
  if (access.size == 0) return kUnseen;
  // The kernel's frames lie between ours and Run's.
  const uintptr_t here = AddressOf(__builtin_frame_address(0));
  ranges_[kStack] = Unmarked(here, stack_top_ - here);
  size_t area = expected;
  if (!ranges_[area].whole.Holds(access)) {
    for (area = areas_ - 1; area >= kStack && !ranges_[area].whole.Holds(access);) --area;
  }
  if (area < kStack) {
    Stray(access, expected);
    return kUnseen;
  }
  if (const Range& range = ranges_[area]; range.first_bit != 0) {
    const uint64_t bit = range.first_bit + (access.address - range.whole.begin);
    marks_.Set(bit + (access.writes ? marks_.write_offset() : 0), access.size);
  }
  return static_cast<Area>(area);
}

void Watch::Stray(const Access& access, Area expected) {
  // The environment's tables have no stated length. IREE allows 64 constants; imports are as few.
  constexpr uint64_t kTableSize = 64 * sizeof(void*);
  const Environment& environment = *workgroup_->environment;
  for (const uintptr_t table : {AddressOf(environment.constants), AddressOf(environment.imports),
                                AddressOf(environment.import_contexts)}) {
    const bool own_site = expected < kFirstBinding && !access.writes;
    if (own_site && table != 0 && Stretch{table, kTableSize}.Holds(access)) return;
  }
  if (rehearsal_ != nullptr) {
    stray_ = access;
    strayed_ = true;
    _longjmp(*rehearsal_, 1);
  }
  if (strayed_) return;  // a workgroup's first tells all
  const DispatchState& state = *workgroup_->dispatch;
  int binding = NearestBinding(state, access.address);
  FaultKind kind = FaultKind::kOutOfBounds;
  if (binding >= 0 &&
      Stretch{AddressOf(state.bindings[binding]), state.lengths[binding]}.Holds(access) &&
      state.bindings[binding] != nullptr) {
    // The binding itself is bad: it has been freed, or reaches past its block.
    const uintptr_t last = access.address + access.size - 1;
    if (!Poisoned(access.address) && !Poisoned(last)) return;
    if (Freed(Poisoned(last) ? last : access.address)) kind = FaultKind::kUseAfterFree;
  } else if (expected >= kFirstBinding && expected < areas_) {
    binding = expected - kFirstBinding;
  }
  strayed_ = true;
  Report(kind, access, binding);
}

void Watch::CheckStillAllocated() {
  for (size_t area = kFirstBinding; area < areas_; ++area) {
    const Stretch& range = ranges_[area].whole;
    if (range.size != 0 && Poisoned(range.begin) && Freed(range.begin)) {
      Report(FaultKind::kUseAfterFree, {range.begin, 0, false, 0},
             static_cast<int>(area - kFirstBinding));
    }
  }
}

void Watch::PassOnMarks(Dispatch* dispatch) {
  const DispatchState& state = *workgroup_->dispatch;
  std::span<const Touch> touches;
  {
    const Unwatched unwatched;
    touches = marks_.Collect(state, IndexOf(workgroup_->state->id(), state.grid()));
    if (dispatch != nullptr && dispatch->footprint != nullptr) dispatch->footprint->Add(touches);
  }
  for (const Touch& touch : touches) {
    if (touch.writes) Disquiet(touch);
  }
  // A runtime that was built with TSan has it order the kernel against all its other threads.
  if (settings().declared != Sanitizer::kThread || sanitizer().read == nullptr) return;
  // TSan takes this for a return address, and looks up the byte before it.
  const auto* kernel = reinterpret_cast<const char*>(TargetOf(*workgroup_).kernel) + 1;
  for (const Touch& touch : touches) {
    for (uint64_t row = 0; row < touch.count; ++row) {
      const auto* begin = reinterpret_cast<void*>(touch.begin + row * touch.stride);
      (touch.writes ? sanitizer().write : sanitizer().read)(begin, touch.size, kernel);
    }
  }
}

// Two bindings may be the same memory.
void Watch::Disquiet(const Touch& written) {
  for (Range& range : std::span(ranges_ + kFirstBinding, ranges_ + areas_)) {
    if (written.begin < range.quiet.begin + range.quiet.size && range.quiet.begin < written.end()) {
      range.quiet.size = 0;
    }
  }
}

void Watch::Report(FaultKind kind, const Access& access, int binding) const {
  Party party{.kernel = workgroup_->kernel,
              .workgroup = workgroup_->state->id(),
              .binding = binding,
              .writes = access.writes};
  if (binding >= 0) {
    const DispatchState& state = *workgroup_->dispatch;
    party.offset = static_cast<int64_t>(access.address - AddressOf(state.bindings[binding]));
    party.length = state.lengths[binding];
  }
  probe::Report({.kind = kind, .first = party, .size = access.size});
}

}  // namespace ireeharness::probe
