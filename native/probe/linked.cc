// The callbacks for loads and stores once more, as an object that is linked into the kernels' own
// library on Linux. A call into another library costs twice as much as one that stays within, and
// a matmul makes one for each multiplication.

#define CALLBACK extern "C" __attribute__((visibility("hidden"), aligned(64)))
#include "probe/callbacks.h"
