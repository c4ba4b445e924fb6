#include <mach-o/dyld.h>
#include <mach-o/getsect.h>
#include <mach/mach.h>
#include <sys/ucontext.h>

#include <csignal>

#include "sentinel/platform.h"
#include "sentinel/sentinel.h"
#include "sentinel/threads.h"

namespace ireeharness::sentinel {
namespace {

pthread_t HandleOf(ThreadId thread) {
  return pthread_from_mach_thread_np(static_cast<mach_port_t>(thread));
}

void WriteRange(Writer& out, uintptr_t begin, uintptr_t end, const char* access,
                const char* name = "") {
  out << begin << "-" << end << " " << access << " 0 0:0 0 " << name << "\n";
}

void WriteLibraries(Writer& out) {
  for (uint32_t i = 0; i < _dyld_image_count(); ++i) {
    const auto* header = reinterpret_cast<const mach_header_64*>(_dyld_get_image_header(i));
    const char* name = _dyld_get_image_name(i);
    if (header == nullptr || name == nullptr) continue;  // it has just been unloaded
    unsigned long size = 0;
    const auto start = reinterpret_cast<uintptr_t>(getsegmentdata(header, SEG_TEXT, &size));
    WriteRange(out, start, start + size, "r-xp", name);
  }
}

// IREE loads embedded kernels by hand, so dyld does not know them. A library has a file behind it,
// or lies in the submap of the system's shared cache.
void WriteAnonymousCode(Writer& out) {
  vm_size_t size = 0;
  for (vm_address_t start = 0;; start += size) {
    natural_t depth = 0;
    vm_region_submap_short_info_data_64_t info{};
    mach_msg_type_number_t count = VM_REGION_SUBMAP_SHORT_INFO_COUNT_64;
    if (vm_region_recurse_64(mach_task_self(), &start, &size, &depth,
                             reinterpret_cast<vm_region_recurse_info_t>(&info),
                             &count) != KERN_SUCCESS) {
      return;
    }
    const bool executable =
        (static_cast<unsigned>(info.protection) & unsigned{VM_PROT_EXECUTE}) != 0;
    if (executable && info.is_submap == 0 && info.external_pager == 0) {
      WriteRange(out, start, start + size, "r-xp");
    }
  }
}

// dyld redirects every other image's calls to the second function to the first.
__attribute__((used, section("__DATA,__interpose")))
const std::array kInterposed = {&CreateProtectedThread, &pthread_create};

}  // namespace

const char* const kPreloadVariable = "DYLD_INSERT_LIBRARIES";

ThreadId CurrentThread() { return pthread_mach_thread_np(pthread_self()); }

ThreadName NameOf(ThreadId thread) {
  ThreadName name{};
  if (pthread_t handle = HandleOf(thread)) pthread_getname_np(handle, name.data(), name.size());
  return name;
}

bool SignalThread(ThreadId thread, int signal) {
  pthread_t handle = HandleOf(thread);
  return handle != nullptr && pthread_kill(handle, signal) == 0;
}

void ForEachThread(void (*visit)(ThreadId)) {
  thread_act_array_t threads = nullptr;
  mach_msg_type_number_t count = 0;
  if (task_threads(mach_task_self(), &threads, &count) != KERN_SUCCESS) return;
  for (mach_msg_type_number_t i = 0; i < count; ++i) {
    visit(threads[i]);
    mach_port_deallocate(mach_task_self(), threads[i]);
  }
  vm_deallocate(mach_task_self(), reinterpret_cast<vm_address_t>(threads),
                count * sizeof(*threads));
}

Registers RegistersOf(const void* signal_context) {
  const auto& state = static_cast<const ucontext_t*>(signal_context)->uc_mcontext->__ss;
#if defined(__x86_64__)
  return {.pc = state.__rip, .sp = state.__rsp, .fp = state.__rbp};
#else
  return {.pc = __darwin_arm_thread_state64_get_pc(state),
          .sp = __darwin_arm_thread_state64_get_sp(state),
          .fp = __darwin_arm_thread_state64_get_fp(state),
          .link = __darwin_arm_thread_state64_get_lr(state)};
#endif
}

// The threads' stacks are listed so that an overflow can be told.
void WriteImages(Writer& out) {
  WriteLibraries(out);
  WriteAnonymousCode(out);
  static Writer* stacks;
  stacks = &out;
  ForEachThread([](ThreadId thread) {
    pthread_t handle = HandleOf(thread);
    if (handle == nullptr) return;
    const auto top = reinterpret_cast<uintptr_t>(pthread_get_stackaddr_np(handle));
    WriteRange(*stacks, top - pthread_get_stacksize_np(handle), top, "rw-p");
  });
}

size_t ResidentBytes() {
  mach_task_basic_info info{};
  mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
  const kern_return_t result = task_info(mach_task_self(), MACH_TASK_BASIC_INFO,
                                         reinterpret_cast<task_info_t>(&info), &count);
  return result == KERN_SUCCESS ? info.resident_size : 0;
}

int CreateSystemThread(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                       void* argument) {
  return pthread_create(thread, attributes, start, argument);
}

}  // namespace ireeharness::sentinel
