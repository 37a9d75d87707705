#include "reports/sentences/phrases.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "core/text.h"
#include "reports/sentences/answers/outputs.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/kernels.h"
#include "reports/sentences/quantisation.h"

namespace opdiff::reports {
namespace {

// "1024", "2^40"
std::string scale_text(double scale) {
  int exponent = 0;
  const bool is_power = std::frexp(scale, &exponent) == 0.5;
  return is_power && (scale > 65536 || scale < 1) ? fmt::format("2^{}", exponent - 1)
                                                  : number(scale);
}

bool is_comparison(const RunReport& result) {
  return result.conversion && result.target.narrowest == Format::fp64;
}

}  // namespace

std::string failure_of(const OutputReport& output) {
  const TensorReport& tensor = output.tensor;
  if (!tensor.target) return tensor.name + ", which the target never computes";
  const Statistics& target = *tensor.target;
  const Statistics reference = tensor.reference.value_or(Statistics());
  const auto share = [&](int64_t count, std::string_view what) {
    if (count == target.size())
      return fmt::format("{}, which is {}{}", tensor.name, count == 1 ? "" : "all ", what);
    return fmt::format("{}, where {} of {} values {} {}", tensor.name, count, target.size(),
                       count == 1 ? "is" : "are", what);
  };
  if (target.size() != reference.size()) {
    return fmt::format("{}, which has {} for the reference's {}", tensor.name,
                       counted(target.size(), "value"), reference.size());
  }
  if (target.nan > reference.nan) return share(target.nan, "NaN");
  if (target.inf > reference.inf) return share(target.inf, "infinite");
  if (target.zero == target.size() && reference.zero < target.zero) return share(target.zero, "0");
  if (output.is_invalid()) return share(reference.nan, "NaN on the reference too");
  if (std::isinf(tensor.drift)) return tensor.name + ", whose shape or infinities differ";
  if (output.logits && tensor.drift <= output.tolerance)
    return fmt::format("{}, whose {}", tensor.name, broken_limits(*output.logits));
  const std::string subject = output.part ? "whose part " + output.part->tensor : "which";
  return fmt::format("{}, {} is finite and wrong: drift {}, tolerance {}", tensor.name, subject,
                     number(tensor.drift), number(output.tolerance));
}

std::string agreement(const RunReport& result) {
  const auto worst = std::ranges::max_element(result.outputs, {}, [](const OutputReport& output) {
    return output.tensor.drift == 0 ? 0 : output.tensor.drift / output.tolerance;
  });
  if (worst == result.outputs.end()) return "there is nothing to compare";
  return fmt::format("{} drift is {}, within the tolerance of {}",
                     result.outputs.size() == 1 ? "the output's" : "the outputs' worst",
                     number(worst->tensor.drift), number(worst->tolerance));
}

Page::Row statistics_heading() { return {"", "min", "max", "mean", "zero", "inf", "nan"}; }

Page::Row statistics_row(const std::string& side, const std::optional<Statistics>& x) {
  if (!x) return {side, "not computed"};
  const auto figure = [&](double value) { return x->finite > 0 ? number(value) : "-"; };
  return {side,
          figure(x->min),
          figure(x->max),
          figure(x->mean),
          std::to_string(x->zero),
          std::to_string(x->inf),
          std::to_string(x->nan)};
}

std::string precision_flag(const TargetReport& target) {
  if (!target.recipe.empty()) return target.recipe;
  return std::string(target.precision ? name_of(*target.precision) : "graph");
}

std::string arithmetic_phrase(const TargetReport& target) {
  std::string text =
      (target.kind == TargetKind::recorded ? "recorded " : "") + precision_flag(target);
  return target.policy == PolicyKind::all ? text
                                          : fmt::format("{}, {}", text, name_of(target.policy));
}

std::string lasting_name(const RunReport& result) {
  std::filesystem::path model = std::filesystem::path(result.model).lexically_normal();
  // Each machine has its checkout in a place of its own.
  if (model.is_absolute()) model = (model.has_filename() ? model : model.parent_path()).filename();
  return fmt::format("{} ({})", model.string(), arithmetic_phrase(result.target));
}

std::string what_was_tested(const RunReport& result) {
  const TargetReport& target = result.target;
  const std::string kind =
      std::string(name_of(target.kind)) + (target.gpu_model.empty() ? "" : ' ' + target.gpu_model);
  if (is_comparison(result)) return "both in fp64";
  if (!target.recipe.empty()) return fmt::format("{} {}", kind, recipe_phrase(target));
  std::string tested = fmt::format("{} {}", kind, precision_flag(target));
  if (target.policy != PolicyKind::all) tested += fmt::format(", {}", name_of(target.policy));
  if (!target.precision && !result.ops.empty()) {
    tested = fmt::format("{} {}, as {}", kind, name_of(target.narrowest),
                         target.is_live ? "the code runs" : "declared");
    if (target.is_quantised) tested += " and quantised";
  }
  return tested;
}

std::string headline(const RunReport& result) {
  const std::string tested = what_was_tested(result);
  if (!result.culprit) {
    const bool agrees = result.verdict == Verdict::agree;
    return fmt::format("{}: {}", tested,
                       agrees ? agreement(result) : sentence_or_empty(result.obstacle));
  }
  const Culprit& culprit = *result.culprit;
  const std::string place =
      culprit.place == 0 ? "" : fmt::format(", op {} of {}", culprit.place, result.ops.size());
  const std::string span =
      culprit.span.empty()
          ? ""
          : fmt::format(", in the span from {} to {}", culprit.span.front(), culprit.span.back());
  return fmt::format("{}: {}{}{}", tested, fault(culprit.cause, culprit.op, culprit.iterations),
                     place, span);
}

std::string op_phrase(const OpName& op, const Ints& iterations) {
  std::string text = fmt::format("{} ({})", op.name, op.type);
  if (iterations.empty()) return text;
  return fmt::format("{} in iteration {}", text, fmt::join(iterations, ", inner iteration "));
}

std::string fault(Cause cause, const OpName& op, const Ints& iterations) {
  return fmt::format("{}{} in {}", name_of(cause), cause == Cause::invalid ? " values" : "",
                     op_phrase(op, iterations));
}

std::string origin(const Source& source) {
  std::vector<std::string> parts;
  if (!source.module.empty()) parts.push_back("module " + source.module);
  if (!source.file.empty()) parts.push_back(fmt::format("{}:{}", source.file, source.line));
  return listed(parts);
}

std::string consequences(const RunReport& result) {
  constexpr size_t most = 3;
  std::vector<std::string> failing;
  std::vector<std::string> sound;
  for (const ShownOutput& shown : shown_outputs(result.outputs)) {
    if (shown.worst->is_sound()) {
      sound.push_back(shown.name());
    } else {
      failing.push_back((shown.count > 1 ? shown.name() + ", at worst in " : "") +
                        failure_of(*shown.worst));
    }
  }
  if (!sound.empty() && sound[0].starts_with("the cache (")) sound[0][0] = 'T';
  if (failing.size() > most + 1) {
    failing[most] = "and " + counted(std::ssize(failing) - int64_t{most}, "more output");
    failing.resize(most + 1);
  }
  std::string text = fmt::format("{}.", fmt::join(failing, "; "));
  if (failing.empty()) text = "no output on these inputs.";
  if (sound.empty()) return text;
  return fmt::format("{} {} {} sound.", text, listed(sound, most),
                     sound.size() == 1 ? "is" : "are");
}

std::string samples_sentence(const RunReport& result) {
  const auto count = std::ssize(result.samples);
  const SampleReport& shown = result.samples.at(result.sample);
  const auto alike = std::ranges::count(result.samples, shown.verdict, &SampleReport::verdict);
  if (shown.verdict == Verdict::agree)
    return fmt::format("All {} samples agree, and {} drifts the most.", count, shown.name);
  return fmt::format("{}, number {} from 0. {} of {} samples {}.", shown.name, result.sample, alike,
                     count,
                     shown.verdict == Verdict::diverged ? "diverged" : "could not run to the end");
}

std::string loss_scale_sentences(const LossScale& scale) {
  std::string text = "No loss scale is applied.";
  if (scale.own > 1) text = fmt::format("The graph scales its loss by {}.", scale_text(scale.own));
  if (scale.applied != 1) {
    text = fmt::format("{}--loss-scale multiplies the seed by {}.", scale.own > 1 ? text + ' ' : "",
                       scale_text(scale.applied));
  }
  std::vector<std::string> vanishing;
  for (const VanishingGradient& gradient : scale.vanishing) {
    vanishing.push_back(
        gradient.share == 1
            ? "all of " + gradient.name
            : fmt::format("{:.0f}% of {}", std::floor(100 * gradient.share), gradient.name));
  }
  if (!vanishing.empty())
    text += fmt::format(" These gradients vanish to 0: {}.", listed(vanishing, 4));
  if (!scale.window) return scale.searched ? text + " No loss scale makes the run agree." : text;
  return fmt::format("{} The run agrees with a {}loss scale from {} to {}.", text,
                     scale.own > 1 ? "further " : "", scale_text(scale.window->min),
                     scale_text(scale.window->max));
}

std::string device_sentence(const DeviceInfo& gpu) {
  std::string text = fmt::format(
      "{} (device {}, compute capability {}, {}), driver for CUDA {}, cuBLAS {}, {}", gpu.name,
      gpu.index, gpu.capability, byte_count(gpu.memory), gpu.driver, gpu.cublas, gpu.math_mode);
  for (const auto& [name, value] : gpu.environment) text += fmt::format(", {}={}", name, value);
  return text;
}

std::string target_sentence(const RunReport& result) {
  const TargetReport& target = result.target;
  if (is_comparison(result)) return "none. Both models ran on the FP64 reference.";
  if (!target.recipe.empty()) return recipe_sentence(result);
  const std::string format = uppercase(name_of(target.narrowest));
  const std::string arithmetic = fmt::format(
      "{} with {} sums{}", format, uppercase(name_of(target.accumulator)),
      target.kernels ? fmt::format(", rounding as {} kernels do", owner_phrase(*target.kernels))
                     : "");
  const std::string share = fmt::format(
      "Ops in {}: {} of {}.", format,
      std::ranges::count(result.ops, target.narrowest, &OpReport::precision), result.ops.size());
  const OpReport& worst = *std::ranges::max_element(result.ops, {}, &OpReport::bound_ratio);
  const std::string largest = fmt::format("The largest error is {} times its bound, in {}.",
                                          number(worst.bound_ratio.value_or(0)), worst.op.name);
  if (target.kind == TargetKind::recorded) {
    const auto recorded = std::ranges::count_if(
        result.ops, [](const OpReport& op) { return op.bound_ratio.has_value(); });
    if (target.is_live) {
      return fmt::format(
          "PyTorch's own kernels, the narrowest in {}. {} of {} were held to their bounds.{}",
          format, recorded, counted(std::ssize(result.ops), "op"),
          worst.bound_ratio > 0 ? ' ' + largest : "");
    }
    return fmt::format("{}, held to {}. It has the results of {} of {}.{}", target.recording,
                       arithmetic, recorded, counted(std::ssize(result.ops), "op"),
                       worst.bound_ratio > 0 ? ' ' + largest : "");
  }
  if (!target.device) {
    return fmt::format("CPU emulation of {}{}; {}. {}", arithmetic,
                       target.gpu_model.empty()
                           ? ""
                           : fmt::format(" on the {}'s tensor cores", uppercase(target.gpu_model)),
                       target.why_no_gpu.empty() ? "no GPU was used" : target.why_no_gpu, share);
  }
  return fmt::format("{} on {}. {} {}", arithmetic, device_sentence(*target.device), share,
                     largest);
}

}  // namespace opdiff::reports
