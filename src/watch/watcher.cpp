#include "watch/watcher.h"

#include <cmath>
#include <utility>

#include "number/dtype.h"
#include "watch/suspicion.h"

namespace opdiff::watch {
namespace {

constexpr size_t most_findings = 1000;
constexpr size_t most_gaps = 100;

const Taint* taint_with(const Call& call, Reference reference) {
  for (const Operand& operand : call.operands) {
    if (operand.taint && operand.taint->reference == reference) return &*operand.taint;
  }
  return nullptr;
}

// A mask means the same as -inf, so it has done its job once the values are finite again. A row
// that is all padding does come out differently then, but holds nothing of meaning.
bool ends_when_finite(const Taint& taint) {
  return taint.reference == Reference::same || taint.suspect->finding->is_allowed ||
         taint.suspect->facts.event == Event::mask_overflow;
}

// Whether that operand could account for a result that deviates so.
bool can_explain(const Taint& taint, const Range& operand, const Deviation& result) {
  if (result.is_finite()) return !ends_when_finite(taint);
  if (result.differing > 0 && taint.reference == Reference::shadow) return true;
  return operand.has_inf || (operand.has_nan && result.nan > 0);
}

const Taint* leading_taint(const Call& call, const std::optional<Deviation>& result = {}) {
  const Taint* leading = nullptr;
  for (const Operand& operand : call.operands) {
    if (!operand.taint || (result && !can_explain(*operand.taint, operand.range, *result)))
      continue;
    if (!leading || outranks(*operand.taint, *leading)) leading = &*operand.taint;
  }
  return leading;
}

Taint joined(Taint taint, const Call& call) {
  for (const Operand& operand : call.operands) {
    if (operand.taint) taint.absorb(*operand.taint);
  }
  return taint;
}

bool can_differ_when_finite(const Call& call) {
  return std::ranges::any_of(call.operands, [](const Operand& operand) {
    return operand.taint && !ends_when_finite(*operand.taint);
  });
}

// A choice among logits that are within their tolerance may flip, and that is nobody's fault.
bool is_choice_among_accepted(const Call& call, DType type) {
  return !is_float(type) && std::ranges::all_of(call.operands, [](const Operand& x) {
    return !x.taint || x.taint->is_accepted;
  });
}

bool has_bad_operand(const Call& call) {
  return std::ranges::any_of(call.operands, [](const Operand& x) {
    return x.range.has_nan || (x.taint && x.range.has_inf);
  });
}

// Such as a clipping factor that Python computed from an infinite norm.
bool scales_by_a_ruined_number(const Call& call) {
  const OpKind kind = call.site.kind;
  return call.site.phase == Phase::optimizer && call.operands.size() == 1 &&
         (kind == OpKind::product || kind == OpKind::division) &&
         std::ranges::any_of(call.scalars, [](double x) { return x == 0 || !std::isfinite(x); });
}

// Unwritten memory is filled with NaN, which a comparison or a choice would swallow.
const Taint* unwritten_choice(const Call& call, DType type) {
  const OpKind kind = call.site.kind;
  if (is_float(type) || kind == OpKind::equality || kind == OpKind::kernel) return nullptr;
  for (const Operand& x : call.operands) {
    if (x.taint && x.range.has_nan && x.taint->suspect->facts.event == Event::unwritten)
      return &*x.taint;
  }
  return nullptr;
}

void raise_effect(Finding& finding, Effect effect) {
  finding.effect = std::max(finding.effect, effect);
}

void raise_effect(const Taint& taint, Effect effect) {
  raise_effect(*taint.suspect->finding, effect);
}

double share_moved(const Culprit& culprit) {
  return culprit.movement ? culprit.movement->moved / culprit.movement->wanted : 1;
}

// The one that moved least stands for all.
Culprit worst_of(const std::vector<Culprit>& stalled) {
  const auto worst = std::ranges::min_element(stalled, {}, share_moved);
  Culprit culprit = *worst;
  for (const Culprit& other : stalled) {
    if (&other != &*worst && culprit.movement)
      culprit.movement->others.push_back(other.arrival.name);
  }
  return culprit;
}

}  // namespace

bool Watcher::needs_fp64(const Call& call, bool is_finite) {
  if (taint_with(call, Reference::wrong) || taint_with(call, Reference::unknown)) return false;
  if (can_differ_when_finite(call) || !call.lost.empty()) return true;
  if (is_finite) return false;
  const Taint* leading = leading_taint(call);
  return leading == nullptr || leading->reference == Reference::shadow ||
         leading->deviation.nan == 0;
}

const Taint* Watcher::surely_wrong(const Call& call) const {
  if (const Taint* wrong = taint_with(call, Reference::wrong)) return wrong;
  return escaped_ && is_escape_float_ && scales_by_a_ruined_number(call) ? &*escaped_ : nullptr;
}

bool Watcher::is_heir(const Call& call) const {
  return surely_wrong(call) != nullptr || has_bad_operand(call);
}

std::optional<Taint> Watcher::pass_on(const Call& call, DType type, NonFiniteCounts counts) {
  if (is_choice_among_accepted(call, type)) return {};
  const Deviation deviation{.nan = counts.nan, .true_inf = counts.inf};
  const Taint* wrong = surely_wrong(call);
  if (!wrong) wrong = unwritten_choice(call, type);
  if (wrong) {
    Taint taint = joined(passed_on(*wrong, call.site, deviation), call);
    taint.reference = Reference::wrong;
    return taint;
  }
  const Taint* leading = leading_taint(call, deviation);
  if (!leading) return {};
  if (deviation.is_finite()) {
    lose_track(*leading, call.site);
    return {};
  }
  Taint taint = joined(passed_on(*leading, call.site, deviation), call);
  if (taint.reference == Reference::shadow) taint.reference = Reference::unknown;
  return taint;
}

Watcher::Outcome Watcher::follow(const Call& call, const Result& result, std::span<double> shadow) {
  const Evaluation& values = result.values;
  if (is_choice_among_accepted(call, values.dtype)) return {};
  if (!values.on_real.empty() && !surely_wrong(call)) return follow_in_fp64(call, result, shadow);
  const Deviation deviation = deviation_of(values.real, values.real);
  std::optional<Suspect> suspect = is_heir(call) ? std::nullopt : suspect_by_values(call, result);
  if (!suspect) return {pass_on(call, values.dtype, {deviation.nan, deviation.true_inf})};
  const bool is_exact = suspect->event == Event::received || deviation.true_inf == 0;
  const Reference reference = is_exact ? Reference::same : Reference::unknown;
  return {open(std::move(*suspect), call.is_allowed, reference, deviation), true};
}

Watcher::Outcome Watcher::follow_in_fp64(const Call& call, const Result& result,
                                         std::span<double> shadow) {
  const Damage damage = carry_shadow(result.values, call.lost, shadow);
  const Deviation deviation = deviation_of(result.values.real, shadow);
  const Reference reference = deviation.differing > 0 ? Reference::shadow : Reference::same;
  const Taint* leading = leading_taint(call, deviation);
  const bool is_inherited =
      leading != nullptr && (deviation.is_finite() ? deviation.differing > 0
                                                   : deviation.differing > 0 || deviation.nan > 0 ||
                                                         leading->deviation.true_inf > 0);
  std::optional<Taint> own;
  if (std::optional<Suspect> suspect = suspect_by_fp64(call, result, damage, shadow)) {
    own = open(std::move(*suspect), call.is_allowed, reference, deviation);
    if (!is_inherited) return {own, true};
    if (outranks(*own, *leading)) return {joined(*own, call), true};
  }
  if (!is_inherited) return {};
  Taint taint = joined(passed_on(*leading, call.site, deviation), call);
  if (own) taint.absorb(*own);
  taint.reference = reference;
  return {taint};
}

void Watcher::lose_track(const Taint& taint, const Site& site) {
  if (taint.is_accepted || ends_when_finite(taint)) return;
  raise_effect(taint, Effect::unknown);
  add_gap({GapKind::no_fp64, site.type, site.source});
}

Taint Watcher::mark(Event event, const Call& call, const Result& tensor) {
  const Evaluation& values = tensor.values;
  const bool has_shadow = !values.on_shadow.empty();
  return open(suspect_of_tensor(event, call, tensor), call.is_allowed,
              has_shadow ? Reference::shadow : Reference::same,
              deviation_of(values.real, has_shadow ? values.on_shadow : values.real));
}

std::shared_ptr<Finding> Watcher::finding_at(const Site& site, Event event, Cause cause,
                                             bool is_allowed) {
  const Line line = site.source.value_or(Line{});
  const FindingKey key{is_allowed ? "allowed " + site.op : site.op, line.file, line.number,
                       site.phase, event};
  const auto known = findings_by_place_.find(key);
  std::shared_ptr<Finding> finding = known == findings_by_place_.end() ? nullptr : known->second;
  if (!finding) {
    finding = std::make_shared<Finding>(Finding{site, event, cause});
    finding->is_allowed = is_allowed;
    if (findings_.size() < most_findings) {
      findings_by_place_.emplace(key, finding);
      findings_.push_back(finding);
    }
  }
  ++finding->times;
  return finding;
}

Taint Watcher::open(Suspect suspect, bool is_allowed, Reference reference,
                    const Deviation& deviation) {
  const Site& site = suspect.site;
  const auto finding = finding_at(site, suspect.event, suspect.cause, is_allowed);
  const bool is_loss = site.kind == OpKind::loss;
  auto opened = std::make_shared<OpenSuspect>(OpenSuspect{std::move(suspect), finding, opened_++});
  if (suspects_.size() == suspects_.capacity())
    std::erase_if(suspects_, [](const auto& each) { return each.expired(); });
  suspects_.push_back(opened);
  return {.suspect = opened, .reference = reference, .deviation = deviation, .is_loss = is_loss};
}

bool Watcher::has_met_non_finite() const {
  if (!culprit_) return false;
  const Arrival& arrival = culprit_->arrival;
  return arrival.sink == Sink::loss_scale ||
         (std::isinf(arrival.drift) && arrival.target.nan + arrival.target.inf > 0);
}

bool Watcher::reach(const Taint& taint, const SinkValues& values) {
  std::optional<Arrival> arrival = harmful_arrival(taint, values);
  if (!arrival) return false;
  convict(taint, std::move(*arrival));
  return !taint.suspect->finding->is_allowed;
}

void Watcher::convict(const Taint& taint, Arrival arrival) {
  raise_effect(taint, Effect::harmful);
  if (taint.suspect->finding->is_allowed) return;
  for (const auto& finding : taint.hidden) raise_effect(*finding, Effect::unknown);
  if (culprit_) return;
  culprit_ = Culprit{taint.suspect->facts, {}, taint.hops, std::move(arrival)};
  for (const auto& hop : taint.path) culprit_->path.push_back(*hop);
  evidence_ = taint.suspect->evidence;
}

void Watcher::escape(const Taint& taint, const SinkValues& values) {
  const Suspect& suspect = taint.suspect->facts;
  if ((taint.is_loss || values.sink == Sink::loss) && suspect.site.phase == Phase::forward) {
    SinkValues loss = values;
    loss.sink = Sink::loss;
    reach(taint, loss);
    return;
  }
  if (suspect.event == Event::unwritten) {
    reach(taint, values);
    return;
  }
  // A program may well log the norm of gradients that its scaler has thrown away.
  if (taint.suspect->finding->is_allowed || taint.suspect->order <= latest_skipped_) return;
  if (harmful_arrival(taint, values) && (!escaped_ || !outranks(*escaped_, taint))) {
    escaped_ = taint;
    is_escape_float_ = is_float(values.dtype);
  }
}

void Watcher::skip_step(std::span<const Taint> gradients) {
  latest_skipped_ = opened_ - 1;
  if (gradients.empty()) return;
  // An overflow may pass with a lower scale; what is NaN in FP64 too will not.
  skipped_for_ = *std::ranges::min_element(gradients, [](const Taint& a, const Taint& b) {
    const auto is_invalid = [](const Taint& x) { return x.suspect->facts.cause == Cause::invalid; };
    return is_invalid(a) == is_invalid(b) ? outranks(a, b) : is_invalid(a);
  });
  escaped_.reset();
}

void Watcher::set_loss_scale(double scale, int64_t step) {
  if (!skipped_for_) return;
  latest_skipped_ = opened_ - 1;
  ++skipped_for_->suspect->finding->skipped_steps;
  if (scale < 1) {
    convict(*skipped_for_,
            {Sink::loss_scale, "", step, summarise(std::array{scale}), {}, infinite_drift});
  }
  skipped_for_.reset();
}

void Watcher::end_step() {
  if (escaped_ && !skipped_for_) raise_effect(*escaped_, Effect::unknown);
  escaped_.reset();
}

void Watcher::judge_updates(const UpdatedTensor& tensor) {
  std::optional<Movement> movement = stalled_movement(tensor);
  if (!movement || stalled_.size() == most_findings) return;
  Suspect suspect{tensor.site, Event::lost_updates, Cause::rounding};
  suspect.result = {tensor.name, tensor.dtype, tensor.shape, summarise(tensor.real)};
  suspect.reference = summarise(tensor.reference);
  Arrival arrival{Sink::tensor, tensor.name, tensor.site.step, suspect.result.statistics,
                  suspect.reference};
  arrival.drift = deviation_of(tensor.real, tensor.reference, tensor.start).drift;
  arrival.tolerance = 0.9;
  stalled_.push_back({std::move(suspect), {}, 0, std::move(arrival), std::move(movement)});
}

void Watcher::add_gap(Gap gap) {
  const bool is_known = std::ranges::any_of(
      gaps_, [&](const Gap& known) { return known.kind == gap.kind && known.name == gap.name; });
  const auto of_its_kind = std::ranges::count(gaps_, gap.kind, &Gap::kind);
  if (!is_known && std::cmp_less(of_its_kind, most_gaps)) gaps_.push_back(std::move(gap));
}

WatchReport Watcher::report(WatchReport run, int64_t sinks) const {
  run.culprit = culprit_;
  run.checked_ops = checked_ops_;
  run.gaps = gaps_;
  run.ranges = history_.ranges();
  for (const auto& finding : findings_) {
    const bool is_open = std::ranges::any_of(suspects_, [&](const auto& weak) {
      const auto suspect = weak.lock();
      return suspect && suspect->finding == finding;
    });
    const bool has_escaped = escaped_ && escaped_->suspect->finding == finding;
    const bool was_cut_short = is_open && (culprit_ || run.ending != Ending::finished);
    const bool is_unjudged =
        sinks == 0 && !finding->is_allowed && finding->event != Event::mask_overflow;
    run.findings.push_back(*finding);
    if (has_escaped || was_cut_short || is_unjudged)
      raise_effect(run.findings.back(), Effect::unknown);
    if (is_unjudged && (run.gaps.empty() || run.gaps.back().kind != GapKind::no_sinks))
      run.gaps.push_back({GapKind::no_sinks});
  }
  if (!stalled_.empty()) {
    const Culprit stalled = worst_of(stalled_);
    run.findings.push_back({stalled.suspect.site, Event::lost_updates, Cause::rounding,
                            Effect::harmful, std::ssize(stalled_)});
    if (!run.culprit) run.culprit = stalled;
  }
  if (run.ops == 0 && std::ranges::count(gaps_, GapKind::no_ops, &Gap::kind) == 0)
    run.gaps.push_back({GapKind::no_ops});
  const int64_t rank = run.ranks.at(0);
  for (Finding& finding : run.findings) finding.rank = rank;
  if (run.culprit) run.culprit->suspect.rank = rank;
  run.verdict = verdict_of(run);
  return run;
}

Verdict verdict_of(const WatchReport& report) {
  if (report.culprit) return Verdict::diverged;
  const bool is_whole = report.ending == Ending::finished &&
                        std::ranges::none_of(report.gaps, &Gap::could_hide_a_fault);
  return is_whole ? Verdict::agree : Verdict::incomplete;
}

}  // namespace opdiff::watch
