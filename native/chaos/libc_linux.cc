// Stands in for the functions of libc through which the runtime reaches futexes and fresh memory.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>

#include "chaos/delays.h"
#include "chaos/next.h"
#include "chaos/recipe.h"

using namespace ireeharness::chaos;

// Every sanitizer's runtime has this.
extern "C" __attribute__((weak, visibility("default"))) void __sanitizer_set_report_path(
    const char*);

namespace {

// A larger block may be a reservation that is never used in full, and must not become resident.
constexpr size_t kMostPoisonedBytes = size_t{1} << 20U;

// What calloc returns must be zeros, with one exception. local-task carves results and temporaries,
// whose contents are undefined, from slabs of this very size: 64 MiB, and room to align them. They
// bypass IREE's debug allocator, whose byte this is. The pool hands out the start of a slab first.
constexpr size_t kSlabBytes = (size_t{64} << 20U) + 64 + sizeof(void*);
constexpr size_t kMostPoisonedSlabBytes = size_t{16} << 20U;
constexpr int kSlabPoison = 0xCD;

// LeakSanitizer excuses the dynamic linker's blocks by who asked for them, so under a sanitizer we
// must leave no frame of ours: these make a tail call unless they have something to poison.
int Poison() {
  return __sanitizer_set_report_path != nullptr ? 0 : static_cast<int>(g_recipe.poison);
}

void* Filled(void* block, int byte, size_t size) {
  return block == nullptr ? block : std::memset(block, byte, size);
}

}  // namespace

IREEHARNESS_CHAOS_API void* malloc(size_t size) noexcept {
  const auto next = Next<&malloc>("malloc");
  const int poison = Poison();
  if (poison == 0) return next(size);
  return Filled(next(size), poison, std::min(size, kMostPoisonedBytes));
}

IREEHARNESS_CHAOS_API void* aligned_alloc(size_t alignment, size_t size) noexcept {
  const auto next = Next<&aligned_alloc>("aligned_alloc");
  const int poison = Poison();
  if (poison == 0) return next(alignment, size);
  return Filled(next(alignment, size), poison, std::min(size, kMostPoisonedBytes));
}

IREEHARNESS_CHAOS_API void* calloc(size_t count, size_t size) noexcept {
  // The dlsym of older glibc calls calloc, and can do without.
  static thread_local volatile bool t_looking;
  if (t_looking) return nullptr;
  t_looking = true;
  const auto next = Next<&calloc>("calloc");
  t_looking = false;
  if (count * size != kSlabBytes || g_recipe.poison_slabs == 0) return next(count, size);
  return Filled(next(count, size), kSlabPoison, kMostPoisonedSlabBytes);
}

// Like libc's, this passes on six words, however many the caller gave.
IREEHARNESS_CHAOS_API long syscall(long number, ...) noexcept {
  std::array<long, 6> words{};
  va_list arguments;
  va_start(arguments, number);
  for (long& word : words) word = va_arg(arguments, long);
  va_end(arguments);
  const auto call = [&] {
    return Next<&syscall>("syscall")(number, words[0], words[1], words[2], words[3], words[4],
                                     words[5]);
  };
  if (number != SYS_futex) return call();

  const int operation = static_cast<int>(words[1]) & FUTEX_CMD_MASK;  // NOLINT(*-signed-bitwise)
  if (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) {
    BeforeWait();
  } else {
    AroundWake();
  }
  const long result = call();
  const int error = errno;
  AroundWake();
  errno = error;
  return result;
}
