// The barriers of the compiled program, and whether the dispatches that start agree with them.
//
// A program is a set of regions: command buffers, or chains of them. A region is a row of stages
// with a barrier between each two, and a stage is some dispatches that may run together. Regions
// may start at any time, any number of times and side by side, and one kernel may serve many
// dispatches. So a dispatch that starts can have several readings. All are followed, and only a
// start that fits none is a breach: a correct run always has its true reading among them.
//
// Threading: none. The contract calls this under its lock.

#ifndef IREEHARNESS_PROBE_SCHEDULE_H_
#define IREEHARNESS_PROBE_SCHEDULE_H_

#include <bitset>
#include <cstdint>
#include <istream>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "probe/record.h"

namespace ireeharness::probe {

class Schedule {
 public:
  // One run of one stage. Dispatches with equal values have no barrier between them; 0 is unknown.
  using Group = uint64_t;

  struct Breach {
    FaultKind kind;
    int32_t symbol;
    int32_t other = -1;  // for kOutOfOrder: what should have finished first
  };

  struct Outcome {
    std::optional<Breach> breach;
    Group group = 0;
  };

  // Reads what ireeharness/compiler/ir/barriers.py writes, a line at a time:
  //   kernel NAME            gives the next symbol, from 0
  //   region awaited|free    awaited: its call waits for it, and before it starts it again
  //   stage SYMBOL[?] ...    with a ?, the dispatch may have no workgroups, and so never show
  explicit Schedule(std::istream& text);

  // False once the schedule cannot be followed.
  bool usable() const { return usable_; }
  void GiveUp() { usable_ = false; }
  size_t symbols() const { return symbols_.size(); }
  int32_t SymbolOf(const std::string& name) const;  // -1 if it is unknown

  // `serial` tells this dispatch from every other. After a breach, nothing is checked until Reset.
  Outcome Start(int32_t symbol, uint64_t serial, bool outside_call);
  void Finish(uint64_t serial);
  std::optional<Breach> EndCall();
  void Abandon() { readings_.clear(); }
  void Reset();
  bool lost() const { return readings_.empty(); }

 private:
  // An optimizer's update has a dispatch for each parameter in one stage: 150 in GPT-2.
  static constexpr size_t kMaxStage = 1024;
  // Programs have one to three readings at a time. Dispatches that may be empty, in a loop that
  // nothing waits for, add more without end.
  static constexpr size_t kMaxReadings = 64, kMaxCursors = 64;

  struct Member {
    int32_t symbol;
    bool optional;
  };
  using Stage = std::vector<Member>;

  struct Region {
    bool awaited;
    std::vector<Stage> stages{};
  };

  struct Running {
    uint64_t serial;
    int32_t symbol;
    bool operator==(const Running&) const = default;
  };

  // How far one run of a region has come.
  struct Cursor {
    uint32_t region = 0, stage = 0;
    Group group = 0;
    std::bitset<kMaxStage> started{};
    std::vector<Running> running{};
  };
  using Reading = std::vector<Cursor>;

  static bool Same(const Reading& a, const Reading& b);
  std::vector<Cursor> Advance(Cursor cursor, const Running& dispatch) const;
  int32_t Awaiting(const Cursor& cursor) const;
  int32_t Owed(const Cursor& cursor) const;
  bool Spent(const Cursor& cursor) const;
  Breach Explain(int32_t symbol, bool outside_call) const;
  void Keep(std::vector<Reading> readings);

  bool usable_ = true;
  std::map<std::string, int32_t> symbols_;
  std::vector<Region> regions_;
  std::vector<std::vector<uint32_t>> opens_;  // by symbol: the regions that it can be first in
  std::vector<Reading> readings_;
};

}  // namespace ireeharness::probe

#endif  // IREEHARNESS_PROBE_SCHEDULE_H_
