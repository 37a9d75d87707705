
#include "compare/sample_series.h"
#include "core/error.h"
#include "io/unicode.h"
#include "opdiff/session.h"
#include "reference/host/machine_info.h"
#include "reports/json/reader.h"
#include "reports/watch/formats.h"
#include "tools/trace/reader.h"
#include "watch/merge.h"

namespace opdiff {
namespace {

SavedReport read_any_json(std::string_view json, const std::string& label) {
  if (watch::is_json_report(json)) return watch::read_json_report(json, label);
  return reports::read_json_report(json, label);
}

SavedReport read_saved(const std::string& path) {
  if (const auto trace = trace::Reader::open(path, host::machine_memory()))
    return reports::read_json_report(trace->report(), path);
  return read_any_json(io::without_byte_order_mark(io::map_file(path)).text(), path);
}

// `first` was read from the first path already, which may be a pipe.
template <class Report>
Report read_saved_at(const std::vector<std::string>& paths, size_t index, Report& first) {
  if (index == 0) return std::move(first);
  SavedReport saved = read_saved(paths[index]);
  if (auto* report = std::get_if<Report>(&saved)) return std::move(*report);
  throw InputError("{} and {} do not merge, since only one is from `watch`", paths[0],
                   paths[index]);
}

watch::WatchReport merge_saved(const std::vector<std::string>& paths, watch::WatchReport& head) {
  std::vector<watch::WatchReport> ranks;
  ranks.reserve(paths.size());
  for (size_t i = 0; i < paths.size(); ++i) ranks.push_back(read_saved_at(paths, i, head));
  for (watch::WatchReport& rank : ranks) rank.baseline.reset();
  return watch::merge(ranks);
}

RunReport merge_saved(const std::vector<std::string>& paths, RunReport& head) {
  SampleSeries series;
  std::string first;
  for (size_t i = 0; i < paths.size(); ++i) {
    const std::string& path = paths[i];
    RunReport result = read_saved_at(paths, i, head);
    if (result.fix || result.reproducer)
      throw InputError("{} is from `fix` or `reduce`; only the reports of runs merge", path);
    const TargetReport& target = result.target;
    const std::string tested = fmt::format("{} {}, policy {}", name_of(target.kind),
                                           target.precision ? name_of(*target.precision) : "graph",
                                           name_of(target.policy));
    if (first.empty()) first = tested;
    if (tested != first)
      throw InputError("{} tested {}, but {} tested {}", path, tested, paths[0], first);
    // It was on one part alone.
    result.baseline.reset();
    series.add(path, std::move(result));
  }
  return std::move(series).result();
}

}  // namespace

SavedReport load_saved_reports(const std::vector<std::string>& paths) {
  if (paths.empty()) throw InputError("there are no reports to load");
  SavedReport first = read_saved(paths[0]);
  if (paths.size() == 1) return first;
  return std::visit([&](auto& head) { return SavedReport(merge_saved(paths, head)); }, first);
}

RunReport load_reports(const std::vector<std::string>& paths) {
  SavedReport saved = load_saved_reports(paths);
  if (auto* report = std::get_if<RunReport>(&saved)) return std::move(*report);
  throw InputError("{} is from `watch`, and not the report of a run", paths[0]);
}

SavedReport parse_saved_report(std::string_view json) { return read_any_json(json, "the text"); }

RunReport parse_report(std::string_view json) {
  return reports::read_json_report(json, "the text");
}

}  // namespace opdiff
