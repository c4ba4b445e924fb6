// A bit for each byte of a workgroup's bindings, set as it reads or writes that byte.
//
// Threading: each worker has its own. Not for signal handlers.

#ifndef IREEHARNESS_PROBE_MARKS_H_
#define IREEHARNESS_PROBE_MARKS_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "probe/abi.h"
#include "probe/footprint.h"

namespace ireeharness::probe {

class Marks {
 public:
  static constexpr uint64_t kWord = 64;

  Marks() = default;
  ~Marks();
  Marks(const Marks&) = delete;
  Marks& operator=(const Marks&) = delete;

  // Makes room for a workgroup of this dispatch. False if there is none to be had.
  bool Prepare(const DispatchState& state);

  // The bit for reads of the binding's first byte. Those for writes lie `write_offset` further on.
  uint64_t first_bit(size_t binding) const { return first_bits_[binding]; }
  uint64_t write_offset() const { return write_offset_; }

  // `size` is from 1 to 64. True if the word that holds `bit` is then full.
  bool SetShort(uint64_t bit, uint64_t size) {
    const uint64_t ones = ~uint64_t{0} >> (kWord - size), shift = bit % kWord;
    if (shift + size > kWord) [[unlikely]] {
      SetWord(bit / kWord + 1, ones >> (kWord - shift));
    }
    return SetWord(bit / kWord, ones << shift);
  }

  // Whether every bit of the word that holds `bit` is set.
  bool IsFull(uint64_t bit) const { return words_[bit / kWord] == ~uint64_t{0}; }

  void Set(uint64_t bit, uint64_t size) {
    for (uint64_t done = 0; done < size; done += kWord) {
      SetShort(bit + done, std::min(kWord, size - done));
    }
  }

  // Clears the marks, and returns what they said. The result lasts until the next call.
  std::span<const Touch> Collect(const DispatchState& state, uint64_t workgroup);

 private:
  bool SetWord(uint64_t index, uint64_t bits) {
    const uint64_t before = words_[index];
    words_[index] = before | bits;
    if (before == 0) *used_end_++ = index;
    return (before | bits) == ~uint64_t{0};
  }

  uint64_t* words_ = nullptr;
  uint64_t* used_ = nullptr;  // the words that are not zero; there is room for all
  uint64_t* used_end_ = nullptr;
  uint64_t write_offset_ = 0;
  std::span<std::byte> pages_;
  std::vector<uint64_t> first_bits_;
  std::vector<Touch> touches_;
};

}  // namespace ireeharness::probe

#endif  // IREEHARNESS_PROBE_MARKS_H_
