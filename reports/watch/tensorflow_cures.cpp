#include <fmt/format.h>

#include "core/text.h"
#include "reports/sentences/facts.h"
#include "reports/watch/cures.h"

namespace opdiff::watch {
namespace {

constexpr std::string_view in_fp32 =
    "give its layer `dtype=\"float32\"`, or cast its operands with `tf.cast(x, tf.float32)`";
constexpr std::string_view mixed_policy =
    "use the policy `mixed_float16` or `mixed_bfloat16`, which keeps the variables in FP32";
constexpr std::string_view loss_scaling =
    "Use loss scaling: wrap the optimiser in `keras.optimizers.LossScaleOptimizer`, and take the "
    "gradients of `optimizer.scale_loss(loss)`. `model.fit` does both, but a step of your own does "
    "neither.";

std::string range_cure(const Suspect& suspect) {
  const Site& site = suspect.site;
  if (site.kind == OpKind::exponential) {
    return "Subtract the maximum before the exponential, or use `tf.nn.softmax`, "
           "`tf.reduce_logsumexp`, `tf.sigmoid` or `tf.nn.softplus`, which do not overflow.";
  }
  if (suspect.result.dtype != DType::f16) {
    return "These values have outgrown even FP32, so look for what makes them grow: the learning "
           "rate, a missing normalisation, or unscaled inputs.";
  }
  if (site.phase == Phase::optimizer) return fmt::format("To update in FP32, {}.", mixed_policy);
  if (site.phase == Phase::backward) {
    return fmt::format(
        "Use a `keras.optimizers.LossScaleOptimizer`, which lowers the scale of the loss until its "
        "gradients fit. Or compute this line in FP32: {}.",
        in_fp32);
  }
  return fmt::format(
      "Compute this line in FP32: {}, and cast back only once the values are small again. "
      "{}`mixed_bfloat16` would hold them too.",
      in_fp32,
      site.kind == OpKind::matrix_product ? "Or scale an operand down before the product. " : "");
}

std::string slope_cure(const Site& site) {
  const std::string name = lowercase(site.op);
  const auto names = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  if (names("sqrt") || names("pow") || names("std") || names("norm")) {
    return "A root has no finite slope at 0. Add an epsilon under it, as in `tf.sqrt(x + 1e-6)`. "
           "`tf.norm` takes such a root too.";
  }
  return "This line has no finite derivative at that value. Keep its operand away from it with "
         "`tf.clip_by_value` or an epsilon. A `tf.where` after it does not help, since the "
         "gradient "
         "of the unused branch is still computed.";
}

std::string domain_cure(const Suspect& suspect) {
  if (suspect.site.phase == Phase::backward) return slope_cure(suspect.site);
  if (std::ranges::any_of(suspect.operands,
                          [](const TensorFacts& x) { return x.statistics.inf > 0; })) {
    return "An operand holds infinities, and inf - inf, 0 * inf and inf / inf are NaN. If they are "
           "a mask, apply it with `tf.where` and leave one position of each row unmasked; if not, "
           "mend their source.";
  }
  const std::string_view epsilon = suspect.result.dtype == DType::f16 ? "1e-4" : "1e-12";
  switch (suspect.site.kind) {
    case OpKind::logarithm:
      return fmt::format(
          "Keep the operand positive, for example with `tf.maximum(x, {})`. If it is a "
          "probability, stay with logits: use `tf.nn.log_softmax`, or a loss with "
          "`from_logits=True`.",
          epsilon);
    case OpKind::root:
    case OpKind::power:
      return fmt::format("Keep the operand positive, for example with `tf.maximum(x, {})`.",
                         epsilon);
    case OpKind::division:
      return fmt::format(
          "Keep the divisor off zero with `tf.maximum(x, {})`, or use "
          "`tf.math.divide_no_nan`.",
          epsilon);
    default: return "More precision will not help. Keep the operands inside the op's domain.";
  }
}

std::string checked_cure(const Suspect& suspect, const RunReport& check) {
  const bool lacks_gradients = check.loss_scale && !check.loss_scale->vanishing.empty();
  if (suspect.site.phase == Phase::backward &&
      (suspect.cause == Cause::underflow || (lacks_gradients && suspect.cause == Cause::rounding)))
    return std::string(loss_scaling);
  if (suspect.cause == Cause::wrong_result || suspect.cause == Cause::layout) {
    return fmt::format(
        "TensorFlow's kernel is less exact here than rounding explains. Try it in another type or "
        "on another device: to use FP32, {}. `--trace FILE` saves the step for a bug report.",
        in_fp32);
  }
  if (suspect.cause == Cause::invalid) return domain_cure(suspect);
  if (check.target.narrowest >= Format::fp32 && check.cure) return sentence(check.cure->advice);
  return fmt::format("Compute this line in FP32: {}.", in_fp32);
}

}  // namespace

std::string cure_in_tensorflow(const Culprit& culprit) {
  const Suspect& suspect = culprit.suspect;
  if (culprit.check) return checked_cure(suspect, *culprit.check);
  if (culprit.arrival.sink == Sink::loss_scale && suspect.event == Event::overflow)
    return fmt::format("No loss scale makes this gradient fit. Compute it in FP32: {}.", in_fp32);
  switch (suspect.event) {
    case Event::overflow: return range_cure(suspect);
    case Event::mask_overflow:
      return "Apply the mask with `tf.where(mask, x, x.dtype.min)`, so that nothing is added to "
             "its constant, and leave one position of each row unmasked.";
    case Event::undefined:
    case Event::pole: return domain_cure(suspect);
    case Event::vanished:
      return "Stay with logarithms: use `tf.nn.log_softmax`, `tf.math.log_sigmoid`, "
             "`tf.reduce_logsumexp`, or a loss with `from_logits=True`.";
    case Event::lost_constant:
      if (suspect.site.phase == Phase::optimizer)
        return fmt::format("Give the optimiser `epsilon=1e-4`. Better still, {}.", mixed_policy);
      return fmt::format("Use a constant of 1e-3 or more, or compute this line in FP32: {}.",
                         in_fp32);
    case Event::written_nan:
    case Event::outside_data:
      return "Mend the data, or replace its NaN with `tf.where(tf.math.is_nan(x), 0, x)` before "
             "anything is computed from it. Multiplying by a mask does not remove NaN.";
    case Event::lost_updates:
      return fmt::format("Updates need more digits than this type has: {}.", mixed_policy);
    default: break;
  }
  return "If the function is compiled or rewritten, try it without `jit_compile` and without the "
         "option `auto_mixed_precision`. Otherwise look inside the op, or at what it draws.";
}

}  // namespace opdiff::watch
