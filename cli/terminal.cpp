#include "cli/terminal.h"

#include <filesystem>
#include <ostream>

#include "cli/crash_handler.h"
#include "cli/debugger.h"
#include "core/text.h"

namespace opdiff::cli {
namespace {

std::filesystem::path own_path() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

std::string helpers_path() { return own_path().replace_filename("opdiff_gdb.py"); }

}  // namespace

Terminal::Terminal(const Command& command, const std::vector<std::string>& words,
                   const Console& console)
    : command_(&command), words_(&words), notices_(console.error.text), bar_(console.error) {}

void Terminal::on_progress(Stage stage, int64_t done, int64_t total) {
  if (bar_.is_due()) bar_.show(stage_phrase(stage), done, total);
}

void Terminal::on_stage_end(const StageTime& time) noexcept {
  bar_.end_stage();
  if (!command_->is_verbose) return;
  bar_.wipe();
  *notices_ << stage_line(time) << '\n';
}

void Terminal::on_interruption(const fact::Interruption& interruption) {
  if (gpu_failed_.empty() && std::holds_alternative<fact::DeviceFailure>(interruption.obstacle))
    gpu_failed_ = when_among_ops();
}

void Terminal::on_op_begin(const std::string& name, const std::string& type) {
  note_op_begin(name, type);
}

void Terminal::on_op_end() { note_op_end(); }

bool Terminal::is_asked_to_stop() const {
  const RunOptions& options = command_->request.run;
  return options.break_at_culprit || !options.break_at.empty();
}

bool Terminal::wants_snapshots() const { return is_asked_to_stop() && is_being_debugged(); }

void Terminal::finish(const RunReport& report) {
  if (!gpu_failed_.empty()) *notices_ << "opdiff: the GPU failed " << gpu_failed_ << '\n';
  if (!is_asked_to_stop()) return;
  if (culprit_) return stop(*culprit_);
  if (!is_being_debugged()) {
    std::vector<std::string> words{"gdb", "-x", helpers_path(), "-ex", "run", "--args", own_path()};
    words.insert(words.end(), words_->begin(), words_->end());
    *notices_ << "opdiff: no debugger is attached, so nothing stopped. Start one with:\n  "
              << shell_command(words) << '\n';
  } else if (!has_stopped_) {
    const bool sound = command_->request.run.break_at_culprit && !report.culprit;
    *notices_ << "opdiff: nothing stopped, since "
              << (sound ? "there is no culprit.\n" : "no such op ran.\n");
  }
}

void Terminal::stop(const OpSnapshot& snapshot) {
  bar_.wipe();
  *notices_ << "\nopdiff: stopping at " << printable(snapshot_title(snapshot)) << '\n';
  if (!std::exchange(has_stopped_, true)) {
    *notices_ << "  `source " << printable(helpers_path())
              << "` loads the helpers, and `help opdiff` lists them.\n";
  }
  notices_->flush();
  stop_in_debugger(snapshot);
}

}  // namespace opdiff::cli
