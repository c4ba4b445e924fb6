#include "holds/images.h"

#include <execinfo.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <string_view>

#include "holds/machine.h"

namespace ireeharness::holds {
namespace {

// Between a thread's start and its naming lie a few frames of IREE's, a sanitizer's and ours.
constexpr int kMaxFrames = 16;

using Path = std::array<char, PATH_MAX>;

Image CodeOf(const dl_phdr_info& file) {
  Image image{.bias = file.dlpi_addr, .begin = UINTPTR_MAX, .end = 0};
  for (const ElfW(Phdr) & segment : std::span(file.dlpi_phdr, file.dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & unsigned{PF_X}) == 0) continue;
    image.begin = std::min(image.begin, image.bias + segment.p_vaddr);
    image.end = std::max(image.end, image.bias + segment.p_vaddr + segment.p_memsz);
  }
  return image;
}

// Empty for what is no file. The program itself is listed without a name.
std::string_view PathOf(const dl_phdr_info& file, Path& path) {
  const char* name = *file.dlpi_name == '\0' ? "/proc/self/exe" : file.dlpi_name;
  return realpath(name, path.data()) == nullptr ? "" : path.data();
}

// Until `visit` returns true.
template <typename Visit>
void ForEachFile(Visit visit) {
  dl_iterate_phdr([](dl_phdr_info* file, size_t,
                     void* own) -> int { return (*static_cast<Visit*>(own))(*file); },
                  &visit);
}

}  // namespace

std::optional<Image> FindImage(const char* path) {
  std::optional<Image> found;
  ForEachFile([&](const dl_phdr_info& file) {
    if (Path own; PathOf(file, own) == path) found = CodeOf(file);
    return found.has_value();
  });
  return found;
}

// Not through libc, where the probe would take it for the loading of a kernel.
bool MakeWritable(const Image& image) {
  const uintptr_t begin = image.begin - image.begin % sysconf(_SC_PAGESIZE);
  return SystemCall(SYS_mprotect, static_cast<long>(begin), static_cast<long>(image.end - begin),
                    PROT_READ | PROT_WRITE | PROT_EXEC) == 0;
}

void ListImagesOnStack(std::span<char> text) {
  std::array<void*, kMaxFrames> frames{};
  for (void* frame : std::span(frames).first(backtrace(frames.data(), kMaxFrames))) {
    ForEachFile([&](const dl_phdr_info& file) {
      if (!CodeOf(file).Contains(reinterpret_cast<uintptr_t>(frame))) return false;
      Path buffer;
      const std::string_view path = PathOf(file, buffer);
      if (path.size() + 1 < text.size()) {
        *std::ranges::copy(path, text.begin()).out = '\n';
        text = text.subspan(path.size() + 1);
      }
      return true;
    });
  }
}

}  // namespace ireeharness::holds
