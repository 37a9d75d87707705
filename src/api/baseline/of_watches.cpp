#include "api/baseline/baseline.h"
#include "reports/watch/phrases.h"
#include "reports/watch/sentences.h"

namespace opdiff::api {
namespace {

// Edits move lines and reword them, so either the line's text or its number must be as it was.
bool is_same_fault(const watch::Suspect& a, const watch::Suspect& b) {
  if (a.cause != b.cause || a.site.type != b.site.type || a.site.phase != b.site.phase)
    return false;
  if (!a.site.source || !b.site.source) return a.site.module == b.site.module;
  const watch::Line& x = *a.site.source;
  const watch::Line& y = *b.site.source;
  const bool has_texts = !x.text.empty() && !y.text.empty();
  return x.function == y.function &&
         ((has_texts && x.text == y.text &&
           (a.site.module == b.site.module || x.short_file == y.short_file)) ||
          (x.short_file == y.short_file && a.site.module == b.site.module &&
           (x.number == y.number || !has_texts)));
}

BaselineChange change_of_fault(BaselineChange::Kind kind, const watch::Suspect& suspect) {
  return {kind,
          BaselineChange::Subject::fault,
          {suspect.site.source ? watch::op_at(suspect.site) : suspect.site.type,
           "",
           {suspect.site.module}},
          std::string(name_of(suspect.cause))};
}

// It is worse if it comes in under half the steps.
BaselineChange change_of_known(const watch::Suspect& before, const watch::Suspect& now) {
  using Kind = BaselineChange::Kind;
  const bool is_worse = now.site.step + 1 < before.site.step / 2;
  BaselineChange change = change_of_fault(is_worse ? Kind::worse : Kind::known, now);
  change.before = before.site.step;
  change.now = now.site.step;
  change.fails = is_worse;
  return change;
}

}  // namespace

BaselineReport changes_since(const watch::WatchReport& before, const watch::WatchReport& now,
                             const std::string& path) {
  using Kind = BaselineChange::Kind;
  BaselineReport baseline{path};
  if (before.precision != now.precision && before.ops > 0)
    baseline.other_target = watch::short_name(before.precision);
  const bool remains =
      before.culprit && now.culprit && is_same_fault(before.culprit->suspect, now.culprit->suspect);
  if (remains) {
    baseline.changes.push_back(change_of_known(before.culprit->suspect, now.culprit->suspect));
  } else if (now.culprit) {
    baseline.changes.emplace_back(change_of_fault(Kind::added, now.culprit->suspect)).fails = true;
  }
  if (before.culprit && now.verdict == Verdict::agree)
    baseline.changes.push_back(change_of_fault(Kind::gone, before.culprit->suspect));
  const auto add_gap = [&](bool is_known, const std::string& what) {
    baseline.changes.push_back({.kind = is_known ? Kind::known : Kind::added,
                                .subject = BaselineChange::Subject::gap,
                                .cause = what,
                                .fails = !is_known});
  };
  for (const watch::Gap& gap : now.gaps) {
    if (!gap.could_hide_a_fault()) continue;
    const auto is_it = [&](const watch::Gap& x) {
      return x.kind == gap.kind && x.name == gap.name;
    };
    add_gap(now.ops > 0 && std::ranges::any_of(before.gaps, is_it), watch::reason_of(gap));
  }
  // After a divergence, the program's failure is most likely its result.
  if (now.ending >= watch::Ending::failed && (!remains || before.ending != now.ending))
    add_gap(false, now.ending == watch::Ending::failed ? "the program failed"
                                                       : "the program was interrupted");
  if (now.verdict == Verdict::incomplete && before.verdict != Verdict::incomplete)
    baseline.outcome = Verdict::incomplete;
  return concluded(std::move(baseline));
}

}  // namespace opdiff::api
