// Keeps SIGTRAP ours, whatever the program does with signals.
//
// A trap that is blocked kills the process, and one that reaches the program's crash handler looks
// like a crash. So this stands in for libc's functions: SIGTRAP is never blocked, and a handler
// that the program installs for it gets only the traps that are not ours.
//
// Threading: call HandleTraps once, before there are threads.

#ifndef IREEHARNESS_HOLDS_SIGNALS_H_
#define IREEHARNESS_HOLDS_SIGNALS_H_

#include "holds/table.h"

namespace ireeharness::holds {

void HandleTraps(Outcome& outcome);

}  // namespace ireeharness::holds

#endif  // IREEHARNESS_HOLDS_SIGNALS_H_
