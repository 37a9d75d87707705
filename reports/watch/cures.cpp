#include "reports/watch/cures.h"

#include <fmt/format.h>

#include <cmath>

#include "core/text.h"
#include "number/format.h"
#include "reports/sentences/facts.h"
#include "reports/watch/phrases.h"

namespace opdiff::watch {
namespace {

constexpr std::string_view fp32_weights =
    "keep the weights in FP32, and get 16-bit arithmetic from `torch.autocast`";

bool is_half(const Suspect& suspect) { return suspect.result.dtype == DType::f16; }

// The first power of ten that is a normal number of the type.
std::string safe_epsilon(DType type) {
  if (type != DType::f16) return "1e-12";
  return number(std::pow(10, std::ceil(std::log10(traits(Format::fp16).smallest_normal()))));
}

std::string overflow_cure(const Suspect& suspect) {
  const Site& site = suspect.site;
  if (site.kind == OpKind::exponential) {
    return fmt::format(
        "Subtract the maximum before the exponential, or use `softmax`, `logsumexp`, `sigmoid` "
        "or `softplus`, which do not overflow. Otherwise, {}.",
        is_half(suspect) ? "call `.float()` on its operand" : "`clamp` its operand");
  }
  if (!is_half(suspect)) {
    return "These values have outgrown even FP32, so look for what makes them grow: the learning "
           "rate, a missing normalisation, or unscaled inputs. The HTML report plots each "
           "module's range over the steps.";
  }
  if (site.phase == Phase::backward) {
    return "Compute this line's forward pass in FP32 with `.float()`, or use a "
           "`torch.amp.GradScaler`, which lowers the scale of the loss until its gradients fit.";
  }
  if (site.phase == Phase::optimizer) {
    return fmt::format("Call `.float()` on the operands of {}, or {}.", site.type, fp32_weights);
  }
  if (site.kind == OpKind::normalisation)
    return "Keep this normalisation layer and its statistics in FP32: call `.float()` on it.";
  if (site.kind == OpKind::movement) {
    return "Leave this value in FP32, and keep autocast away from it with "
           "`torch.autocast(device, enabled=False)`. BF16 would hold it too.";
  }
  return fmt::format(
      "Call `.float()` on the operands of {} on this line{}, and cast back only once the values "
      "are small again. BF16 would hold them too.",
      site.type,
      site.kind == OpKind::matrix_product
          ? " (inside `torch.autocast(device, enabled=False)`, if autocast is on) or scale one of "
            "them down before the product"
          : "");
}

std::string backward_cure(const Site& site) {
  const std::string node = lowercase(site.node);
  const auto names = [&](std::string_view word) { return node.find(word) != std::string::npos; };
  if (names("sqrt") || names("pow") || names("std") || names("norm") || names("dist")) {
    return "A root has no finite slope at 0. Add an epsilon under it, as in `(x + 1e-6).sqrt()`, "
           "or use `x.clamp_min(1e-6)`.";
  }
  if (names("acos") || names("asin") || names("atanh"))
    return "The slope is infinite at -1 and 1. Use `x.clamp(-1 + 1e-6, 1 - 1e-6)` first, in FP32.";
  return "This line has no finite derivative at that value. Keep its operand away from it with "
         "`clamp` or an epsilon. A `torch.where` after it does not help, since the gradient of "
         "the unused branch is still computed.";
}

std::string invalid_cure(const Suspect& suspect) {
  const Site& site = suspect.site;
  if (site.phase == Phase::backward) return backward_cure(site);
  const std::string epsilon = safe_epsilon(suspect.result.dtype);
  const bool reads_inf = std::ranges::any_of(
      suspect.operands, [](const TensorFacts& x) { return x.statistics.inf > 0; });
  if (suspect.event == Event::pole && suspect.operands.empty()) {
    return "An infinity in a mask or in the data has reached the loss. Look for a target whose "
           "class is masked with -inf, and for label smoothing over masked classes.";
  }
  if (site.kind == OpKind::probability && reads_inf) {
    return "A row is masked entirely. Leave one position of each row unmasked, or mask with "
           "`torch.finfo(dtype).min` in place of -inf.";
  }
  if (reads_inf) {
    return "An operand holds infinities, and inf - inf, 0 * inf and inf / inf are NaN. If they are "
           "a mask, apply it with `masked_fill` or `torch.where`; if not, mend their source.";
  }
  switch (site.kind) {
    case OpKind::logarithm:
      return fmt::format(
          "Keep the operand positive, for example with `.clamp_min({})`. If it is a probability, "
          "stay with logits: use `log_softmax`, `logsigmoid` or "
          "`binary_cross_entropy_with_logits`.",
          epsilon);
    case OpKind::root:
    case OpKind::power:
      return fmt::format("Keep the operand positive, for example with `.clamp_min({})`.", epsilon);
    case OpKind::division:
      return fmt::format("Keep the divisor off zero, for example with `.clamp_min({})`.", epsilon);
    default: break;
  }
  if (site.type.find("ctc") != std::string::npos) {
    return "An input is too short for its target, so no alignment exists. Leave such samples out, "
           "or pass `zero_infinity=True`.";
  }
  if (site.type.starts_with("nll_loss"))
    return "All targets of the batch may be `ignore_index`. Skip such a batch, or use "
           "`reduction=\"sum\"` and divide by a count of at least 1.";
  if (site.type.starts_with("var") || site.type.starts_with("std"))
    return "A variance needs two elements. Drop a last batch of one, or pass `correction=0`.";
  if (std::ranges::any_of(suspect.operands,
                          [](const TensorFacts& x) { return x.statistics.size() == 0; }))
    return "It averaged over nothing. Skip an empty selection, or divide its sum by a count of at "
           "least 1.";
  return "More precision will not help. Keep the operands inside the op's domain.";
}

std::string lost_constant_cure(const Suspect& suspect) {
  const std::string epsilon = safe_epsilon(suspect.result.dtype);
  if (suspect.cause == Cause::rounding)
    return "Call `.float()` on the operand before the clamp, and keep what follows in FP32.";
  if (suspect.site.phase == Phase::optimizer)
    return fmt::format("Give the optimiser `eps={}` or more. Better still, {}.", epsilon,
                       fp32_weights);
  return fmt::format("Use `eps={}` or more, or call `.float()` on this line's operand.", epsilon);
}

std::string cure_by_event(const Suspect& suspect) {
  switch (suspect.event) {
    case Event::overflow: return overflow_cure(suspect);
    case Event::mask_overflow:
      return "Apply the mask with `masked_fill(mask, torch.finfo(x.dtype).min)`, so that nothing "
             "is added to its constant, and leave one position of each row unmasked.";
    case Event::undefined:
    case Event::pole: return invalid_cure(suspect);
    case Event::vanished:
      return "Stay with logarithms: use `log_softmax`, `logsigmoid`, `logsumexp` or a loss that "
             "takes logits, and subtract the maximum before an exponential.";
    case Event::lost_constant: return lost_constant_cure(suspect);
    case Event::written_nan:
    case Event::outside_data:
      return "Mend the data, or replace its NaN with `torch.nan_to_num` or `torch.where` before "
             "anything is computed from it. Multiplying by a mask does not remove NaN.";
    case Event::unseen_write:
    case Event::kernel:
      return "Look inside that kernel: compare it with a plain PyTorch formula on these operands.";
    case Event::received:
      return "Merge the reports of all ranks with `opdiff report`. If no rank made these values, "
             "the sum itself overflowed: reduce in FP32, or divide by the number of ranks first.";
    case Event::unwritten:
      return "Allocate it with `torch.zeros`, or write all of it before it is read. Masking does "
             "not help, since unwritten memory may hold NaN, and 0 * NaN is NaN.";
    case Event::stale_copy:
      return "Put `torch.autocast` around the forward pass alone, so that it ends before each "
             "update, or give it `cache_enabled=False`.";
    case Event::lost_updates:
    case Event::checked:
    case Event::surrogate: break;
  }
  if (suspect.result.dtype >= DType::f32) return "Keep this tensor in FP64.";
  if (suspect.site.phase == Phase::optimizer)
    return fmt::format("Updates need more digits than this type has: {}.", fp32_weights);
  return "Keep this tensor in FP32 with `.float()`, and cast it only where it is read.";
}

}  // namespace

std::string cure_of(const Culprit& culprit) {
  if (culprit.suspect.site.is_tensorflow) return cure_in_tensorflow(culprit);
  if (culprit.check) {
    const std::optional<Cure>& cure = culprit.check->cure;
    std::string advice = cure ? sentence(cure->advice) : "";
    if (culprit.suspect.cause != Cause::wrong_gradient) return advice;
    return advice + " If it is meant as it is, name its class with `--allow`.";
  }
  if (culprit.arrival.sink == Sink::loss_scale && culprit.suspect.event == Event::overflow) {
    return "No loss scale makes this gradient fit. Compute this line in FP32, with `.float()` "
           "inside `torch.autocast(device, enabled=False)`, or use BF16.";
  }
  return cure_by_event(culprit.suspect);
}

}  // namespace opdiff::watch
