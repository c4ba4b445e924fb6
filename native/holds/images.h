// Finds the program's loaded files.
//
// Threading: any thread. Not for signal handlers.

#ifndef IREEHARNESS_HOLDS_IMAGES_H_
#define IREEHARNESS_HOLDS_IMAGES_H_

#include <cstdint>
#include <optional>
#include <span>

namespace ireeharness::holds {

struct Image {
  uintptr_t bias = 0;            // added to an address as linked
  uintptr_t begin = 0, end = 0;  // of its code

  bool Contains(uintptr_t address) const { return begin <= address && address < end; }
};

// `path` has no symbolic link in it. Empty if that file is not loaded.
std::optional<Image> FindImage(const char* path);

// False if the system refuses.
bool MakeWritable(const Image& image);

// Writes the path of each file that has a frame on this thread's stack, a line each.
void ListImagesOnStack(std::span<char> text);

}  // namespace ireeharness::holds

#endif  // IREEHARNESS_HOLDS_IMAGES_H_
