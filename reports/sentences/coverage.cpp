#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/text.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/phrases.h"

namespace opdiff {

std::string sentence(const fact::Omission& x) {
  using enum fact::Omission::Reason;
  switch (x.reason) {
    case not_needed: return "not needed for the outputs";
    case not_entered: return "in a branch or a loop that was not entered";
    case after_skipped_op: return "after an op that could not run";
    case after_interruption: return "the run ended before it";
    case unsupported: return "unsupported";
    case unsupported_form: return x.detail + " is not supported";
    case endless_loop: return x.detail + ", which is --max-iterations";
    case random: return "its random numbers are the runtime's";
    case wide_bound: return "too wide a bound, so only the outputs' drift covers it";
    case wide_span: return "in a span of unrecorded tensors, whose bound is too wide";
    case past_recording: return "after the last recorded tensor";
    case stated: break;
  }
  return x.detail;
}

std::string sentence(const fact::Obstacle& x) {
  const reports::OneOf wording{
      [](const fact::AbandonedOp& y) {
        return reports::op_phrase(y.op, {}) + ": " + sentence(y.why);
      },
      [](fact::UnsupportedOps y) { return "opdiff cannot run " + counted(y.count, "op"); },
      [](const fact::MissingOutput& y) {
        if (y.reason == fact::MissingOutput::Reason::foreign_type)
          return fmt::format("opdiff cannot hold output \"{}\": {}", y.name, y.type);
        return fmt::format(
            "output \"{}\" {}", y.name,
            reports::words_for(y.reason, {"lies in a branch that was not taken",
                                          "is not recorded, and cannot be computed"}));
      },
      [](const fact::DeviceFailure& y) { return y.error; },
      [](fact::Impasse y) {
        return reports::words_for(
            y, {"the machine ran out of memory", "opdiff can compute none of the recorded tensors",
                "some of its ops cannot run, so no fix could be verified",
                "an input has no elements, which leaves every output empty and nothing to compare",
                "torch.autocast(\"cuda\") is off here, since there is no GPU; precision=\"fp16\" "
                "or \"bf16\" with policy=\"torch-amp\" emulates it",
                "the compiled code draws other random numbers than eager mode, so only eager mode "
                "was judged; call model.eval()"});
      }};
  return std::visit(wording, x);
}

std::string sentence(const fact::Exemption& x) {
  const reports::OneOf wording{
      [](const fact::Padding& y) {
        return fmt::format("{} where {} is zero", counted(y.count, "element"), y.mask);
      },
      [](fact::MaskConstants y) { return "a mask's constant in " + counted(y.count, "element"); },
      [](fact::NoisyParts y) {
        return counted(y.count, "element") +
               " in a part that is zero but for rounding, and need only be finite";
      },
      [](fact::CloseProbabilities y) {
        return "probabilities that are right to " + number(y.within);
      },
      [](fact::Leniency y) {
        return reports::words_for(
            y,
            {"all of it: it is zero but for rounding, and need only be finite",
             "indices that flip between nearly equal values", "flips between quantisation steps"});
      }};
  return std::visit(wording, x);
}

std::string reports::exemptions_phrase(const std::vector<fact::Exemption>& exemptions) {
  return fmt::format("{}", fmt::join(sentences(exemptions), ", nor "));
}

}  // namespace opdiff
