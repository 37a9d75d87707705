#include "cli/app.h"

#include <fmt/format.h>

#include "cli/command_line.h"
#include "cli/commands.h"
#include "cli/crash_handler.h"
#include "core/error.h"
#include "core/text.h"

namespace opdiff::cli {
namespace {

int fail(const Console& console, std::string_view message, ExitCode code) {
  *console.error.text << "error: " << printable(message) << '\n';
  return code;
}

}  // namespace

int run_app(const std::vector<std::string>& arguments, const Console& console) {
  forget_latest_op();
  try {
    auto parsed = parse_command_line(arguments, console);
    Command* command = std::get_if<Command>(&parsed);
    const ExitCode code =
        command != nullptr ? carry_out(*command, arguments, console) : std::get<ExitCode>(parsed);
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
