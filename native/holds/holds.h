// Holds threads at chosen instructions of a program that was not built for it.
//
// A site is an instruction before which a thread can be held. It is armed by writing a trap over
// it. The handler puts the instruction back, may sleep, and has the thread run it in place. So a
// hold is only a delay, such as the system's scheduler may cause at any instruction.
//
// A site that has been hit is armed again in one of two ways. A trap on the next instruction does
// it at once, which lets a hold fall on any pass of a loop. A thread of ours, the planter, does it
// after a rest, which keeps a hot site from taking all of a trial's time.
//
// Threading: any thread. One spin lock guards the sites and the code, and nobody sleeps with it.
// Only OnTrap is for a signal handler. It makes its system calls itself, where no other preloaded
// library sees them.

#ifndef IREEHARNESS_HOLDS_HOLDS_H_
#define IREEHARNESS_HOLDS_HOLDS_H_

#include <ucontext.h>

#include "holds/images.h"
#include "holds/table.h"

#define IREEHARNESS_HOLDS_API extern "C" __attribute__((visibility("default")))

namespace ireeharness::holds {

// Call this once, first.
void Use(Table& table);

// Arms the sites that the table names, in place of any earlier ones. The code must be writable.
void Plant(const Image& image);
// Puts every instruction back. A thread that is being held sleeps to its end.
void Unplant();

// False if the trap is none of ours.
bool OnTrap(mcontext_t& machine);

bool IsWorkerName(const char* name);

}  // namespace ireeharness::holds

// For a long-lived worker, around each trial. A process that runs one trial needs neither: the
// table that IREEHARNESS_HOLDS names is followed from the start.
IREEHARNESS_HOLDS_API void ireeharness_holds_begin();
IREEHARNESS_HOLDS_API void ireeharness_holds_end();

#endif  // IREEHARNESS_HOLDS_HOLDS_H_
