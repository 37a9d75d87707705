#include "reports/watch/sentences.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

#include "core/shape.h"
#include "core/text.h"
#include "number/format.h"
#include "reports/sentences/answers/baseline.h"
#include "reports/sentences/sections.h"
#include "reports/watch/cures.h"
#include "reports/watch/phrases.h"

namespace opdiff::watch {
namespace {

double limit_of(DType type) { return traits(format_of(type)).largest; }

std::string first_element(const Suspect& suspect) {
  if (!suspect.result.element) return "";
  std::vector<std::string> operands;
  for (const TensorFacts& operand : suspect.operands) {
    if (operand.element) operands.push_back(operand.name + " = " + number(*operand.element));
  }
  const bool differs = suspect.first_reference && std::isfinite(*suspect.first_reference);
  if (suspect.first_index.empty() && !differs && operands.empty()) return "";
  return fmt::format(" {} {}{}{}.",
                     suspect.first_index.empty()
                         ? "It is"
                         : "The first, at " + to_string(suspect.first_index) + ", is",
                     number(*suspect.result.element),
                     differs ? " instead of " + number(*suspect.first_reference) : "",
                     operands.empty() ? "" : ", from " + listed(operands));
}

std::string maker_of_zeros(const Suspect& suspect) {
  const bool is_known = !suspect.operands.empty() && suspect.operands.back().producer;
  return is_known ? op_at(suspect.operands.back().producer.value_or(Site{})) : "an earlier op";
}

std::string movement_sentence(const Suspect& suspect, const Movement& movement) {
  std::string text = fmt::format(
      "In {} of updates, {} moved by {}, where FP64 would have moved it by {}. The updates are too "
      "small for {} beside values of {}.",
      counted(movement.steps, "step"), movement.name, number(movement.moved),
      number(movement.wanted), short_name(suspect.result.dtype), number(movement.size));
  if (!movement.others.empty()) text += " The same holds for " + listed(movement.others, 4) + ".";
  return text;
}

// "3 of 8 results are"
std::string bad_results(const Suspect& suspect) {
  const int64_t size = suspect.result.statistics.size();
  if (size == 1) return "The result is";
  return fmt::format("{} of {} results {}", suspect.bad_elements, size,
                     suspect.bad_elements == 1 ? "is" : "are");
}

std::string event_sentence(const Suspect& suspect) {
  const Statistics& values = suspect.result.statistics;
  const std::string_view type = short_name(suspect.result.dtype);
  const std::string share = fmt::format("{} of {}", suspect.bad_elements, values.size());
  const std::string bad = non_finite_counts(values.nan, values.inf);
  const std::string related = suspect.related ? op_at(*suspect.related) : "a later op";
  switch (suspect.event) {
    case Event::overflow:
      if (suspect.first_reference &&
          std::abs(*suspect.first_reference) <= limit_of(suspect.result.dtype)) {
        return fmt::format("{} results overflowed inside the op, though {} could hold them.", share,
                           type);
      }
      return fmt::format("{} too large for {}, which ends at {}.", bad_results(suspect), type,
                         number(limit_of(suspect.result.dtype)));
    case Event::mask_overflow:
      return fmt::format("A mask's constant became -inf in {} results in {}.", share, type);
    case Event::undefined:
      return fmt::format("{} NaN, and would be in FP64 too.", bad_results(suspect));
    case Event::pole:
      return fmt::format("{} infinite, and would be in FP64 too.", bad_results(suspect));
    case Event::vanished:
      return fmt::format("{} not finite, because {} had underflowed to zero.", bad_results(suspect),
                         maker_of_zeros(suspect));
    case Event::lost_constant:
      return fmt::format("The constant {} rounds to {} in {}, and {} results lack it.",
                         fmt::format("{:.9g}", suspect.constant.value_or(0)),
                         number(suspect.result.element.value_or(0)), type, share);
    case Event::written_nan: return fmt::format("The program wrote NaN into {} elements.", share);
    case Event::outside_data:
      return fmt::format(
          "{} elements of {} were NaN already. No watched op made them: they came with the data or "
          "the weights, or from code outside {}.",
          share, suspect.result.name, suspect.site.is_tensorflow ? "TensorFlow" : "PyTorch");
    case Event::unseen_write:
      return fmt::format(
          "Code that PyTorch does not see filled this allocation, and left {} in it before {} read "
          "it.",
          bad, related);
    case Event::kernel:
      if (suspect.site.is_tensorflow && suspect.operands.empty()) {
        return fmt::format(
            "It gave {}, but its ops did not when opdiff ran them again one by one, as far as it "
            "could.",
            bad);
      }
      return fmt::format("This kernel wrote {} from sound operands. opdiff cannot see inside it.",
                         bad);
    case Event::received:
      return fmt::format("{} came from another rank, or of the sum over the ranks.", bad);
    case Event::unwritten:
      return fmt::format("{} elements of this allocation had not been written when {} read it.",
                         share, related);
    case Event::stale_copy:
      return fmt::format(
          "It read autocast's cached {} copy of {}, which was made before that weight's last "
          "update. The cache lasts as long as the outermost autocast block{}.",
          type, suspect.result.name,
          suspect.related ? ", which began at " + place_of(suspect.related->source) : "");
    case Event::lost_updates:
    case Event::checked:
    case Event::surrogate: break;
  }
  return "Its updates are lost to rounding.";
}

std::string arrival_sentence(const Arrival& arrival) {
  if (arrival.sink == Sink::loss_scale) {
    return fmt::format(
        "the gradients, so that steps were skipped until the loss scale fell to {} "
        "in step {}.",
        number(arrival.target.max), arrival.step);
  }
  constexpr std::array sinks{"the result of ",
                             "the loss",
                             "the weight ",
                             "the buffer ",
                             "the optimiser's state ",
                             "",
                             "",
                             "",
                             "a number that the program read",
                             "an operand of "};
  const std::string bad = non_finite_counts(arrival.target.nan, arrival.target.inf);
  std::string how = fmt::format("{} off by {}, where {} is allowed",
                                arrival.sink == Sink::weight ? "whose update is" : "which is",
                                number(arrival.drift), number(arrival.tolerance));
  if (std::isinf(arrival.drift)) how = "which is finite, but depends on those values";
  if (std::isinf(arrival.drift) && !bad.empty()) {
    how = arrival.target.size() == 1
              ? fmt::format("which is {}", arrival.target.nan > 0 ? "NaN" : "infinite")
              : fmt::format("with {} among {} values", bad, arrival.target.size());
  }
  return fmt::format("{}{} in step {}, {}.", sinks.at(static_cast<size_t>(arrival.sink)),
                     arrival.sink == Sink::loss ? "" : arrival.name, arrival.step, how);
}

std::string hop_line(const Hop& hop) {
  const std::string bad = non_finite_counts(hop.nan, hop.inf);
  const std::string drift =
      hop.drift > 0 && std::isfinite(hop.drift) ? "finite, off by " + number(hop.drift) : "finite";
  return fmt::format(
      "{}{}{}: {}", op_at(hop.site), hop.site.module.empty() ? "" : " in module " + hop.site.module,
      hop.site.phase == Phase::backward ? " (backward)" : "", bad.empty() ? drift : bad);
}

std::string forward_line(const TensorFacts& value, const Ints& index) {
  const Statistics& all = value.statistics;
  const std::string maker = value.producer ? "The result of " + op_at(*value.producer) : "A value";
  if (value.element) {
    return fmt::format("{} was {}{}.", maker, number(*value.element),
                       index.empty() ? "" : " at " + to_string(index));
  }
  return fmt::format("{} ran from {} to {}, with {}.", maker, number(all.min), number(all.max),
                     counted(all.zero, "zero"));
}

void add_group(const std::string& label, const std::vector<std::string>& texts,
               std::vector<Paragraph>& all) {
  for (const std::string& text : texts) all.push_back({&text == texts.data() ? label : "", text});
}

void add_check(const RunReport& check, const Culprit& culprit, std::vector<Paragraph>& all) {
  // A check's next steps are those of other commands.
  for (const reports::Section& section : reports::sections_of(check)) {
    if (section.label == "Cure" || section.label == "Next") break;
    if (section.label != "It reaches" || !check.outputs.empty())
      all.push_back({section.label, section.text});
  }
  all.push_back({"Cure", cure_of(culprit)});
}

void add_culprit(const Culprit& culprit, std::vector<Paragraph>& all) {
  if (culprit.check) return add_check(*culprit.check, culprit, all);
  const Suspect& suspect = culprit.suspect;
  std::vector<std::string> lines;
  for (const TensorFacts& value : suspect.forward_values)
    lines.push_back(forward_line(value, suspect.first_index));
  add_group("Forward", lines, all);
  if (!suspect.rows.empty()) {
    all.push_back({"Batch", fmt::format("It affects only {} {} of the batch, counting from 0.",
                                        suspect.rows.size() == 1 ? "row" : "rows",
                                        fmt::join(suspect.rows, ", "))});
  }
  lines.clear();
  for (const Hop& hop : culprit.path) lines.push_back(hop_line(hop));
  if (culprit.hops > std::ssize(lines))
    lines.push_back(fmt::format("({} of {} ops on the way are shown)", lines.size(), culprit.hops));
  add_group("Path", lines, all);
  if (!culprit.movement && culprit.arrival.sink != Sink::replay)
    all.push_back({"It reaches", arrival_sentence(culprit.arrival)});
  all.push_back({"Cure", cure_of(culprit)});
}

std::vector<std::string> finding_lines(const WatchReport& report, Effect effect, size_t most) {
  std::vector<std::string> lines;
  int64_t more = 0;
  for (const Finding& finding : report.findings) {
    if (finding.effect != effect || (effect == Effect::harmful && !finding.is_allowed)) continue;
    if (lines.size() == most) {
      ++more;
    } else {
      const std::string rank = report.world_size > 1 ? fmt::format("rank {}: ", finding.rank) : "";
      lines.push_back(rank + summary_of(finding));
    }
  }
  if (more > 0) lines.push_back(fmt::format("and {} more, which the JSON lists", more));
  return lines;
}

std::string headroom_line(const ModuleRange& range) {
  return fmt::format("{} has reached {}, from {} in step {}; fp16 ends at 65504.", range.module,
                     number(peak_of(range)), number(range.peaks.front()), range.first_step);
}

std::string ending_sentence(const WatchReport& report) {
  if (report.ending == Ending::interrupted) return "the program was interrupted";
  return report.ending == Ending::failed ? "the program failed with " + report.error : "";
}

}  // namespace

std::string headline(const WatchReport& report) {
  if (report.culprit) return fault_of(report.culprit->suspect, report.world_size > 1);
  const std::string span =
      fmt::format("{}{}", counted(report.steps - std::min(report.steps, report.from_step), "step"),
                  report.from_step > 0 ? fmt::format(" from step {}", report.from_step) : "");
  const auto gap = std::ranges::find_if(report.gaps, &Gap::could_hide_a_fault);
  std::string caveat = ending_sentence(report);
  if (caveat.empty() && !report.gaps.empty())
    caveat = reason_of(gap == report.gaps.end() ? report.gaps.front() : *gap);
  const auto has = [&](Effect effect) {
    return std::ranges::count(report.findings, effect, &Finding::effect) > 0;
  };
  if (caveat.empty() && has(Effect::harmful)) caveat = "an allowed op does harm";
  if (caveat.empty() && has(Effect::unknown))
    caveat = "a suspect's values left PyTorch as a number";
  if (caveat.empty() && report.steps > 0 && report.skipped_steps == report.steps)
    caveat = "the loss scaler skipped them all";
  return fmt::format("{}: no fault in {}{}", report.program, span,
                     caveat.empty() ? "" : ", but " + caveat);
}

std::vector<std::string> whereabouts(const Suspect& suspect) {
  const Site& site = suspect.site;
  std::vector<std::string> lines;
  if (site.source && !site.source->text.empty())
    lines.push_back(fmt::format("{} | {}", site.source->number, site.source->text));
  std::vector<std::string> places;
  if (!site.module.empty()) places.push_back("in module " + site.module);
  if (!site.node.empty()) places.push_back("while " + site.node + " computes this line's gradient");
  if (!site.iterations.empty())
    places.push_back(fmt::format("in iteration {}", fmt::join(site.iterations, " / ")));
  if (site.caller) places.push_back("called from " + place_of(site.caller));
  if (!places.empty()) lines.push_back(fmt::format("{}", fmt::join(places, ", ")));
  return lines;
}

std::string summary_of(const Culprit& culprit) {
  const Suspect& suspect = culprit.suspect;
  if (culprit.check && culprit.check->culprit)
    return reports::culprit_sentence(*culprit.check->culprit);
  if (culprit.movement) return movement_sentence(suspect, *culprit.movement);
  return event_sentence(suspect) +
         (suspect.event == Event::unwritten ? "" : first_element(suspect));
}

std::string summary_of(const Finding& finding) {
  constexpr std::array events{"overflow in",
                              "a mask became -inf in",
                              "NaN from",
                              "inf from",
                              "an underflow was read by",
                              "a constant was lost in",
                              "NaN was written by",
                              "NaN in the data of",
                              "unseen code wrote inf or NaN into",
                              "inf or NaN from",
                              "inf or NaN came through",
                              "unwritten memory from",
                              "a stale copy was read by",
                              "updates were lost in",
                              "a drift from FP64 began in",
                              "a forward with a derivative of zero leaves nothing to check in"};
  return fmt::format(
      "{} {} ({}), {} step {}{}", events.at(static_cast<size_t>(finding.event)),
      op_at(finding.site), name_of(finding.site.phase),
      finding.times == 1 ? "in" : fmt::format("{} times from", finding.times), finding.site.step,
      finding.skipped_steps > 0 ? "; the scaler skipped " + counted(finding.skipped_steps, "step")
                                : "");
}

std::string reason_of(const Gap& gap) {
  const std::string at = gap.source ? " at " + place_of(gap.source) : "";
  switch (gap.kind) {
    case GapKind::kernel:
      return fmt::format("only the results of the kernel {}{} were seen", gap.name, at);
    case GapKind::compiled:
      return fmt::format(
          "torch.compile's code{} ran eagerly, so its compiled kernels were not tested", at);
    case GapKind::device_graph: return fmt::format("the ops of a CUDA graph{} were not seen", at);
    case GapKind::thread:
      return fmt::format("{} ran in another thread{}, whose ops were not seen", gap.name, at);
    case GapKind::process:
      return fmt::format(
          "the processes started{} were not watched; use torchrun, or call "
          "opdiff.watch() inside them",
          at);
    case GapKind::rank: return fmt::format("there is no report from rank {}", gap.name);
    case GapKind::no_fp64:
      return fmt::format(
          "a suspect's values could not be followed through {}{}, which does not "
          "run in FP64",
          gap.name, at);
    case GapKind::not_reproduced:
      return fmt::format("inf or NaN from {}{} did not recur when its step was run again", gap.name,
                         at);
    case GapKind::failure:
      return fmt::format("opdiff itself failed{} and stopped watching: {}", at, gap.name);
    case GapKind::no_ops:
      if (gap.name.empty()) return "no op of PyTorch or TensorFlow was watched";
      return fmt::format(
          "opdiff cannot see the ops of {}; for Keras, set KERAS_BACKEND to tensorflow or torch",
          gap.name);
    case GapKind::unchecked_op: return fmt::format("{}{} was held to no bound", gap.name, at);
    case GapKind::unchecked_step: return "a step could not be checked: " + gap.name;
    case GapKind::no_sinks: break;
  }
  return "there was no module, loss or optimiser to judge its suspects by";
}

std::vector<reports::Page::Row> tensor_table(const Culprit& culprit) {
  if (culprit.check) return reports::culprit_table(*culprit.check);
  const Suspect& suspect = culprit.suspect;
  std::vector<reports::Page::Row> rows{
      {"", "type", "shape", "min", "max", "mean", "zero", "inf", "nan"}};
  const auto add = [&](const std::string& name, DType type, const Shape& shape,
                       const Statistics& x) {
    const auto figure = [&](double value) { return x.finite > 0 ? number(value) : "-"; };
    rows.push_back({name, std::string(short_name(type)), to_string(shape), figure(x.min),
                    figure(x.max), figure(x.mean), std::to_string(x.zero), std::to_string(x.inf),
                    std::to_string(x.nan)});
  };
  for (const TensorFacts& x : suspect.operands) add(x.name, x.dtype, x.shape, x.statistics);
  const TensorFacts& result = suspect.result;
  add(result.name, result.dtype, result.shape, result.statistics);
  if (suspect.reference && suspect.event != Event::unwritten)
    add(result.name + " in FP64", DType::f64, result.shape, *suspect.reference);
  return rows;
}

std::vector<Paragraph> paragraphs(const WatchReport& report, size_t most_findings) {
  std::vector<Paragraph> all;
  if (report.baseline) {
    for (const reports::Section& x : reports::baseline_sections(*report.baseline, 8))
      all.push_back({x.label, x.text});
  }
  if (report.culprit) add_culprit(*report.culprit, all);
  add_group("Allowed", finding_lines(report, Effect::harmful, most_findings), all);
  add_group("Undecided", finding_lines(report, Effect::unknown, most_findings), all);
  add_group("Harmless", finding_lines(report, Effect::harmless, most_findings), all);
  std::vector<std::string> lines;
  for (const ModuleRange* range : near_the_limit(report)) {
    if (lines.size() < most_findings) lines.push_back(headroom_line(*range));
  }
  add_group("Headroom", lines, all);
  lines.clear();
  std::vector<std::string> unchecked;
  for (const Gap& gap : report.gaps) {
    gap.kind == GapKind::unchecked_op ? unchecked.push_back(gap.name)
                                      : lines.push_back(reason_of(gap));
  }
  if (!unchecked.empty())
    lines.push_back("some calls of these ops were held to no bound: " + listed(unchecked, 12));
  add_group("Not judged", lines, all);
  return all;
}

std::string coverage(const WatchReport& report) {
  std::string text = fmt::format("Watched {}{}, the narrowest in {}", counted(report.ops, "op"),
                                 report.devices.empty() ? "" : " on " + listed(report.devices),
                                 short_name(report.precision));
  if (report.world_size > 1)
    text += fmt::format(", in {} of {} ranks", report.ranks.size(), report.world_size);
  text += report.is_deferred ? ", with results read once a step." : ".";
  if (report.checked_ops > 0)
    text += fmt::format(" Checked {} against FP64.", counted(report.checked_ops, "kernel call"));
  if (report.skipped_steps > 0)
    text += fmt::format(" The loss scaler skipped {}.", counted(report.skipped_steps, "step"));
  if (report.culprit && !report.culprit->movement) {
    text += report.ending == Ending::stopped ? " The program was stopped there."
                                             : " Ops after the divergence were not examined.";
  }
  if (report.culprit && !ending_sentence(report).empty())
    text += fmt::format(" Then {}.", ending_sentence(report));
  return text;
}

double peak_of(const ModuleRange& range) {
  return std::accumulate(range.peaks.begin(), range.peaks.end(), 0.0,
                         [](double a, double b) { return std::fmax(a, b); });
}

std::vector<const ModuleRange*> near_the_limit(const WatchReport& report) {
  std::vector<const ModuleRange*> near;
  for (const ModuleRange& range : report.ranges) {
    if (range.dtype == DType::f16 && 4 * peak_of(range) > limit_of(DType::f16))
      near.push_back(&range);
  }
  std::ranges::stable_sort(near, std::greater(), [](const ModuleRange* x) { return peak_of(*x); });
  return near;
}

}  // namespace opdiff::watch
