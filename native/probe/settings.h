// What the harness asked of the probe, read once from the environment. Safe on any thread.

#ifndef IREEHARNESS_PROBE_SETTINGS_H_
#define IREEHARNESS_PROBE_SETTINGS_H_

#include <cstdlib>
#include <cstring>
#include <optional>

#include "probe/abi.h"

namespace ireeharness::probe {

struct Settings {
  // Without it the probe does nothing.
  const char* record = std::getenv("IREEHARNESS_PROBE_RECORD");
  // The barriers of the compiled program; see schedule.h.
  const char* schedule = std::getenv("IREEHARNESS_PROBE_SCHEDULE");
  bool contract = Checks("contract");
  bool bounds = Checks("bounds");  // the other two need it, and the contract
  bool races = Checks("races");
  bool neighbours = Checks("neighbours");
  bool leaks = Checks("leaks");
  // The sanitizer that instrumented libraries are to declare to the runtime, if not their own.
  std::optional<Sanitizer> declared = Declared();

 private:
  static bool Checks(const char* name) {
    const char* checks = std::getenv("IREEHARNESS_PROBE_CHECKS");
    return checks != nullptr && std::strstr(checks, name) != nullptr;
  }

  static std::optional<Sanitizer> Declared() {
    const char* name = std::getenv("IREEHARNESS_PROBE_DECLARE");
    if (name == nullptr) return std::nullopt;
    if (std::strcmp(name, "tsan") == 0) return Sanitizer::kThread;
    return std::strcmp(name, "asan") == 0 ? Sanitizer::kAddress : Sanitizer::kNone;
  }
};

inline const Settings& settings() {
  static const Settings instance;
  return instance;
}

}  // namespace ireeharness::probe

#endif  // IREEHARNESS_PROBE_SETTINGS_H_
