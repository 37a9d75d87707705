#include "watch/taint.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "watch/limits.h"

namespace opdiff::watch {
namespace {

constexpr size_t kept_first_hops = 6;
constexpr size_t kept_hops = 10;
constexpr int grossly_wrong = 3;

int severity_of(const Taint& taint) {
  const Suspect& suspect = taint.suspect->facts;
  const Deviation& deviation = taint.deviation;
  if (taint.suspect->finding->is_allowed) return 0;
  if (deviation.nan > 0) return suspect.event == Event::received ? 5 : 6;
  if (suspect.event == Event::mask_overflow) return 1;
  if (!deviation.is_finite()) return suspect.event == Event::received ? 3 : 4;
  const bool is_large = taint.reference == Reference::wrong ||
                        deviation.drift > tolerance_of(suspect.result.dtype) ||
                        (suspect.event == Event::lost_constant && taint.hops < 3);
  return is_large ? grossly_wrong : 2;
}

bool is_same_line(const Site& a, const Site& b) {
  return a.phase == b.phase && a.source && b.source && a.source->number == b.source->number &&
         a.source->file == b.source->file;
}

// One hop a line, unless the values change from finite to infinite to NaN within it.
bool says_the_same(const Hop& a, const Hop& b) {
  return is_same_line(a.site, b.site) && (a.nan > 0) == (b.nan > 0) && (a.inf > 0) == (b.inf > 0);
}

}  // namespace

void Taint::forget_fp64() {
  reference = Reference::same;
  deviation.true_inf += std::exchange(deviation.false_inf, 0);
}

void Taint::absorb(const Taint& other) {
  const auto hide = [&](const std::shared_ptr<Finding>& finding) {
    if (finding != suspect->finding && std::ranges::find(hidden, finding) == hidden.end())
      hidden.push_back(finding);
  };
  std::ranges::for_each(other.hidden, hide);
  const bool is_given_mask =
      other.suspect->facts.event == Event::received && other.deviation.nan == 0;
  if (severity_of(other) >= grossly_wrong && !is_given_mask) hide(other.suspect->finding);
}

bool outranks(const Taint& a, const Taint& b) {
  const auto rank_of = [](const Taint& taint) {
    const int severity = severity_of(taint);
    return std::tuple(severity, severity == 2 ? taint.deviation.drift : 0, -taint.suspect->order);
  };
  return rank_of(a) > rank_of(b);
}

Taint passed_on(Taint taint, const Site& site, const Deviation& deviation) {
  const Hop hop{site, deviation.nan, deviation.false_inf + deviation.true_inf, deviation.drift};
  taint.deviation = deviation;
  taint.is_computed =
      taint.is_computed || (site.kind != OpKind::movement && site.kind != OpKind::fill);
  taint.is_loss = taint.is_loss || site.kind == OpKind::loss;
  ++taint.hops;
  if (!taint.path.empty() && says_the_same(*taint.path.back(), hop)) return taint;
  if (taint.path.size() == kept_hops) taint.path.erase(taint.path.begin() + kept_first_hops);
  taint.path.push_back(std::make_shared<const Hop>(hop));
  return taint;
}

}  // namespace opdiff::watch
