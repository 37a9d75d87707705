#include "reports/sentences/tool_sections.h"

#include <fmt/format.h>

#include "core/text.h"
#include "reports/sentences/facts.h"

namespace opdiff::reports {
namespace {

std::string refusal(const RunReport& result) {
  if (!result.culprit) return "Nothing was written, since a fix could not be verified.";
  if (is_of_precision(result.culprit->cause) || result.culprit->cause == Cause::conversion)
    return "Nothing was written: even the best model that was found diverges, as above.";
  return fmt::format(
      "Nothing was written: no cast cures {}.",
      result.culprit->cause == Cause::invalid ? "what is NaN even in FP64" : "a wrong kernel");
}

// Never "100%" for less than all.
std::string percentage(double share) { return number(std::floor(1000 * share + 1e-9) / 10) + '%'; }

bool is_hardly_converted(const FixReport& fix) {
  return fix.low_ops == 0 || (fix.low_share < 0.1 && fix.low_ops < fix.float_ops);
}

std::string quantised_headline(const RunReport& result, const FixReport& fix) {
  const std::string target =
      fmt::format("{} {}", name_of(result.target.kind),
                  fix.recipe == "as given" ? "with the file's quantisers" : fix.recipe);
  if (is_hardly_converted(fix)) {
    return fmt::format("{}: {} is left quantised; {} of the multiplications are", target,
                       fix.low_ops == 0 ? "nothing" : "almost nothing", percentage(fix.low_share));
  }
  if (!fix.was_needed)
    return fmt::format("{}: no op costs too much, and the drift is {}", target,
                       number(fix.drift_after));
  return fmt::format("{}: {} left unquantised, and the drift goes from {} to {}", target,
                     counted(std::ssize(fix.kept), "op"), number(fix.drift_before),
                     number(fix.drift_after));
}

void add_lists(const FixReport& fix, std::vector<Section>& sections) {
  const std::vector<fact::ToolList> lists = tool_lists(fix.lists);
  for (const auto& [tool, text] : lists) {
    sections.push_back({&tool == &lists[0].tool ? "The list" : "", fmt::format("For {}:", tool)});
    sections.push_back({"", text, true});
  }
}

void add_quantised_fix(const RunReport& result, const FixReport& fix,
                       std::vector<Section>& sections) {
  if (fix.files.empty() && result.culprit) return sections.push_back({"No cure", refusal(result)});
  if (fix.files.empty()) {
    sections.push_back(
        {"Not written", fmt::format("In the emulation, the model agrees with {} left unquantised.",
                                    counted(std::ssize(fix.kept), "op"))});
    return add_lists(fix, sections);
  }
  sections.push_back(
      {"Quantised", fmt::format("{} of {}, with {} of their multiplications.", fix.low_ops,
                                counted(fix.float_ops, "op"), percentage(fix.low_share))});
  if (result.samples.size() == 1) {
    sections.push_back(
        {"One sample", "Other inputs may drift more. Give --inputs a folder of varied samples."});
  }
  add_lists(fix, sections);
}

}  // namespace

bool is_fixed(const RunReport& result) { return result.fix && !result.fix->files.empty(); }

std::string verdict_word(const RunReport& result) {
  if (!result.fix || !is_fixed(result)) return uppercase(name_of(result.verdict));
  return result.fix->was_needed && !is_hardly_converted(*result.fix) ? "FIXED" : "WRITTEN";
}

std::string fix_headline(const RunReport& result) {
  const FixReport fix = result.fix.value_or(FixReport());
  if (!fix.recipe.empty()) return quantised_headline(result, fix);
  const std::string target = fmt::format("{} {}", name_of(result.target.kind), name_of(fix.format));
  const std::string kept = counted(std::ssize(fix.kept), "op");
  if (is_hardly_converted(fix)) {
    return fmt::format("{}: {} was converted; {} of the arithmetic is in {}", target,
                       fix.low_ops == 0 ? "nothing" : "almost nothing", percentage(fix.low_share),
                       uppercase(name_of(fix.format)));
  }
  if (!fix.was_needed) {
    return fmt::format("{}: nothing needed fixing; {}the drift is {}", target,
                       fix.kept.empty() ? "" : kept + " kept in FP32 to be safe, and ",
                       number(fix.drift_after));
  }
  return fmt::format("{}: {} kept in FP32, and the drift goes from {} to {}", target, kept,
                     number(fix.drift_before), number(fix.drift_after));
}

std::vector<Page::Row> kept_table(const RunReport& result) {
  if (!result.fix || result.fix->kept.empty()) return {};
  std::vector<Page::Row> rows{{"op", "type", "why"}};
  for (const auto& [op, reason] : result.fix->kept)
    rows.push_back({op.name, op.type, sentence(reason)});
  return rows;
}

void add_fix_sections(const RunReport& result, const FixReport& fix,
                      std::vector<Section>& sections) {
  if (fix.files.empty() && !fix.recipe.empty()) return add_quantised_fix(result, fix, sections);
  if (fix.files.empty()) return sections.push_back({"No cure", refusal(result)});
  const std::string low = uppercase(name_of(fix.format));
  sections.push_back(
      {"Written", fmt::format("{}. It was read back, and agrees with the reference of {} on {}.",
                              listed(fix.files), result.conversion.value_or(Conversion()).original,
                              counted(std::ssize(result.samples), "sample"))});
  if (!fix.recipe.empty()) return add_quantised_fix(result, fix, sections);
  sections.push_back(
      {"In " + low,
       fmt::format("{} of {} with floats, and {} of the arithmetic.{}", fix.low_ops,
                   counted(fix.float_ops, "op"), percentage(fix.low_share),
                   fix.exhaustive ? "" : " The search ran out of trials, so fewer ops might do.")});
  if (fix.format == Format::fp16) {
    sections.push_back(
        {"Headroom",
         fmt::format("{0}×: no overflow does harm while each value is at most {0} times as large "
                     "as here, and each square {1} times. --headroom sets it.",
                     number(fix.headroom), number(fix.headroom * fix.headroom))});
  }
  if (result.samples.size() == 1) {
    sections.push_back(
        {"One sample",
         "It cannot show how large values get on other inputs: in a language model, one token can "
         "raise them 70-fold. Give --inputs a folder of varied samples."});
  }
  for (const fact::BetterCure& cure : fix.better)
    sections.push_back({&cure == fix.better.data() ? "Better" : "", sentence(cure)});
  add_lists(fix, sections);
}

void add_reproducer_sections(const ReproducerReport& reproducer, std::vector<Section>& sections) {
  sections.push_back({"Reduced", fmt::format("to {}, in {}. {}", counted(reproducer.ops, "op"),
                                             reproducer.folder, real_values_sentence(reproducer))});
  const std::string folder =
      reproducer.folder.starts_with('-') ? "./" + reproducer.folder : reproducer.folder;
  sections.push_back(
      {"Run it",
       fmt::format("cd {} && opdiff {}", shell_word(folder), shell_command(reproducer.command)),
       true});
}

std::string real_values_sentence(const ReproducerReport& reproducer) {
  std::vector<std::string> parts;
  const auto add = [&](int64_t count, std::string_view what) {
    if (count > 0) parts.push_back(fmt::format("{} {}", counted(count, "value"), what));
  };
  add(reproducer.input_values, "of the tensors that reached it (inputs.npz)");
  add(reproducer.constant_values, "of weights and other constants (the model)");
  add(reproducer.recorded_values, "of the runtime's results (recorded.npz)");
  return fmt::format("{} Its op types and attributes are real{}{}.",
                     reproducer.anonymous
                         ? "Names, doc strings and metadata are stripped."
                         : "It has the model's own names, which --anonymize strips.",
                     parts.empty() ? "" : ", and so is this data: ", fmt::join(parts, "; "));
}

}  // namespace opdiff::reports
