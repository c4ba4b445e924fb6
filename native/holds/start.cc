// Maps the table, and plants its sites as soon as their file is loaded.
//
// That may be long after the program has begun, as in Python. But no hold can matter before there
// is a second thread, so it is enough to look again whenever the runtime names a worker.

#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "chaos/next.h"
#include "holds/holds.h"
#include "holds/signals.h"

namespace ireeharness::holds {
namespace {

Table* g_table;
std::atomic<bool> g_wanted;  // whether this trial's sites have yet to be planted
std::atomic<bool> g_listed;

void PlantIfLoaded() {
  if (!g_wanted) return;
  const std::optional<Image> image = FindImage(g_table->request.image.data());
  if (!image || !g_wanted.exchange(false)) return;
  if (MakeWritable(*image)) {
    Plant(*image);
  } else {
    g_table->outcome.seen |= kUnwritable;
  }
}

__attribute__((constructor)) void Start() {
  const char* path = std::getenv("IREEHARNESS_HOLDS");
  const int file = path == nullptr ? -1 : open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return;
  void* mapped = mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (mapped == MAP_FAILED) return;
  madvise(mapped, sizeof(Table), MADV_RANDOM);  // or a touch reads ahead through the sparse file
  backtrace(&mapped, 0);  // loads the unwinder, for which a worker might wait for ever
  g_table = static_cast<Table*>(mapped);
  Use(*g_table);
  HandleTraps(g_table->outcome);
  g_table->outcome.seen |= kLoaded;
  ireeharness_holds_begin();
}

}  // namespace
}  // namespace ireeharness::holds

using namespace ireeharness::holds;

void ireeharness_holds_begin() {
  if (g_table == nullptr) return;
  g_wanted = g_table->request.sites != 0;
  PlantIfLoaded();
}

void ireeharness_holds_end() {
  g_wanted = false;
  Unplant();
}

IREEHARNESS_HOLDS_API int pthread_setname_np(pthread_t thread, const char* name) noexcept {
  const auto next = ireeharness::chaos::Next<&pthread_setname_np>("pthread_setname_np");
  const int result = next(thread, name);
  if (g_table != nullptr && IsWorkerName(name)) {
    if (!g_listed.exchange(true)) ListImagesOnStack(g_table->outcome.images);
    PlantIfLoaded();
  }
  return result;
}
