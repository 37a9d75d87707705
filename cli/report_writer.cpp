#include "cli/report_writer.h"

#include <exception>
#include <ostream>

#include "core/error.h"
#include "opdiff/files.h"

namespace opdiff::cli {
namespace {

int64_t count_on_out(const ReportPaths& paths) {
  return std::ranges::count(paths, "-", &ReportPaths::value_type::second);
}

}  // namespace

void check_report_paths(const ReportPaths& paths) {
  if (count_on_out(paths) > 1) throw InputError("two reports would go to standard output");
}

void write_reports(const Console& console, const ReportPaths& paths,
                   const std::function<std::string(ReportFormat)>& rendered) {
  std::exception_ptr failure;
  const auto write_all = [&](bool streams) {
    for (const auto& [format, path] : paths) {
      if ((path == "-" || is_stream(path)) != streams) continue;
      try {
        path == "-" ? void(*console.out.text << rendered(format) << std::flush)
                    : write_file(path, rendered(format));
      } catch (const InputError&) {
        if (!failure) failure = std::current_exception();
      }
    }
  };
  // Files come first, since a reader that has closed its pipe ends the process.
  write_all(false);
  const Stream& text = count_on_out(paths) == 0 ? console.out : console.error;
  *text.text << rendered(text.has_colour ? ReportFormat::coloured_text : ReportFormat::text)
             << std::flush;
  write_all(true);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace opdiff::cli
