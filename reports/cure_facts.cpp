#include "reports/cure_facts.h"

#include <fmt/format.h>

#include "core/text.h"

namespace opdiff::reports {
namespace {

std::string refusal(const Result& result) {
  if (!result.culprit) return "Nothing was written, since a fix could not be verified.";
  if (is_of_precision(result.culprit->cause) || result.culprit->cause == Cause::conversion)
    return "Nothing was written: even the best model that was found diverges, as above.";
  return fmt::format(
      "Nothing was written: no cast cures {}.",
      result.culprit->cause == Cause::invalid ? "what is NaN even in FP64" : "a wrong kernel");
}

// Never "100%" for less than all.
std::string percentage(double share) { return number(std::floor(1000 * share + 1e-9) / 10) + '%'; }

}  // namespace

bool is_fixed(const Result& result) { return result.repair && !result.repair->files.empty(); }

std::string verdict_word(const Result& result) {
  return is_fixed(result) ? "FIXED" : uppercase(name_of(result.verdict));
}

std::string repair_headline(const Result& result) {
  const Repair repair = result.repair.value_or(Repair());
  return fmt::format("{} {}: {} kept in FP32, and the drift goes from {} to {}", result.target.kind,
                     name_of(repair.format), counted(std::ssize(repair.kept), "op"),
                     number(repair.drift_before), number(repair.drift_after));
}

std::vector<Page::Row> kept_table(const Result& result) {
  if (!result.repair || result.repair->kept.empty()) return {};
  std::vector<Page::Row> rows{{"op", "type", "why"}};
  for (const auto& [op, reason] : result.repair->kept) rows.push_back({op.name, op.type, reason});
  return rows;
}

void add_repair_facts(const Result& result, const Repair& repair, std::vector<Fact>& facts) {
  if (repair.files.empty()) return facts.push_back({"No cure", refusal(result)});
  const std::string low = uppercase(name_of(repair.format));
  facts.push_back(
      {"Written",
       fmt::format("{}. It was read back, and agrees with the reference of {} on {}.",
                   listed(repair.files), result.conversion.value_or(Conversion()).original,
                   counted(std::ssize(result.samples), "sample"))});
  facts.push_back(
      {"In " + low,
       fmt::format(
           "{} of {} with floats, and {} of the arithmetic.{}", repair.low_ops,
           counted(repair.float_ops, "op"), percentage(repair.low_share),
           repair.exhaustive ? "" : " The search ran out of trials, so fewer ops might do.")});
  if (repair.format == Format::fp16) {
    facts.push_back(
        {"Headroom", fmt::format("{0}×: no harm comes if values over {1} overflow, so they may be "
                                 "{0} times as large on other inputs. --headroom sets it.",
                                 number(repair.headroom),
                                 number(traits(repair.format).largest() / repair.headroom))});
  }
  for (const std::string& cure : repair.better)
    facts.push_back({&cure == repair.better.data() ? "Better" : "", cure});
  for (const auto& [tool, text] : repair.lists) {
    facts.push_back(
        {&tool == &repair.lists[0].tool ? "The list" : "", fmt::format("For {}:", tool)});
    facts.push_back({"", text, true});
  }
}

void add_reduction_facts(const Reduction& reduction, std::vector<Fact>& facts) {
  facts.push_back({"Reduced", fmt::format("to {}, in {}. {}", counted(reduction.ops, "op"),
                                          reduction.folder, real_values_sentence(reduction))});
  const std::string folder =
      reduction.folder.starts_with('-') ? "./" + reduction.folder : reduction.folder;
  facts.push_back(
      {"Run it",
       fmt::format("cd {} && opdiff {}", shell_word(folder), shell_command(reduction.command)),
       true});
}

std::string real_values_sentence(const Reduction& reduction) {
  std::vector<std::string> parts;
  const auto add = [&](int64_t count, std::string_view what) {
    if (count > 0) parts.push_back(fmt::format("{} {}", counted(count, "value"), what));
  };
  add(reduction.input_values, "of the tensors that reached it (inputs.npz)");
  add(reduction.constant_values, "of weights and other constants (the model)");
  add(reduction.recorded_values, "of the runtime's results (recorded.npz)");
  return fmt::format("{} Its op types and attributes are real{}{}.",
                     reduction.anonymous
                         ? "Names, doc strings and metadata are stripped."
                         : "It has the model's own names, which --anonymize strips.",
                     parts.empty() ? "" : ", and so is this data: ", fmt::join(parts, "; "));
}

}  // namespace opdiff::reports
