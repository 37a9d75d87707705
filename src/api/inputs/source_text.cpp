#include "api/inputs/source_text.h"

#include <filesystem>
#include <fstream>

#include "opdiff/session.h"

namespace opdiff {
namespace {

constexpr int64_t lines_on_each_side = 3;
constexpr size_t longest_source_line = 200;
constexpr uintmax_t largest_source_file = 16 << 20;

void omit_text(std::optional<watch::Line>& line) {
  if (line) line->text.clear();
}

void omit_text(watch::Site& site) {
  omit_text(site.source);
  omit_text(site.caller);
}

void omit_text(RunReport& report) {
  if (report.culprit) report.culprit->listing = {};
}

void omit_text(watch::WatchReport& report) {
  for (watch::Finding& finding : report.findings) omit_text(finding.site);
  for (watch::Gap& gap : report.gaps) omit_text(gap.source);
  if (!report.culprit) return;
  watch::Suspect& suspect = report.culprit->suspect;
  omit_text(suspect.site);
  if (suspect.related) omit_text(*suspect.related);
  if (suspect.result.producer) omit_text(*suspect.result.producer);
  for (auto* tensors : {&suspect.operands, &suspect.forward_values}) {
    for (watch::TensorFacts& tensor : *tensors) {
      if (tensor.producer) omit_text(*tensor.producer);
    }
  }
  for (watch::Hop& hop : report.culprit->path) omit_text(hop.site);
  if (report.culprit->check) omit_text(*report.culprit->check);
}

}  // namespace

SourceLines api::lines_around(const Source& source, bool is_trusted) {
  SourceLines quoted;
  if (!source.text.empty()) quoted = {source.line, {source.text.substr(0, longest_source_line)}};
  std::error_code error;
  if ((!is_trusted && source.text.empty()) || !source.file.ends_with(".py") ||
      std::filesystem::file_size(source.file, error) > largest_source_file)
    return quoted;
  SourceLines read{std::max<int64_t>(source.line - lines_on_each_side, 1)};
  bool has_line = false;
  std::ifstream file(source.file);
  std::string line;
  for (int64_t number = 1; number - lines_on_each_side <= source.line && std::getline(file, line);
       ++number) {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (number == source.line) {
      has_line = source.text.empty() ||
                 line.substr(std::min(line.find_first_not_of(" \t"), line.size())) == source.text;
    }
    if (number == read.first_line && line.empty()) ++read.first_line;
    if (number >= read.first_line) read.lines.push_back(line.substr(0, longest_source_line));
  }
  while (!read.lines.empty() && read.lines.back().empty()) read.lines.pop_back();
  return has_line ? read : quoted;
}

void omit_source_text(SavedReport& report) {
  std::visit([](auto& x) { omit_text(x); }, report);
}

}  // namespace opdiff
