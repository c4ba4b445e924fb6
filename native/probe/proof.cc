// Proves from inside that a sanitizer is at work in this process, by creating the empty file
// `asan.PID` or `tsan.PID` in the folder IREEHARNESS_PROBE_PROOF.
//
// A program that executes another keeps its pid, and the second may have lost the sanitizer, as a
// framework build of Python on macOS can. If the second still loads the probe, it takes the file
// away.

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "probe/sanitizers.h"

namespace ireeharness::probe {
namespace {

// Its runtime can be loaded without standing in for malloc, and then guards nothing.
bool AsanGuardsTheHeap() {
  if (sanitizer().poisoned == nullptr) return false;
  constexpr size_t kSize = 8;
  auto* const block = static_cast<char*>(std::calloc(kSize, 1));
  const bool guarded = block != nullptr && sanitizer().poisoned(block) == 0 &&
                       sanitizer().poisoned(block + kSize) != 0;
  std::free(block);
  return guarded;
}

void Attest(const std::string& folder, const char* name, bool works) {
  const std::string file = folder + "/" + name + "." + std::to_string(getpid());
  if (!works) {
    unlink(file.c_str());
  } else if (const int made = open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600); made >= 0) {
    close(made);
  }
}

__attribute__((constructor)) void Prove() {
  const char* folder = std::getenv("IREEHARNESS_PROBE_PROOF");
  if (folder == nullptr) return;
  Attest(folder, "asan", AsanGuardsTheHeap());
  Attest(folder, "tsan", sanitizer().read != nullptr);
}

}  // namespace
}  // namespace ireeharness::probe
