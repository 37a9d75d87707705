#pragma once

#include <optional>

#include "cli/command_line.h"
#include "cli/progress_bar.h"

namespace opdiff::cli {

// What a command shows of its work: progress, the lines of -v, and the stops for a debugger.
class Terminal : public Listener {
 public:
  // `words` are the command as it was typed.
  Terminal(const Command& command, const std::vector<std::string>& words, const Console& console);

  void on_progress(Stage stage, int64_t done, int64_t total) override;
  void on_stage_end(const StageTime& time) noexcept override;
  void on_interruption(const fact::Interruption& interruption) override;
  void on_op_begin(const std::string& name, const std::string& type) override;
  void on_op_end() override;
  bool wants_snapshots() const override;
  void on_breakpoint(const OpSnapshot& snapshot) override { stop(snapshot); }
  void on_culprit(const OpSnapshot& snapshot) override { culprit_ = snapshot; }

  void wipe_progress() { bar_.wipe(); }
  // Once the reports are written, so that quitting the debugger loses nothing.
  void finish(const RunReport& report);

 private:
  bool is_asked_to_stop() const;
  void stop(const OpSnapshot& snapshot);

  const Command* command_;
  const std::vector<std::string>* words_;
  std::ostream* notices_;
  ProgressBar bar_;
  std::optional<OpSnapshot> culprit_;
  bool has_stopped_ = false;
  std::string gpu_failed_;  // at which op
};

}  // namespace opdiff::cli
