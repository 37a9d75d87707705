#include "reports/text/difference_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/text.h"
#include "reports/sentences/facts.h"
#include "reports/text/page.h"

namespace opdiff::reports {
namespace {

// The JSON has them all.
constexpr size_t most_listed = 40;

void write_section(Page& page, std::string_view heading, const std::vector<std::string>& lines) {
  if (lines.empty()) return;
  page.gap();
  page.line(heading, "");
  for (const std::string& line : std::span(lines).first(std::min(lines.size(), most_listed))) {
    page.paragraph("  ", line);
  }
  if (lines.size() > most_listed) {
    page.line("  ", fmt::format("and {} more, which --json lists", lines.size() - most_listed));
  }
}

std::vector<std::string> titles_of(const std::vector<OpName>& ops) {
  std::vector<std::string> titles;
  for (const OpName& op : ops) titles.push_back(fmt::format("{} ({})", op.name, op.type));
  return titles;
}

std::vector<std::string> precision_changes(const GraphDifference& difference) {
  const auto name = [](std::optional<Format> format) {
    return format ? uppercase(name_of(*format)) : "no floats";
  };
  std::map<std::string, std::vector<std::string>> groups;
  for (const ChangedOp& op : difference.changed) {
    if (!op.changed_precision()) continue;
    groups[fmt::format("{} to {}", name(op.first_precision), name(op.second_precision))].push_back(
        op.op.name);
  }
  std::vector<std::string> lines;
  for (const auto& [change, ops] : groups)
    lines.push_back(fmt::format("{}: {}", change, listed(ops, most_listed)));
  return lines;
}

std::string summary_of(const GraphDifference& difference, size_t changed) {
  std::vector<std::string> parts;
  const auto add = [&](size_t count, std::string_view what) {
    if (count > 0)
      parts.push_back(fmt::format("{} {}", counted(static_cast<int64_t>(count), "op"), what));
  };
  add(difference.added.size(), "added");
  add(difference.removed.size(), "removed");
  add(changed, "changed");
  add(std::ranges::count_if(difference.changed, &ChangedOp::changed_precision),
      "in another precision");
  if (!difference.any()) parts.emplace_back("the graphs match");
  add(difference.renamed.size(), "renamed");
  return listed(parts);
}

}  // namespace

std::string text_report(const GraphDifference& difference, bool colour) {
  std::vector<std::string> changed;
  for (const ChangedOp& op : difference.changed) {
    if (op.changes.empty()) continue;
    changed.push_back(fmt::format("{} ({}){}: {}", op.op.name, op.op.type,
                                  op.first_name == op.op.name ? "" : ", once " + op.first_name,
                                  fmt::join(sentences(op.changes), "; ")));
  }
  Page page(colour);
  page.line(difference.any() ? "DIFFERENT  " : "SAME  ", summary_of(difference, changed.size()),
            difference.any() ? Tone::bad : Tone::good);
  const auto row = [](const char* side, const std::string& path, int64_t ops, int64_t casts) {
    const std::string inserted = fmt::format(", of which AMP inserted {}", counted(casts, "Cast"));
    return Page::Row{side, path,
                     fmt::format("{} ops and inputs{}", ops, casts > 0 ? inserted : "")};
  };
  page.table({row("from", difference.first, difference.first_ops, difference.first_amp_casts),
              row("to", difference.second, difference.second_ops, difference.second_amp_casts)});
  write_section(page, "Added", titles_of(difference.added));
  write_section(page, "Removed", titles_of(difference.removed));
  write_section(page, "Changed", changed);
  write_section(page, "Precision", precision_changes(difference));
  std::vector<std::string> renamed;
  for (const Renaming& op : difference.renamed)
    renamed.push_back(fmt::format("{} → {}", op.from, op.to));
  if (!renamed.empty()) write_section(page, "Renamed", {listed(renamed)});
  return page.text();
}

}  // namespace opdiff::reports
