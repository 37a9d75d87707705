#include "cli/app.h"

#include <fmt/format.h>

#include "cli/command_line.h"
#include "cli/crash_handler.h"
#include "cli/diff.h"
#include "cli/doctor.h"
#include "cli/fix.h"
#include "cli/inspect.h"
#include "cli/reduce.h"
#include "cli/report.h"
#include "cli/run.h"
#include "core/error.h"
#include "core/text.h"
#include "exec/running_op.h"

namespace opdiff::cli {
namespace {

struct Dispatcher {
  const Console& console;

  ExitCode operator()(ExitCode answered) const { return answered; }
  ExitCode operator()(const RunOptions& options) const { return run_command(options, console); }
  ExitCode operator()(const FixOptions& options) const { return fix_command(options, console); }
  ExitCode operator()(const ReduceOptions& options) const {
    return reduce_command(options, console);
  }
  ExitCode operator()(const InspectOptions& options) const {
    return inspect_command(options, console);
  }
  ExitCode operator()(const DiffOptions& options) const { return diff_command(options, console); }
  ExitCode operator()(const SavedOptions& options) const {
    return report_command(options, console);
  }
  ExitCode operator()(const DoctorOptions& options) const {
    return doctor_command(options, console);
  }
};

int fail(const Console& console, std::string_view message, ExitCode code) {
  *console.error.text << "error: " << printable(message) << '\n';
  return code;
}

}  // namespace

int run_app(const std::vector<std::string>& arguments, const Console& console) {
  forget_latest_op();
  try {
    const ExitCode code = std::visit(Dispatcher{console}, parse_command_line(arguments, console));
    if (!console.out.text->flush()) throw InputError("cannot write to standard output");
    return code;
  } catch (const Error& error) {
    return fail(console, error.what(), bad_input);
  } catch (const std::bad_alloc&) {
    return fail(console, "the machine ran out of memory", incomplete);
  } catch (const std::exception& error) {
    const std::string when = when_among_ops();
    return fail(console,
                fmt::format("opdiff itself has failed{}{}: {}", when.empty() ? "" : " ", when,
                            error.what()),
                incomplete);
  }
}

}  // namespace opdiff::cli
