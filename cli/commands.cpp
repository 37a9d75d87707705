#include "cli/commands.h"

#include "cli/report_writer.h"
#include "cli/terminal.h"
#include "opdiff/opdiff.h"

namespace opdiff::cli {
namespace {

template <class Report>
void show(const Command& command, const Console& console, const Report& report) {
  write_reports(console, command.request.reports,
                [&](ReportFormat format) { return render(report, format); });
}

RunReport run_model(Command& command, Listener& listener) {
  Request& request = command.request;
  const Model model = load_models(request);
  const Session session(request.resources);
  request.run.listener = &listener;
  if (command.name == "fix")
    return session.fix(model, {request.run, request.output, request.headroom});
  if (command.name == "reduce")
    return session.reduce(model, {request.run, request.output, command.anonymize});
  return session.run(model, request.run);
}

ExitCode exit_code_of(Verdict verdict) {
  return std::array{success, diverged, incomplete}.at(static_cast<size_t>(verdict));
}

ExitCode judge_model(Command& command, Terminal& terminal, const Console& console) {
  RunReport report;
  try {
    report = run_model(command, terminal);
  } catch (const UnwrittenTrace& unwritten) {
    terminal.wipe_progress();
    show(command, console, unwritten.report);
    throw;
  }
  terminal.wipe_progress();
  show(command, console, report);
  terminal.finish(report);
  if (command.name == "reduce") return report.reproducer ? success : incomplete;
  // No baseline excuses a fix that wrote nothing.
  return exit_code_of(command.name == "fix" ? report.verdict : report.outcome());
}

ExitCode render_saved(const Command& command, const Console& console) {
  const RunOptions& options = command.request.run;
  std::vector<std::string> sources = command.files;
  if (!options.baseline.empty()) sources.push_back(options.baseline);
  check_destinations(options.destinations, sources);
  SavedReport saved = load_saved_reports(command.files);
  if (!options.baseline.empty())
    hold_to_baseline(saved, load_saved_reports({options.baseline}), options.baseline);
  if (!options.shows_source) omit_source_text(saved);
  std::visit([&](const auto& report) { show(command, console, report); }, saved);
  if (options.baseline.empty()) return success;
  return exit_code_of(std::visit([](const auto& report) { return report.outcome(); }, saved));
}

ExitCode compare_files(const Command& command, const Console& console) {
  const Request& request = command.request;
  DiffOptions options{.tolerance = request.run.tolerance, .destinations = request.run.destinations};
  if (!request.model.empty()) options.model = Model::load(request.model);
  const Difference difference =
      diff(command.files.at(0), command.files.at(1), options, request.resources);
  std::visit([&](const auto& found) { show(command, console, found); }, difference);
  return std::visit([](const auto& found) { return found.any(); }, difference) ? diverged : success;
}

ExitCode examine_machine(const Command& command, Terminal& terminal, const Console& console) {
  check_destinations(command.request.run.destinations);
  const DoctorReport report = Session(command.request.resources).doctor(&terminal);
  terminal.wipe_progress();
  show(command, console, report);
  return std::array{success, success, incomplete, diverged}.at(static_cast<size_t>(report.worst()));
}

}  // namespace

ExitCode carry_out(Command& command, const std::vector<std::string>& words,
                   const Console& console) {
  Request& request = command.request;
  check_report_paths(request.reports);
  Terminal terminal(command, words, console);
  if (command.name == "diff") return compare_files(command, console);
  if (command.name == "doctor") return examine_machine(command, terminal, console);
  if (command.name == "inspect") {
    show(command, console,
         inspect(load_models(request), request.run, request.why, request.resources));
    return success;
  }
  if (command.name == "report") return render_saved(command, console);
  return judge_model(command, terminal, console);
}

}  // namespace opdiff::cli
