#include "cli/report.h"

#include "cli/report_files.h"
#include "compare/sample_series.h"
#include "io/unicode.h"
#include "reference/host/machine_info.h"
#include "reports/json/reader.h"
#include "tools/trace/reader.h"

namespace opdiff::cli {
namespace {

RunReport read_saved(const std::string& path) {
  if (const auto trace = trace::Reader::open(path, host::machine_memory()))
    return reports::read_json_report(trace->report(), path);
  return reports::read_json_report(io::without_byte_order_mark(io::map_file(path)).text(), path);
}

RunReport merge_saved(const std::vector<std::string>& paths) {
  SampleSeries series;
  std::string first;
  for (const std::string& path : paths) {
    RunReport result = read_saved(path);
    if (result.fix || result.reproducer)
      throw InputError("{} is from `fix` or `reduce`; only the reports of runs merge", path);
    const TargetReport& target = result.target;
    const std::string tested = fmt::format("{} {}, policy {}", name_of(target.kind),
                                           target.precision ? name_of(*target.precision) : "graph",
                                           name_of(target.policy));
    if (first.empty()) first = tested;
    if (tested != first)
      throw InputError("{} tested {}, but {} tested {}", path, tested, paths[0], first);
    series.add(path, std::move(result));
  }
  return std::move(series).result();
}

}  // namespace

ExitCode report_command(const SavedOptions& options, const Console& console) {
  const std::vector<std::string>& saved = options.saved;
  const ReportFiles files(console, options.reports, {}, saved);
  files.write(saved.size() == 1 ? read_saved(saved[0]) : merge_saved(saved));
  return success;
}

}  // namespace opdiff::cli
