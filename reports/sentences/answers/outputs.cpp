#include "reports/sentences/answers/outputs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/text.h"
#include "reports/sentences/facts.h"

namespace opdiff::reports {
namespace {

bool is_cache_entry(const OutputReport& output) {
  const std::string name = lowercase(output.tensor.name);
  return !output.logits && !output.is_gradient &&
         std::ranges::any_of(words_of("present past_key key_values cache"),
                             [&](auto word) { return name.find(word) != std::string::npos; });
}

auto gravity_of(const OutputReport& output) {
  return std::pair(!output.is_sound(), output.tensor.drift);
}

Page::Row output_row(const ShownOutput& shown) {
  const OutputReport& output = *shown.worst;
  std::vector<std::string> remarks;
  if (shown.count > 1) remarks.push_back("at worst, in " + output.tensor.name);
  if (output.part) remarks.push_back("in its part " + output.part->tensor);
  if (output.stand_in) remarks.emplace_back("as far as the run got");
  if (output.tensor.is_hole) remarks.emplace_back("computed from the last recorded tensors");
  if (!output.exemptions.empty())
    remarks.push_back("not counting " + exemptions_phrase(output.exemptions));
  return {shown.name(), to_string(output.tensor.shape), number(output.tensor.drift),
          listed(remarks)};
}

std::string in_sample(const RunReport& result, size_t sample) {
  return result.samples.size() > 1 ? " in " + result.samples.at(sample).name : "";
}

std::string logits_sentence(const RunReport& result, const LogitsReport& logits) {
  const std::string kept =
      logits.changed == 0
          ? fmt::format("the top choice is the same at {}",
                        logits.positions == 1 ? "its one position"
                                              : fmt::format("all {} positions", logits.positions))
          : fmt::format("the top choice changes at {} of {} (top-1 agreement {})", logits.changed,
                        counted(logits.positions, "position"), share_phrase(logits.top1()));
  const WorstPosition& worst = logits.worst;
  std::string text = fmt::format("{}, and the {}KL divergence is {}.", kept,
                                 logits.positions > 1 ? "mean " : "", number(logits.kl));
  if (logits.positions == 1 || worst.kl == 0) return text;
  text += fmt::format(" The worst position is {}{}, with {}", to_string(worst.index),
                      in_sample(result, worst.sample), number(worst.kl));
  if (worst.target_choice < 0 || worst.target_choice == worst.reference_choice) return text + '.';
  return fmt::format("{}: it picks {} in place of {}.", text, worst.target_choice,
                     worst.reference_choice);
}

}  // namespace

std::string ShownOutput::name() const {
  return count > 1 ? fmt::format("the cache ({} tensors)", count) : worst->tensor.name;
}

std::vector<ShownOutput> shown_outputs(const std::vector<OutputReport>& outputs) {
  std::vector<ShownOutput> shown;
  ShownOutput cache{nullptr, 0};
  for (const OutputReport& output : outputs) {
    if (!is_cache_entry(output)) {
      shown.push_back({&output});
    } else if (cache.count++ == 0 || gravity_of(output) > gravity_of(*cache.worst)) {
      cache.worst = &output;
    }
  }
  std::ranges::stable_sort(shown, {}, [](const ShownOutput& x) {
    return std::pair(!x.worst->logits, x.worst->is_gradient);
  });
  if (cache.count > 0) shown.push_back(cache);
  return shown;
}

std::vector<Page::Row> outputs_table(const std::vector<OutputReport>& outputs, size_t most) {
  if (outputs.empty()) return {};
  std::vector<ShownOutput> shown = shown_outputs(outputs);
  if (shown.size() > most) {
    std::ranges::stable_sort(shown, std::greater(), [](const ShownOutput& x) {
      return std::pair(x.worst->logits.has_value(), gravity_of(*x.worst));
    });
  }
  std::vector<Page::Row> rows{{"output", "shape", "drift"}};
  for (const ShownOutput& output : std::span(shown).first(std::min(shown.size(), most)))
    rows.push_back(output_row(output));
  if (shown.size() > most) rows.push_back({fmt::format("and {} more", shown.size() - most)});
  return rows;
}

std::string share_phrase(double share) {
  const int digits = share < 1 ? std::max(3, 1 - static_cast<int>(std::log10(1 - share))) : 1;
  return fmt::format("{:.{}g}", share, digits + (share > 0.999 ? 1 : 0));
}

std::string broken_limits(const LogitsReport& logits) {
  std::vector<std::string> parts;
  if (!logits.keeps_top1()) {
    parts.push_back(fmt::format("top-1 agreement is {}, under the limit of {}",
                                share_phrase(logits.top1()), logits.limits.min_top1.value_or(0)));
  }
  if (!logits.keeps_kl()) {
    parts.push_back(fmt::format("KL divergence is {}, over the limit of {}", number(logits.kl),
                                number(logits.limits.max_kl.value_or(0))));
  }
  return fmt::format("{}", fmt::join(parts, ", and whose "));
}

void add_logits_sections(const RunReport& result, std::vector<Section>& sections) {
  constexpr int most = 3;
  int count = 0;
  for (const OutputReport& output : result.outputs) {
    // What NaN has reached has no choice to speak of.
    if (!output.logits || output.logits->positions == 0 || std::isinf(output.tensor.drift))
      continue;
    if (++count > most) break;
    sections.push_back(
        {count == 1 ? "Logits" : "",
         fmt::format("In {}, {}", output.tensor.name, logits_sentence(result, *output.logits))});
  }
}

void add_headroom_section(const RunReport& result, std::vector<Section>& sections) {
  // A wide format's is astronomical, and a culprit's overflow has been described.
  if (!result.headroom || result.fix || result.headroom->factor <= 1 - 1e-9 ||
      (result.culprit && result.culprit->cause == Cause::overflow) ||
      (result.headroom->format != Format::fp16 && result.headroom->factor > 1e6))
    return;
  const Headroom& headroom = *result.headroom;
  const std::string where = origin(headroom.op.source);
  sections.push_back(
      {"Headroom",
       fmt::format("{}× before a harmful overflow: {} reaches {}{}, and {} ends at {}.{}",
                   number(headroom.factor), op_phrase(headroom.op, {}), number(headroom.magnitude),
                   in_sample(result, headroom.sample), uppercase(name_of(headroom.format)),
                   number(traits(headroom.format).largest),
                   where.empty() ? "" : fmt::format(" That is in {}.", where))});
}

std::string spread_sentence(const RunReport& result) {
  std::vector<double> drifts;
  const SampleReport* worst = nullptr;
  for (const SampleReport& sample : result.samples) {
    if (sample.verdict == Verdict::incomplete || std::isnan(sample.drift)) continue;
    drifts.push_back(sample.drift);
    if (worst == nullptr || sample.drift > worst->drift) worst = &sample;
  }
  std::ranges::sort(drifts);
  if (drifts.size() < 3 || drifts.front() == drifts.back()) return {};
  const double median = (drifts[drifts.size() / 2] + drifts[(drifts.size() - 1) / 2]) / 2;
  return fmt::format("The drifts run from {} to {}{}, and their median is {}.",
                     number(drifts.front()), number(drifts.back()),
                     result.culprit ? fmt::format(" in {}", worst->name) : "", number(median));
}

}  // namespace opdiff::reports
