#pragma once

#include "cli/console.h"
#include "cli/options.h"
#include "explain/diagnose.h"
#include "observe/snapshot.h"

namespace opdiff::cli {

// What --break and --break-at do. It must not outlive the backends.
class Breakpoints {
 public:
  Breakpoints(const RunOptions& options, const Console& console)
      : options_(&options), notices_(console.error.text) {}

  // For one sample. Throws InputError if a pattern matches no op that the outputs need.
  void arm(const Program& program, Settings& settings);

  // Once the reports are written, so that quitting the debugger loses nothing.
  void finish(const RunReport& result);

 private:
  void stop(const OpSnapshot& snapshot);

  const RunOptions* options_;
  std::ostream* notices_;
  std::optional<OpSnapshot> culprit_;
  bool has_stopped_ = false;
};

}  // namespace opdiff::cli
