#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include <algorithm>
#include <cstring>

#include "sentinel/platform.h"
#include "sentinel/sentinel.h"
#include "sentinel/threads.h"

namespace ireeharness::sentinel {
namespace {

// Reads the start of a file, leaving the buffer's last byte as it was.
template <size_t kSize>
std::string_view ReadStart(const char* path, std::array<char, kSize>& buffer) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const ssize_t size = read(file, buffer.data(), kSize - 1);
  close(file);
  return {buffer.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

}  // namespace

const char* const kPreloadVariable = "LD_PRELOAD";

ThreadId CurrentThread() { return gettid(); }

ThreadName NameOf(ThreadId thread) {
  constexpr std::string_view kFolder = "/proc/self/task/";
  constexpr std::string_view kFile = "/comm";
  std::array<char, 64> path{};
  char* end = std::ranges::copy(kFolder, path.begin()).out;
  std::ranges::copy(kFile, std::to_chars(end, path.end(), thread).ptr);

  ThreadName name{};
  ReadStart(path.data(), name);
  std::ranges::replace(name, '\n', '\0');
  return name;
}

bool SignalThread(ThreadId thread, int signal) {
  return syscall(SYS_tgkill, getpid(), thread, signal) == 0;
}

void ForEachThread(void (*visit)(ThreadId)) {
  const int folder = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  alignas(dirent64) std::array<char, 2048> entries{};
  long size = 0;
  while ((size = syscall(SYS_getdents64, folder, entries.data(), entries.size())) > 0) {
    for (long offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[offset]);
      ThreadId thread = 0;
      std::from_chars(entry->d_name, entry->d_name + std::strlen(entry->d_name), thread);
      if (thread != 0) visit(thread);
      offset += entry->d_reclen;
    }
  }
  close(folder);
}

Registers RegistersOf(const void* signal_context) {
  const mcontext_t& machine = static_cast<const ucontext_t*>(signal_context)->uc_mcontext;
#if defined(__x86_64__)
  return {.pc = static_cast<uintptr_t>(machine.gregs[REG_RIP]),
          .sp = static_cast<uintptr_t>(machine.gregs[REG_RSP]),
          .fp = static_cast<uintptr_t>(machine.gregs[REG_RBP])};
#elif defined(__aarch64__)
  return {.pc = machine.pc, .sp = machine.sp, .fp = machine.regs[29], .link = machine.regs[30]};
#else
#error "IREE's wheels exist for x86-64 and arm64 only"
#endif
}

void WriteImages(Writer& out) {
  const int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  if (maps < 0) return;
  std::array<char, 4096> text{};
  for (ssize_t size = 0; (size = read(maps, text.data(), text.size())) > 0;) {
    out << std::string_view(text.data(), size);
  }
  close(maps);
}

size_t ResidentBytes() {
  // Opening it takes most of the time, and a worker asks after every call.
  static const int file = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  std::array<char, 128> buffer{};
  std::string_view fields(buffer.data(),
                          std::max<ssize_t>(pread(file, buffer.data(), buffer.size(), 0), 0));
  fields.remove_prefix(fields.find(' ') + 1);  // the second one is the resident pages
  size_t pages = 0;
  std::from_chars(fields.begin(), fields.end(), pages);
  return pages * sysconf(_SC_PAGESIZE);
}

int CreateSystemThread(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                       void* argument) {
  static auto* const create =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return create(thread, attributes, start, argument);
}

}  // namespace ireeharness::sentinel

extern "C" IREEHARNESS_SENTINEL_API int pthread_create(pthread_t* thread,
                                                       const pthread_attr_t* attributes,
                                                       void* (*start)(void*),
                                                       void* argument) noexcept {
  return ireeharness::sentinel::CreateProtectedThread(thread, attributes, start, argument);
}
