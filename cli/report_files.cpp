#include "cli/report_files.h"

#include <set>

#include "cli/load.h"
#include "reports/html/html.h"
#include "reports/junit.h"
#include "reports/markdown.h"

namespace opdiff::cli {
namespace {

void refuse_shared_paths(const std::vector<std::string>& paths) {
  namespace fs = std::filesystem;
  std::set<fs::path> taken;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (path.empty() || fs::is_other(path, ignored)) continue;
    const fs::path place =
        path == "-" ? fs::path("-") : fs::weakly_canonical(fs::absolute(path), ignored);
    if (!taken.insert(place).second && !place.empty())
      throw InputError("two reports would go to {}", path == "-" ? "standard output" : path);
  }
}

}  // namespace

ReportFiles::ReportFiles(const Console& console, const ReportOptions& options,
                         const std::vector<std::string>& others,
                         const std::vector<std::string>& sources)
    : console_(console) {
  std::vector<std::string> paths{options.json, options.html, options.junit, options.markdown};
  paths.insert(paths.end(), others.begin(), others.end());
  for (const std::string& path : paths) protect_sources(path, sources);
  refuse_shared_paths(paths);
  const auto add = [&](const std::string& path, std::string (*render)(const RunReport&)) {
    if (path.empty()) return;
    destinations_.push_back({render});
    if (path != "-") destinations_.back().file.emplace(path);
  };
  add(options.json, reports::json_report);
  add(options.html, reports::html_report);
  add(options.junit, reports::junit_report);
  add(options.markdown, reports::markdown_report);
}

ReportFiles::ReportFiles(const Console& console, const RunOptions& options,
                         const std::string& output)
    : ReportFiles(console, options.reports, {options.save_outputs, options.trace, output}, [&] {
        std::vector<std::string> sources = sources_of(options.graph, options.recorded);
        sources.push_back(options.reference);
        return sources;
      }()) {}

void ReportFiles::write(const RunReport& result) const {
  const bool out_is_free =
      std::ranges::all_of(destinations_, [](const Destination& to) { return to.file.has_value(); });
  const Stream& text = out_is_free ? console_.out : console_.error;
  *text.text << reports::text_report(result, text.has_colour) << std::flush;
  for (const auto& [render, file] : destinations_) {
    if (file) file->write(render(result));
    if (!file) *console_.out.text << render(result) << std::flush;
  }
}

}  // namespace opdiff::cli
