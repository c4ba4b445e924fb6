// The runner's output, as ireeharness/engines/embedded/journal.py reads it. Each record reaches the
// file before the runner goes on, so a crash loses nothing of the calls that have finished.
//
//   ireeharness-journal 1
//   begin CALL                        then, if the call returns, one line for each result:
//     tensor LENGTH TYPE SIZE...      followed by LENGTH bytes
//     number TYPE VALUE               a real is in hexadecimal
//     other
//   done SECONDS
//   teardown
//   end
//
// Threading: one thread.
#ifndef IREEHARNESS_RUNNER_JOURNAL_H_
#define IREEHARNESS_RUNNER_JOURNAL_H_

#include <fstream>
#include <span>
#include <string>

#include "session/device.h"
#include "session/value.h"

namespace ireeharness::runner {

// Every member throws std::system_error if the file cannot be written.
class Journal {
 public:
  explicit Journal(const std::string& path);

  void Begin(size_t call);
  void Done(const session::Device& device, std::span<const session::Value> results, double seconds);
  void Teardown();
  void End();

 private:
  void Write(const session::Device& device, const session::Value& result);
  void Flush();

  std::string path_;
  std::ofstream file_;
};

}  // namespace ireeharness::runner

#endif  // IREEHARNESS_RUNNER_JOURNAL_H_
