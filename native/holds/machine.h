// All that differs between x86-64 and arm64.
//
// Threading: any thread, also in a signal handler.

#ifndef IREEHARNESS_HOLDS_MACHINE_H_
#define IREEHARNESS_HOLDS_MACHINE_H_

#include <ucontext.h>

#include <cstdint>

namespace ireeharness::holds {

#if defined(__x86_64__)

using Opcode = uint8_t;
inline constexpr Opcode kTrap = 0xCC;  // int3

inline uintptr_t TrappedAt(const mcontext_t& machine) { return machine.gregs[REG_RIP] - 1; }
inline void ResumeAt(mcontext_t& machine, uintptr_t address) {
  machine.gregs[REG_RIP] = static_cast<greg_t>(address);
}
inline uint64_t Register(const mcontext_t& machine, int number) { return machine.gregs[number]; }

inline long SystemCall(long number, long first = 0, long second = 0, long third = 0,
                       long fourth = 0) {
  register long r10 asm("r10") = fourth;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(first), "S"(second), "d"(third), "r"(r10)
               : "rcx", "r11", "memory");
  return number;
}

#else

using Opcode = uint32_t;
inline constexpr Opcode kTrap = 0xD4292340;  // brk #0x491a, a number that no compiler uses

inline uintptr_t TrappedAt(const mcontext_t& machine) { return machine.pc; }
inline void ResumeAt(mcontext_t& machine, uintptr_t address) { machine.pc = address; }
inline uint64_t Register(const mcontext_t& machine, int number) { return machine.regs[number]; }

inline long SystemCall(long number, long first = 0, long second = 0, long third = 0,
                       long fourth = 0) {
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = first;
  register long x1 asm("x1") = second;
  register long x2 asm("x2") = third;
  register long x3 asm("x3") = fourth;
  asm volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
  return x0;
}

#endif

inline Opcode ReadCode(uintptr_t address) { return *reinterpret_cast<volatile Opcode*>(address); }

// One aligned store, so another processor runs either the old instruction or the new one.
inline void WriteCode(uintptr_t address, Opcode opcode) {
  *reinterpret_cast<volatile Opcode*>(address) = opcode;
  auto* const begin = reinterpret_cast<char*>(address);
  __builtin___clear_cache(begin, begin + sizeof(Opcode));
}

}  // namespace ireeharness::holds

#endif  // IREEHARNESS_HOLDS_MACHINE_H_
