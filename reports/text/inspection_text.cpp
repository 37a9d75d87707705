#include "reports/text/inspection_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/text.h"
#include "reports/sentences/facts.h"
#include "reports/text/page.h"

namespace opdiff::reports {
namespace {

// The JSON has them all.
constexpr size_t most_endpoints = 12;
constexpr size_t most_nodes = 20;

void write_endpoints(Page& page, std::string_view heading, const std::vector<Endpoint>& endpoints) {
  page.gap();
  page.line(heading, endpoints.empty() ? ": none" : "");
  std::vector<Page::Row> rows;
  for (const Endpoint& endpoint :
       std::span(endpoints).first(std::min(endpoints.size(), most_endpoints))) {
    rows.push_back({endpoint.name, endpoint.dtype, endpoint.shape});
  }
  if (endpoints.size() > most_endpoints)
    rows.push_back({fmt::format("and {} more", endpoints.size() - most_endpoints)});
  page.table(rows);
}

// "3 Conv, 2 Relu", with spaces that a line may break at only after the commas.
std::string tally(const std::vector<std::pair<std::string, int64_t>>& counts) {
  std::vector<std::string> entries;
  for (const auto& [type, count] : counts) entries.push_back(fmt::format("{}×{}", count, type));
  return listed(entries, entries.size());
}

void write_obstacles(Page& page, const Inspection& inspection) {
  if (!inspection.unsupported.empty()) {
    page.gap();
    page.line("Unsupported", "", Tone::warning);
  }
  for (const Unsupported& kind : inspection.unsupported) {
    page.paragraph("  ", fmt::format("{} ({}): {}", kind.type, listed(kind.reasons, 3),
                                     listed(kind.ops, most_nodes)));
  }
  if (!inspection.malformed.empty()) {
    page.gap();
    page.line("Malformed", "", Tone::bad);
  }
  for (const fact::MalformedOp& node : inspection.malformed) {
    page.paragraph("  ", fmt::format("{} ({}): {}", node.op.name, node.op.type, node.problem));
  }
}

void write_plan(Page& page, const Inspection& inspection) {
  std::map<std::string, int64_t> converted;
  int64_t count = 0;
  for (const PlannedOp& planned : inspection.ops) {
    if (!planned.converted) continue;
    ++converted[planned.op.type];
    ++count;
  }
  const auto needed = std::ranges::count(inspection.ops, true, &PlannedOp::needed);
  if (!inspection.recipe.empty()) {
    page.gap();
    page.line(fmt::format("Recipe {} quantises {} of {} nodes", inspection.recipe, count, needed),
              "");
  } else if (inspection.precision) {
    page.gap();
    page.line(fmt::format("Policy {} converted {} of {} nodes to {}", name_of(inspection.policy),
                          count, needed, uppercase(name_of(*inspection.precision))),
              "");
  } else if (count > 0) {
    page.gap();
    page.line(fmt::format("The file has {} of {} nodes in a 16-bit type", count, needed), "");
  }
  if (count > 0) page.paragraph("  ", tally({converted.begin(), converted.end()}));
  if (std::ranges::none_of(inspection.ops, &PlannedOp::asked_about)) {
    if (inspection.precision) page.line("  ", "--why NAME tells why a node was or was not.");
    return;
  }
  page.gap();
  page.line("Why", "");
  for (const PlannedOp& planned : inspection.ops) {
    if (!planned.asked_about) continue;
    page.paragraph(
        fmt::format("  {:<6}", planned.precision ? name_of(*planned.precision) : "-"),
        fmt::format("{} ({}): {}", planned.op.name, planned.op.type, sentence(planned.reason)));
  }
}

}  // namespace

std::string text_report(const Inspection& inspection, bool colour) {
  Page page(colour);
  std::string contents = fmt::format("{}, {}", counted(std::ssize(inspection.ops), "op"),
                                     counted(inspection.constants, "constant"));
  if (inspection.variables > 0) {
    contents +=
        fmt::format(", {} ({} from a checkpoint)", counted(inspection.variables, "variable"),
                    inspection.restored_variables);
  }
  page.line(inspection.model, fmt::format(": {} graph with {}",
                                          std::array{"ONNX", "TensorFlow", "a tape of PyTorch"}.at(
                                              static_cast<size_t>(inspection.framework)),
                                          contents));
  write_endpoints(page, "Inputs", inspection.inputs);
  write_endpoints(page, "Outputs", inspection.outputs);
  page.gap();
  const auto needed = std::ranges::count(inspection.ops, true, &PlannedOp::needed);
  page.line("Ops", needed == std::ssize(inspection.ops)
                       ? ""
                       : fmt::format(", of which the outputs need {}", needed));
  page.paragraph("  ", tally(inspection.op_counts));
  write_obstacles(page, inspection);
  write_plan(page, inspection);
  if (!inspection.notes.empty()) page.gap();
  for (const std::string& note : sentences(inspection.notes)) page.paragraph("Note: ", note);
  return page.text();
}

}  // namespace opdiff::reports
