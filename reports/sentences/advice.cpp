#include <fmt/format.h>

#include "core/text.h"
#include "number/format.h"
#include "reports/sentences/facts.h"

namespace opdiff {
namespace {

std::string usual_cure(Cause cause, Format format) {
  const bool narrow_range = format == Format::fp16;
  switch (cause) {
    case Cause::overflow:
      return narrow_range ? "Keep these values in FP32 until they are small again, scale them down "
                            "before this op, or use BF16. FP16 ends at 65504."
                          : fmt::format("Scale these values down. {} ends at {}.",
                                        uppercase(name_of(format)), number(traits(format).largest));
    case Cause::underflow:
      return narrow_range ? "Keep these values in FP32, scale them up, or use BF16. FP16 loses "
                            "digits below 6.1e-5, and all of them below 3e-8."
                          : "Scale the values up, or work with their logarithms.";
    case Cause::cancellation:
      return "Subtract before rounding: centre the values first, or keep more digits from this op "
             "to the subtraction.";
    case Cause::rounding: return "Give this op, and those that use its result, more digits.";
    case Cause::wrong_result:
      return "The kernel is at fault, not the precision. `opdiff doctor` tests the GPU for known "
             "faults; try another cuBLAS or driver.";
    case Cause::clipping:
      return "Widen the quantiser's range, with calibration data like these inputs.";
    case Cause::layout:
      return "Look for a transpose that is missing, or one too many, at this op; or dump the "
             "tensor in the graph's order.";
    case Cause::wrong_gradient:
      return "Correct this backward: it must return the derivative of its forward, in a tensor "
             "that nothing else holds.";
    default: return "No precision cures this: correct the model or its input.";
  }
}

std::string step_to_take(fact::Step step) {
  switch (step) {
    case fact::Step::convert_again:
      return "The file itself differs from its original here, in any precision. Convert again with "
             "this op left as it was; `opdiff fix` on the original does so.";
    case fact::Step::change_runtime:
      return "The runtime does not compute what the graph says, in the precision stated. If it was "
             "meant to use a lower one, say so with --precision. Else try another version or "
             "kernel; --trace FILE packs this case for a bug report.";
    case fact::Step::widen_much:
      return "Use a finer format for much of the model, or set --tolerance if this drift will do.";
    case fact::Step::remove_clamps:
      return "No cast cures this, since the graph's own clamps would still cut these values. "
             "Export the model in FP32, without the clamps, and let `opdiff fix` convert that.";
    case fact::Step::report_kernel:
      return "The kernel is at fault, not the precision. Run this op on another device, in another "
             "type or in smaller batches, and report it to the makers of the back end.";
    case fact::Step::report_compiler:
      return "The compiled code does not compute what eager mode does. Leave this part out with "
             "torch.compiler.disable, and report it to the makers of the compiler.";
    case fact::Step::follow_original:
      return "No precision cures this. Compare this layer's formula, constants and layout with the "
             "original's.";
    case fact::Step::reduce_range:
      return "Quantise with reduce_range=True, whose weights of seven bits cannot saturate, or set "
             "ONNX Runtime's session option session.x64quantprecision to 1.";
    case fact::Step::try_reduce_range:
      return "The runtime does not compute what the graph says. On an x86 CPU without VNNI, these "
             "INT8 weights are large enough to saturate its 16-bit sums: try quantising with "
             "reduce_range=True. --trace FILE packs this case for a bug report.";
    case fact::Step::quantise_less:
      return "Leave the costliest ops unquantised, or give them finer scales or more bits.";
    case fact::Step::quantise_again:
      return "Quantise the original again with the costliest ops left out, or with finer scales.";
    case fact::Step::widen_bias_scale:
      return "A channel's weights are nearly 0, so their scale is too small for its bias. Quantise "
             "again with a least scale for weights, as ONNX Runtime does unless "
             "QDQDisableWeightAdjustForInt32Bias is set, or leave this op out.";
    case fact::Step::lower_loss_scale: break;
  }
  return "Lower the loss scale, or let a loss-scale optimiser adapt it.";
}

std::string large_value(const fact::LargeValue& x) {
  const std::string size = number(x.magnitude) + (x.fits ? ", too near the limit" : "");
  if (x.role == fact::TensorRole::result) return "its result reaches " + size;
  if (x.role == fact::TensorRole::input)
    return fmt::format("it reads {}, which reaches {}", x.tensor, size);
  return fmt::format("its constant {} reaches {}", x.tensor, size);
}

std::string harmful_rounding(const fact::HarmfulRounding& x) {
  std::string harm = x.drift ? fmt::format("in {} the outputs drift by {}",
                                           uppercase(name_of(x.format)), number(*x.drift))
                             : "it lies among ops whose rounding adds up";
  if (!x.sign) return harm;
  const reports::OneOf sign{[](fact::OwnError own) {
                              return std::isinf(own.drift)
                                         ? "it magnifies the rounding of its inputs without bound"
                                         : "by itself it is off by " + number(own.drift);
                            },
                            [](const fact::Evidence& evidence) { return sentence(evidence); }};
  return fmt::format("{}; {}", std::visit(sign, *x.sign), harm);
}

std::string precaution(const fact::Precaution& x) {
  using enum fact::Precaution::Kind;
  switch (x.kind) {
    case makes_whole_number: return fmt::format("it leads to an index or a count, in {}", x.op);
    case running_sum: return "the usual kernels add term by term in 16 bits, where a count stalls";
    case narrow_variance:
      return "its input passes 256, and a usual kernel holds its variance in FP16";
    case large_scores:
      return "its scores come near FP16's limit, and a usual kernel holds them in FP16";
    case large_in_other_layer: break;
  }
  return fmt::format("its values are too large in another layer, at {}", x.op);
}

std::string rewrite_phrase(const fact::Rewrite& x) {
  if (x.kind == fact::Rewrite::Kind::larger_epsilon)
    return "Use an epsilon of 1e-4 or more, since FP16 is coarse or 0 at " + number(x.epsilon);
  return reports::words_for(x.kind,
                            {"Compute the variance in two passes, as the mean of (x - mean)^2",
                             "Divide an operand before the product, not the result after it",
                             "Scale Q before the product with K, not the scores after it",
                             "Use LogSoftmax for the Log of a Softmax"});
}

}  // namespace

std::string sentence(const fact::Advice& x) {
  const reports::OneOf wording{
      [](fact::UsualCure y) { return usual_cure(y.cause, y.format); },
      [](fact::Step y) { return step_to_take(y); },
      [](const fact::WidenBefore& y) {
        return fmt::format(
            "Give all the ops that lead to {} more digits; `opdiff fix` finds which must have "
            "them.",
            y.op.name);
      },
      [](fact::ScaleLoss y) {
        return fmt::format(
            "Multiply the loss by {} before taking its gradients, and divide them by it "
            "afterwards. {}",
            y.scale,
            y.framework == Framework::tensorflow ? "A loss-scale optimiser does that, but a direct "
                                                   "call of tf.gradients or of a tape bypasses it."
                                                 : "In PyTorch, torch.amp.GradScaler does that.");
      },
      [](const fact::IgnorePadding& y) {
        return fmt::format(
            "It diverges only at padded positions, where {} is zero. If nothing reads those, leave "
            "the padding out of the verdict.",
            y.mask);
      }};
  return std::visit(wording, x);
}

std::string sentence(const fact::KeepReason& x) {
  const reports::OneOf wording{
      [](fact::KeptOnRequest) -> std::string { return "--keep-fp32 matches it"; },
      [](const fact::CostlyToQuantise& y) {
        return fmt::format(
            "alone it costs {}, by {}", number(y.drift),
            reports::words_for(
                y.why.index(),
                {"its quantisers", "ordinary rounding", "an outlier channel", "clipping",
                 "losing small values", "a bias that does not fit", "narrow sums"}));
      },
      [](const fact::LargeValue& y) { return large_value(y); },
      [](const fact::Precaution& y) { return precaution(y); },
      [](const fact::HarmfulRounding& y) { return harmful_rounding(y); }};
  return std::visit(wording, x);
}

std::string sentence(const fact::BetterCure& x) {
  const reports::OneOf wording{
      [](const fact::Rewrite& y) {
        return fmt::format("{}: {}.", rewrite_phrase(y), listed(y.ops, 3));
      },
      [](fact::TryLossScale) -> std::string {
        return "If gradients vanish, scale the loss; `opdiff run` gives the window.";
      },
      [](fact::Bf16Suffices y) {
        return fmt::format("BF16 needs none of these ops in FP32. That was tried: the drift is {}.",
                           number(y.drift));
      }};
  return std::visit(wording, x);
}

}  // namespace opdiff
