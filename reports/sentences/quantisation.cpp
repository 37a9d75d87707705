#include "reports/sentences/quantisation.h"

#include <fmt/ranges.h>

#include "core/text.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/phrases.h"

namespace opdiff {
namespace reports {
namespace {

std::string tensor_words(fact::QuantisedTensor tensor) {
  return words_for(tensor, {"its activations", "its weights", "its results"});
}

std::string decibels(std::optional<double> sqnr) {
  if (!sqnr) return "-";
  return std::isinf(*sqnr) && *sqnr > 0 ? "exact" : fmt::format("{:.1f} dB", *sqnr);
}

std::string outlier_channels(const fact::OutlierChannels& x) {
  const bool is_one = x.channels.size() == 1;
  return fmt::format(
      "{}channel{} {} of {} {} {}, where a usual channel reaches {}. {} the scale, and so the "
      "other channels get too few steps",
      x.are_outputs ? "output " : "", is_one ? "" : "s", fmt::join(x.channels, ", "),
      tensor_words(x.tensor), is_one ? "reaches" : "reach", number(x.largest), number(x.typical),
      is_one ? "That outlier sets" : "Those outliers set");
}

std::string clipped_values(const fact::ClippedValues& x) {
  const std::string start = fmt::format("{} of {} {}", percent(x.share), tensor_words(x.tensor),
                                        x.saturates ? "are clipped" : "become NaN or infinite");
  if (x.limit == 0 && x.largest == 0) return start + ", since the scales are rounded down";
  return fmt::format("{}: they reach {}, and the fixed scale ends at {}", start, number(x.largest),
                     number(x.limit));
}

struct CauseWording {
  std::string operator()(const fact::Text& x) const { return x.text; }
  std::string operator()(const fact::OutlierChannels& x) const { return outlier_channels(x); }
  std::string operator()(const fact::ClippedValues& x) const { return clipped_values(x); }
  std::string operator()(const fact::CoarseSteps& x) const {
    return fmt::format("the ordinary rounding of {}, which keep a signal-to-noise ratio of {}",
                       tensor_words(x.tensor), decibels(x.sqnr));
  }
  std::string operator()(const fact::SmallValuesLost& x) const {
    return fmt::format("{} of {} become 0, since they share a scale with much larger values",
                       percent(x.share), tensor_words(x.tensor));
  }
  std::string operator()(const fact::BiasClipped& x) const {
    return fmt::format(
        "its bias \"{}\" does not fit INT32 at the scale of its weights times that of its input: "
        "{} "
        "clipped, the worst at {} from {} to {}",
        x.name, x.count == 1 ? "1 value is" : fmt::format("{} values are", x.count),
        to_string(x.worst.index), number(x.worst.reference), number(x.worst.target));
  }
  std::string operator()(const fact::NarrowSums& x) const {
    return fmt::format("{}: its result is off by {}, and with wide sums by {}",
                       x.in_pairs ? "its sums of two products saturate at 16 bits"
                                  : "its sums stay in the tensor core, which keeps 13 bits of them",
                       number(x.error), number(x.error_with_wide_sums));
  }
};

std::string exclusion_phrase(const QuantisationReport& found) {
  std::vector<std::string> names;
  for (const OpName& op : found.excluded) names.push_back(op.name);
  const auto point = std::ranges::find(found.trade, std::ssize(names), &TradePoint::excluded);
  return fmt::format("leave out {} ({} of the multiplications): {}",
                     counted(std::ssize(names), "op"),
                     percent(point == found.trade.end() ? 0 : point->share), listed(names, 6));
}

}  // namespace

std::string percent(double share) {
  return fmt::format(
      "{}%", share < 0.1 ? fmt::format("{:.2g}", 100 * share) : number(std::round(100 * share)));
}

std::string recipe_phrase(const TargetReport& target) {
  if (target.recipe_settings.empty()) return target.recipe;
  return fmt::format("{} ({})", target.recipe, fmt::join(target.recipe_settings, ", "));
}

std::string recipe_sentence(const RunReport& result) {
  const TargetReport& target = result.target;
  const auto count = std::ranges::count_if(
      result.ops, [](const OpReport& op) { return op.precision && *op.precision < Format::bf16; });
  const std::string scales =
      target.calibration_samples > 0
          ? fmt::format("fixed by {}", counted(target.calibration_samples, "calibration sample"))
          : "taken from each tensor as it arrives";
  const std::string share = fmt::format("Quantised ops: {} of {}.", count, result.ops.size());
  if (target.device) {
    return fmt::format(
        "the recipe {}, with scales {}, on {}. {} The ranking and its cures are emulated.",
        recipe_phrase(target), scales, device_sentence(*target.device), share);
  }
  return fmt::format("CPU emulation of the recipe {}{}, with scales {}; no GPU was used. {}",
                     recipe_phrase(target),
                     target.gpu_model.empty()
                         ? ""
                         : fmt::format(" on the {}'s tensor cores", uppercase(target.gpu_model)),
                     scales, share);
}

std::vector<Page::Row> ranking_table(const RunReport& result, size_t most) {
  if (!result.quantisation || result.quantisation->ranking.empty()) return {};
  const std::vector<Sensitivity>& ranking = result.quantisation->ranking;
  std::vector<Page::Row> rows{{"op", "drift", "weights", "activations", "cause"}};
  for (const Sensitivity& x : std::span(ranking).first(std::min(ranking.size(), most))) {
    rows.push_back({x.op.name, (x.is_measured ? "" : "about ") + number(x.drift),
                    decibels(x.weights_sqnr), decibels(x.activations_sqnr),
                    std::string(name_of(x.kind))});
  }
  if (ranking.size() > most) rows.push_back({fmt::format("and {} more", ranking.size() - most)});
  return rows;
}

std::string ranking_caption(const QuantisationReport& found) {
  return fmt::format(
      "The outputs' drift when only one op is quantised{}, and its operands' signal to noise",
      found.samples > 1 ? fmt::format(", over {} samples", found.samples) : "");
}

std::vector<std::string> ranking_remarks(const RunReport& result) {
  constexpr size_t most = 3;
  std::vector<std::string> remarks;
  if (!result.quantisation || result.fix) return remarks;
  const std::vector<Sensitivity>& ranking = result.quantisation->ranking;
  for (const Sensitivity& x : std::span(ranking).first(std::min(ranking.size(), most))) {
    const bool is_said =
        result.culprit && (result.culprit->op.name == x.op.name ||
                           sentence(result.culprit->evidence).starts_with(sentence(x.why)));
    if (x.kind != LossKind::rounding && !is_said)
      remarks.push_back(fmt::format("In {}, {}.", x.op.name, sentence(x.why)));
  }
  if (!result.quantisation->explains_drift) {
    remarks.emplace_back(
        "The quantisers that opdiff could pair with the original cause under half of the file's "
        "drift, so this ranking leaves the rest out.");
  }
  return remarks;
}

std::vector<Page::Row> trade_table(const RunReport& result, bool bars) {
  constexpr double width = 30;
  if (!result.quantisation || result.quantisation->trade.size() < 2) return {};
  double largest = 0;
  for (const TradePoint& point : result.quantisation->trade)
    largest = std::max(largest, std::isfinite(point.drift) ? point.drift : 0);
  std::vector<Page::Row> rows{{"ops left out", "of the work", "drift"}};
  for (const TradePoint& point : result.quantisation->trade) {
    rows.push_back({std::to_string(point.excluded), percent(point.share), number(point.drift)});
    const double length = largest > 0 ? width * std::min(point.drift / largest, 1.0) : 0;
    if (bars && length >= 0.5) rows.back().emplace_back(std::lround(length), '#');
  }
  return rows;
}

void add_quantisation_sections(const RunReport& result, std::vector<Section>& sections) {
  if (!result.quantisation) return;
  std::vector<std::string> failing;
  const char* label = "What works";
  for (const TriedCure& cure : result.quantisation->cures) {
    const bool excludes = cure.kind == TriedCure::Kind::exclusion;
    std::string what =
        excludes ? exclusion_phrase(*result.quantisation) : shell_command(cure.flags);
    if (result.conversion && !excludes) what += " on the original";
    if (!cure.works) failing.push_back(fmt::format("{} ({})", what, number(cure.drift)));
    if (cure.works)
      sections.push_back(
          {std::exchange(label, ""), fmt::format("Drift {}: {}", number(cure.drift), what)});
  }
  if (!failing.empty())
    sections.push_back({"Not enough", fmt::format("{}", fmt::join(failing, "; "))});
}

}  // namespace reports

std::string sentence(const fact::QuantisationCause& x) {
  return std::visit(reports::CauseWording(), x);
}

}  // namespace opdiff
