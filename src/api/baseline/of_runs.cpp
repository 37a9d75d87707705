#include <algorithm>
#include <map>
#include <set>

#include "api/baseline/baseline.h"
#include "api/baseline/same_ops.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/phrases.h"

namespace opdiff::api {
namespace {

using Changes = std::vector<BaselineChange>;
using Kind = BaselineChange::Kind;
using About = BaselineChange::Subject;

// Two machines round differently, so a figure must grow by this share to be worse.
constexpr double baseline_slack = 0.1;
// Figures that break no limit are mentioned if they change by this factor.
constexpr double notable_factor = 2;

struct Fault {
  OpName op;
  std::string cause;  // empty for the culprit of another sample, of which only the op is known
  Effect effect;
};

std::vector<Fault> faults_of(const RunReport& report) {
  std::vector<Fault> faults;
  std::set<std::pair<std::string, std::string>> listed;
  std::set<std::string> blamed;
  const auto add = [&](const OpName& op, std::string_view cause, Effect effect) {
    if (listed.emplace(op.name, cause).second) faults.push_back({op, std::string(cause), effect});
    if (effect == Effect::harmful) blamed.insert(op.name);
  };
  if (report.culprit) add(report.culprit->op, name_of(report.culprit->cause), Effect::harmful);
  for (const Finding& finding : report.findings)
    add(finding.op, name_of(finding.cause), finding.effect);
  for (const SampleReport& sample : report.samples) {
    if (sample.culprit && !blamed.contains(sample.culprit->name))
      add(*sample.culprit, "", Effect::harmful);
  }
  return faults;
}

bool is_build_up(const RunReport& report) { return report.culprit && !report.culprit->dominates; }

using Places = std::multimap<std::string, size_t>;

// Among the old faults of the op that had that name.
std::optional<size_t> same_fault(const Fault& fault, const std::string& name,
                                 const std::vector<Fault>& old, const Places& places) {
  for (auto [x, end] = places.equal_range(name); x != end; ++x) {
    const std::string& cause = old[x->second].cause;
    if (cause == fault.cause || cause.empty() || fault.cause.empty()) return x->second;
  }
  return std::nullopt;
}

void add_gone(const std::vector<Fault>& old, const std::set<size_t>& remaining, Changes& changes) {
  for (size_t at = 0; at < old.size(); ++at) {
    if (old[at].effect == Effect::harmful && !remaining.contains(at))
      changes.push_back({Kind::gone, About::fault, old[at].op, old[at].cause});
  }
}

// `old` is the same fault in the baseline, if it was there.
BaselineChange change_of(const Fault& fault, const Fault* old, const RunReport& before,
                         const RunReport& now) {
  Kind kind = Kind::added;
  if (old != nullptr) {
    const bool is_worse = old->effect == Effect::harmless || (!before.culprit && now.culprit);
    kind = is_worse ? Kind::worse : Kind::known;
  }
  BaselineChange change{kind, About::fault, fault.op, fault.cause};
  change.fails = kind != Kind::known && now.culprit;
  return change;
}

void add_faults(const RunReport& before, const RunReport& now, Changes& changes) {
  const SameOps same(before.ops, now.ops);
  const std::vector<Fault> old = faults_of(before);
  Places places;
  for (size_t at = 0; at < old.size(); ++at) places.emplace(old[at].op.name, at);
  std::set<size_t> remaining;
  const std::vector<Fault> faults = faults_of(now);
  // Where no op dominates, the one that happens to be named means nothing.
  const bool both_build_up = is_build_up(before) && is_build_up(now);
  for (const Fault& fault : faults) {
    if (fault.effect == Effect::harmless) continue;
    const std::optional<std::string> name = same.former_name(fault.op);
    std::optional<size_t> match;
    if (name) match = same_fault(fault, *name, old, places);
    const bool builds_up = both_build_up && (&fault == faults.data() || fault.cause.empty());
    if (builds_up) match = 0;
    const bool was_harmless = match && old[*match].effect == Effect::harmless;
    if (was_harmless && fault.effect == Effect::unknown) continue;
    BaselineChange change = change_of(fault, match ? &old[*match] : nullptr, before, now);
    if (match && !builds_up && name != fault.op.name) change.former_name = name.value_or("");
    if (match) remaining.insert(*match);
    changes.push_back(change);
  }
  // What did not run may still be there.
  if (!now.obstacle || before.obstacle) add_gone(old, remaining, changes);
}

// Outputs keep their order more surely than their names, unless some have come or gone.
std::vector<const OutputReport*> former_outputs(const RunReport& before, const RunReport& now) {
  std::map<std::string, const OutputReport*> by_name;
  for (const OutputReport& output : before.outputs) by_name.emplace(output.tensor.name, &output);
  std::vector<const OutputReport*> former;
  for (const OutputReport& output : now.outputs) {
    const auto found = by_name.find(output.tensor.name);
    former.push_back(found == by_name.end() ? nullptr : found->second);
  }
  const auto shape = [](const OutputReport& x) { return x.tensor.shape; };
  const bool are_renamed = std::ranges::count(former, nullptr) > 0 &&
                           std::ranges::equal(before.outputs, now.outputs, {}, shape, shape);
  for (size_t at = 0; are_renamed && at < former.size(); ++at) former[at] = &before.outputs[at];
  return former;
}

double non_finite_share(const OutputReport& output) {
  const std::optional<Statistics>& values = output.tensor.target;
  if (!values || values->size() == 0) return 1;
  return static_cast<double>(values->nan + values->inf) / static_cast<double>(values->size());
}

// A figure that is worse the larger it is.
struct Gauge {
  double loss;
  bool is_sound;
  double shown = loss;
};

// `least` is the smallest change that means anything.
void add_gauge(BaselineChange change, std::optional<Gauge> before, Gauge now, double least,
               Changes& changes) {
  change.now = now.shown;
  if (before) change.before = before->shown;
  const auto exceeds = [&](const Gauge& a, const Gauge& b, double factor) {
    return a.loss > factor * b.loss && a.loss - b.loss > least;
  };
  if (!before || before->is_sound) {
    if (now.is_sound && !(before && exceeds(now, *before, notable_factor))) return;
    change.kind = before ? Kind::worse : Kind::added;
  } else if (now.is_sound || exceeds(*before, now, 1 + baseline_slack)) {
    change.kind = Kind::better;
  } else if (exceeds(now, *before, 1 + baseline_slack)) {
    change.kind = Kind::worse;
  }
  change.fails = !now.is_sound && change.kind <= Kind::worse;
  changes.push_back(change);
}

BaselineChange change_of_output(const OutputReport* before, const OutputReport& now) {
  BaselineChange change{Kind::known, About::drift, {now.tensor.name}};
  if (before != nullptr && before->tensor.name != now.tensor.name)
    change.former_name = before->tensor.name;
  return change;
}

Gauge drift_gauge(const OutputReport& output) {
  const double drift = output.is_invalid() ? infinite_drift : output.tensor.drift;
  return {drift, drift <= output.tolerance};
}

void add_drift(const OutputReport* before, const OutputReport& now, Changes& changes) {
  BaselineChange change = change_of_output(before, now);
  if (before == nullptr) return add_gauge(change, std::nullopt, drift_gauge(now), 0, changes);
  if (std::isfinite(drift_gauge(*before).loss) || std::isfinite(drift_gauge(now).loss))
    return add_gauge(change, drift_gauge(*before), drift_gauge(now), now.tolerance / 4, changes);
  change.cause = "inf or NaN";
  add_gauge(change, Gauge{non_finite_share(*before), false}, {non_finite_share(now), false}, 0,
            changes);
}

void add_logits(const OutputReport* before, const OutputReport& now, Changes& changes) {
  if (!now.logits) return;
  BaselineChange change = change_of_output(before, now);
  // The baseline is held to today's limits, which it may not have had.
  std::optional<LogitsReport> old = before != nullptr ? before->logits : std::nullopt;
  if (old) old->limits = now.logits->limits;
  const auto add = [&](About subject, auto gauge, double least) {
    change.subject = subject;
    add_gauge(change, old ? std::optional(gauge(*old)) : std::nullopt, gauge(*now.logits), least,
              changes);
  };
  add(
      About::top1,
      [](const LogitsReport& x) { return Gauge{1 - x.top1(), x.keeps_top1(), x.top1()}; }, 0);
  add(
      About::kl, [](const LogitsReport& x) { return Gauge{x.kl, x.keeps_kl()}; },
      now.logits->limits.max_kl.value_or(4e-4) / 4);
}

// The report's outputs are those of one sample, and another may be the one that got worse.
void add_samples(const RunReport& before, const RunReport& now, Changes& changes) {
  if (std::max(now.samples.size(), before.samples.size()) < 2 || !before.culprit ||
      now.outputs.empty())
    return;
  const double tolerance = std::ranges::min(now.outputs, {}, &OutputReport::tolerance).tolerance;
  std::map<std::string, const SampleReport*> by_name;
  for (const SampleReport& sample : before.samples) by_name.emplace(sample.name, &sample);
  double worst = 0;
  for (const SampleReport& sample : before.samples) worst = std::max(worst, sample.drift);
  for (size_t at = 0; at < now.samples.size(); ++at) {
    const SampleReport& sample = now.samples[at];
    if (sample.verdict != Verdict::diverged || sample.drift <= tolerance) continue;
    const SampleReport* old = by_name.contains(sample.name) ? by_name.at(sample.name) : nullptr;
    if (old == nullptr && before.samples.size() == now.samples.size()) old = &before.samples[at];
    const Gauge was =
        old != nullptr ? Gauge{old->drift, old->verdict != Verdict::diverged} : Gauge{worst, false};
    Changes found;
    add_gauge({Kind::known, About::drift, {"sample " + sample.name}}, was, {sample.drift, false},
              tolerance / 4, found);
    std::ranges::copy_if(found, std::back_inserter(changes), &BaselineChange::fails);
  }
}

void add_headroom(const RunReport& before, const RunReport& now, Changes& changes) {
  if (!before.headroom || !now.headroom || now.headroom->format != Format::fp16 ||
      before.headroom->format != Format::fp16)
    return;
  const double was = before.headroom->factor;
  const double is = now.headroom->factor;
  if (is * notable_factor < was || is > notable_factor * was)
    changes.push_back({is < was ? Kind::worse : Kind::better, About::headroom, now.headroom->op, "",
                       "", was, is});
}

void add_gaps(const RunReport& before, const RunReport& now, Changes& changes) {
  if (!now.obstacle) return;
  const auto add = [&](bool is_known, const std::string& what) {
    changes.push_back({.kind = is_known ? Kind::known : Kind::added,
                       .subject = About::gap,
                       .cause = what,
                       .fails = !is_known});
  };
  // A run that tested nothing never passes.
  const bool could_be_known = before.obstacle && !now.outputs.empty();
  if (now.unsupported.empty()) {
    const std::string reason = sentence(*now.obstacle);
    return add(could_be_known && reports::sentence_or_empty(before.obstacle) == reason, reason);
  }
  for (const Unsupported& kind : now.unsupported) {
    const auto old = std::ranges::find(before.unsupported, kind.type, &Unsupported::type);
    add(could_be_known && old != before.unsupported.end() && old->ops.size() >= kind.ops.size(),
        kind.type + " is unsupported");
  }
}

}  // namespace

BaselineReport changes_since(const RunReport& before, const RunReport& now,
                             const std::string& path) {
  BaselineReport baseline{path};
  if (reports::arithmetic_phrase(before.target) != reports::arithmetic_phrase(now.target))
    baseline.other_target = reports::what_was_tested(before);
  add_faults(before, now, baseline.changes);
  const std::vector<const OutputReport*> former = former_outputs(before, now);
  // The outputs are those of the first sample that diverges, which may now be another.
  const bool is_other_sample = before.culprit && now.culprit && before.sample != now.sample;
  for (size_t at = 0; at < former.size(); ++at) {
    if (!is_other_sample) add_drift(former[at], now.outputs[at], baseline.changes);
    add_logits(former[at], now.outputs[at], baseline.changes);
  }
  add_samples(before, now, baseline.changes);
  add_headroom(before, now, baseline.changes);
  add_gaps(before, now, baseline.changes);
  return concluded(std::move(baseline));
}

}  // namespace opdiff::api
