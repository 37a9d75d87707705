
#include "compare/sample_series.h"
#include "core/error.h"
#include "io/unicode.h"
#include "opdiff/session.h"
#include "reference/host/machine_info.h"
#include "reports/json/reader.h"
#include "tools/trace/reader.h"

namespace opdiff {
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

RunReport load_reports(const std::vector<std::string>& paths) {
  if (paths.empty()) throw InputError("there are no reports to load");
  return paths.size() == 1 ? read_saved(paths[0]) : merge_saved(paths);
}

RunReport parse_report(std::string_view json) {
  return reports::read_json_report(json, "the text");
}

}  // namespace opdiff
