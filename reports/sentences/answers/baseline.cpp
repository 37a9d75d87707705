#include "reports/sentences/answers/baseline.h"

#include <fmt/format.h>

#include "core/text.h"
#include "reports/sentences/answers/outputs.h"
#include "reports/sentences/facts.h"

namespace opdiff::reports {
namespace {

std::string fault_change(const BaselineChange& change) {
  // A watched program's op has its place in its name.
  std::string text =
      fmt::format("{} in {}", change.cause.empty() ? "another sample's fault" : change.cause,
                  change.op.type.empty() ? change.op.name : op_phrase(change.op, {}));
  if (!change.op.source.module.empty()) text += ", module " + change.op.source.module;
  if (change.before && change.now && change.before != change.now)
    return fmt::format("{}, now in step {} and not {}", text, *change.now, *change.before);
  return change.kind == BaselineChange::Kind::worse ? text + ", which did no harm before" : text;
}

std::string figure_change(const BaselineChange& change) {
  using enum BaselineChange::Subject;
  const auto figure = change.subject == top1 ? share_phrase : number;
  std::string what = words_for(change.subject, {"", "drift of", "top-1 agreement of",
                                                "KL divergence of", "headroom, least at"});
  if (!change.cause.empty()) what = fmt::format("share of {} in", change.cause);
  const std::string now = figure(change.now.value_or(0));
  std::string text =
      fmt::format("the {} {}{} ", what, change.op.name, change.subject == headroom ? "," : "");
  if (!change.before || figure(*change.before) == now)
    return text + (change.before ? "is still " : "is ") + now;
  text += fmt::format("goes from {} to {}", figure(*change.before), now);
  return change.kind == BaselineChange::Kind::worse && !change.fails
             ? text + ", which breaks no limit"
             : text;
}

}  // namespace

std::string baseline_sentence(const BaselineReport& baseline) {
  const std::string text = words_for(baseline.outcome, {"Passes: no fault is new or worse than in",
                                                        "Fails: a fault is new or worse than in",
                                                        "Incomplete: less was judged than in"});
  return fmt::format(
      "{} {}{}.", text, baseline.path,
      baseline.other_target.empty() ? "" : ", which tested " + baseline.other_target);
}

std::string change_sentence(const BaselineChange& change) {
  if (change.subject == BaselineChange::Subject::gap) return change.cause;
  const std::string text = change.subject == BaselineChange::Subject::fault ? fault_change(change)
                                                                            : figure_change(change);
  return change.former_name.empty()
             ? text
             : fmt::format("{} (it was called {})", text, change.former_name);
}

std::vector<Section> baseline_sections(const BaselineReport& baseline, size_t most) {
  std::vector<Section> sections{{"Baseline", baseline_sentence(baseline)}};
  const size_t shown = std::min(baseline.changes.size(), most);
  for (const BaselineChange& change : std::span(baseline.changes).first(shown))
    sections.push_back({"", fmt::format("{}: {}.", name_of(change.kind), change_sentence(change))});
  if (baseline.changes.size() > shown)
    sections.push_back(
        {"", fmt::format("and {} more, which --json lists", baseline.changes.size() - shown)});
  return sections;
}

}  // namespace opdiff::reports
