#include "cli/breakpoints.h"

#include <filesystem>

#include "cli/debugger.h"
#include "core/text.h"
#include "reports/sentences/phrases.h"

namespace opdiff::cli {
namespace {

std::filesystem::path own_path() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

std::string helpers_path() { return own_path().replace_filename("opdiff_gdb.py"); }

}  // namespace

void Breakpoints::arm(const Program& program, Settings& settings) {
  const Graph& graph = program.graph();
  for (const std::string& pattern : options_->break_at) {
    const std::vector<bool> nodes = matched_by(graph, {pattern}, "--break-at");
    if (std::ranges::none_of(program.nodes(), [&](NodeId id) { return nodes[id]; }))
      throw InputError("--break-at {} matches only ops that the outputs do not need", pattern);
  }
  if (!is_being_debugged()) return;
  if (!options_->break_at.empty()) {
    settings.breakpoints = {matched_by(graph, options_->break_at, "--break-at"),
                            std::bind_front(&Breakpoints::stop, this)};
  }
  // The report is on the first sample that diverges.
  if (options_->break_at_culprit && !culprit_)
    settings.onlookers.snapshot = [this](const OpSnapshot& snapshot) { culprit_ = snapshot; };
}

void Breakpoints::finish(const RunReport& result) {
  if (!options_->break_at_culprit && options_->break_at.empty()) return;
  if (culprit_) return stop(*culprit_);
  if (!is_being_debugged()) {
    std::vector<std::string> words{"gdb", "-x", helpers_path(), "-ex", "run", "--args", own_path()};
    words.insert(words.end(), options_->arguments.begin(), options_->arguments.end());
    *notices_ << "opdiff: no debugger is attached, so nothing stopped. Start one with:\n  "
              << shell_command(words) << '\n';
  } else if (!has_stopped_) {
    const bool sound = options_->break_at_culprit && !result.culprit;
    *notices_ << "opdiff: nothing stopped, since "
              << (sound ? "there is no culprit.\n" : "no such op ran.\n");
  }
}

void Breakpoints::stop(const OpSnapshot& snapshot) {
  const std::string what = snapshot.cause
                               ? reports::fault(*snapshot.cause, snapshot.op, snapshot.iterations)
                               : reports::op_phrase(snapshot.op, snapshot.iterations);
  *notices_ << "\nopdiff: stopping at " << printable(what) << '\n';
  if (!std::exchange(has_stopped_, true)) {
    *notices_ << "  `source " << printable(helpers_path())
              << "` loads the helpers, and `help opdiff` lists them.\n";
  }
  notices_->flush();
  stop_in_debugger(snapshot);
}

}  // namespace opdiff::cli
