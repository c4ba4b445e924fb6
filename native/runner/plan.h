// The runner's input: a whole workload, as ireeharness/engines/embedded/plan.py writes it.
//
// A plan is a sequence of words. Text is in double quotes, with a backslash before " and \.
//
//   ireeharness-plan 1
//   device "URI"
//   flag "--name=value"                       any number of iree-run-module's flags
//   module "PATH"                             one or more; the last is the main program
//   data "PATH"                               the bytes of all inputs
//   stop_below REAL                           optional
//   call "FUNCTION" | step "FUNCTION"         each followed by its inputs, of these forms:
//     tensor TYPE RANK SIZE... OFFSET LENGTH  TYPE is the HAL's; the bytes repeat to fill it
//     storage SIZE OFFSET LENGTH
//     integer INTEGER | real REAL | null
//     result CALL INDEX                       the very buffer that an earlier call returned
//     same ARGUMENT                           the very buffer of an earlier input of this call
//   end
//
// Threading: no shared state. Signals: nothing in this folder is signal-safe.
#ifndef IREEHARNESS_RUNNER_PLAN_H_
#define IREEHARNESS_RUNNER_PLAN_H_

#include <cstdint>
#include <istream>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace ireeharness::runner {

inline constexpr uint64_t kPlanVersion = 1;

class BadPlan : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A range of the plan's data file.
struct Bytes {
  uint64_t offset = 0;
  uint64_t length = 0;
};

struct Tensor {
  uint32_t element_type = 0;
  std::vector<uint64_t> shape;
  Bytes pattern;
};

struct Storage {
  uint64_t size = 0;
  Bytes pattern;
};

struct ResultOf {
  uint64_t call = 0;
  uint64_t index = 0;
};

struct SameAs {
  uint64_t argument = 0;
};

using Input = std::variant<std::monostate, Tensor, Storage, int64_t, double, ResultOf, SameAs>;

struct Call {
  std::string function;
  bool is_step = false;  // a training step, whose first result is the loss
  std::vector<Input> inputs;
};

struct Plan {
  std::string device;
  std::vector<std::string> flags;
  std::vector<std::string> modules;
  std::string data;
  std::optional<double> stop_below;
  std::vector<Call> calls;
};

// Throws BadPlan. In the result, every ResultOf and SameAs points backwards.
Plan ReadPlan(std::istream& text);

}  // namespace ireeharness::runner

#endif  // IREEHARNESS_RUNNER_PLAN_H_
