#include "holds/signals.h"

#include <cerrno>
#include <csignal>

#include "chaos/next.h"
#include "holds/holds.h"

namespace ireeharness::holds {
namespace {

using chaos::Next;

std::atomic<Outcome*> g_outcome;  // null until the handler is installed
struct sigaction g_programs_action;

void OnSignal(int signal, siginfo_t* info, void* context) {
  const int error = errno;
  const bool trapped = info->si_code > 0;  // and was not sent
  if (trapped && OnTrap(static_cast<ucontext_t*>(context)->uc_mcontext)) {
    errno = error;
    return;
  }
  g_outcome.load()->seen |= kForeignTrap;
  const struct sigaction action = g_programs_action;
  if (action.sa_handler == SIG_IGN && !trapped) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    const struct sigaction fatal{};
    Next<&sigaction>("sigaction")(signal, &fatal, nullptr);
    raise(signal);
  } else if ((static_cast<unsigned>(action.sa_flags) & unsigned{SA_SIGINFO}) != 0) {
    action.sa_sigaction(signal, info, context);
  } else {
    action.sa_handler(signal);
  }
}

template <auto kFunction>
int Mask(const char* name, int how, const sigset_t* signals, sigset_t* before) {
  if (signals == nullptr || g_outcome == nullptr)
    return Next<kFunction>(name)(how, signals, before);
  sigset_t others = *signals;
  sigdelset(&others, SIGTRAP);
  return Next<kFunction>(name)(how, &others, before);
}

}  // namespace

void HandleTraps(Outcome& outcome) {
  struct sigaction action{};
  action.sa_sigaction = OnSignal;
  // A worker's own stack may be nearly full. No handler of the program's may run inside ours, as
  // it could trap while we have the lock. The sentinel's may, to take a held thread's stack.
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  sigfillset(&action.sa_mask);
  for (const int signal : {SIGTRAP, SIGURG, SIGSEGV, SIGBUS}) sigdelset(&action.sa_mask, signal);
  Next<&sigaction>("sigaction")(SIGTRAP, &action, &g_programs_action);
  sigset_t trap;
  sigemptyset(&trap);
  sigaddset(&trap, SIGTRAP);
  pthread_sigmask(SIG_UNBLOCK, &trap, nullptr);
  g_outcome = &outcome;
}

}  // namespace ireeharness::holds

using namespace ireeharness::holds;

IREEHARNESS_HOLDS_API int sigaction(int signal, const struct sigaction* action,
                                    struct sigaction* before) noexcept {
  const auto next = Next<&sigaction>("sigaction");
  if (g_outcome == nullptr) return next(signal, action, before);
  struct sigaction wanted = action == nullptr ? g_programs_action : *action;
  if (signal == SIGTRAP) {
    if (before != nullptr) *before = g_programs_action;
    g_programs_action = wanted;
    return 0;
  }
  sigdelset(&wanted.sa_mask, SIGTRAP);
  return next(signal, action == nullptr ? nullptr : &wanted, before);
}

IREEHARNESS_HOLDS_API sighandler_t signal(int number, sighandler_t handler) noexcept {
  if (g_outcome == nullptr || number != SIGTRAP) return Next<&signal>("signal")(number, handler);
  const sighandler_t before = g_programs_action.sa_handler;
  g_programs_action = {};
  g_programs_action.sa_handler = handler;
  return before;
}

IREEHARNESS_HOLDS_API int pthread_sigmask(int how, const sigset_t* signals,
                                          sigset_t* before) noexcept {
  return Mask<&pthread_sigmask>("pthread_sigmask", how, signals, before);
}

IREEHARNESS_HOLDS_API int sigprocmask(int how, const sigset_t* signals, sigset_t* before) noexcept {
  return Mask<&sigprocmask>("sigprocmask", how, signals, before);
}
