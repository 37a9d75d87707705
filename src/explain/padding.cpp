#include "explain/padding.h"

#include "compare/judge.h"
#include "compare/output_masks.h"
#include "core/text.h"

namespace opdiff {
namespace {

// A drift that only just slips under the tolerance was not the padding's.
constexpr double least_gain = 2;

std::optional<Cure> try_mask(RunContext context, const FirstPass& first_pass, double drift,
                             ValueId mask) {
  Program program = *context.program;
  context.program = &program;
  const std::string& name = program.graph().values[mask].name;
  OptionChange change;
  for (const ValueId id : program.outputs()) {
    const Tensor x = first_pass.reference.value(id, *context.reference.backend);
    const Tensor counted_part = x ? where_counted(x, *program.given(mask)) : x;
    if (!counted_part || counted_part.size() == 0) continue;
    program.mask_output(id, mask);
    change.output_masks.emplace_back(program.graph().values[id].name, name);
  }
  if (change.output_masks.empty()) return std::nullopt;
  if (program.outputs().size() > 1 && program.output_masks().size() == program.outputs().size())
    change.output_masks = {{"*", name}};
  const std::vector<OutputReport> masked =
      judge_outputs(context, first_pass, first_pass.reference, first_pass.target);
  const Cure cure{fact::IgnorePadding{name}, change, worst_drift(masked)};
  const bool agrees = std::ranges::all_of(masked, &OutputReport::is_sound);
  return agrees && least_gain * cure.drift <= drift ? std::optional(cure) : std::nullopt;
}

}  // namespace

std::optional<Cure> cure_by_masking(const RunContext& context, const FirstPass& first_pass,
                                    const std::vector<OutputReport>& outputs) {
  const Program& program = *context.program;
  if (first_pass.wrong_result || first_pass.failure || !program.output_masks().empty())
    return std::nullopt;
  const bool is_invalid = std::ranges::any_of(outputs, &OutputReport::is_invalid);
  for (const auto& [id, array] : program.feeds()) {
    if (lowercase(program.graph().values[id].name).find("mask") == std::string::npos) continue;
    // One that is added to scores is zero where it hides nothing.
    const std::vector<double> values = array.values<double>();
    if (std::ranges::any_of(values, [](double x) { return x != 0 && x != 1; })) continue;
    if (std::optional<Cure> cure =
            try_mask(context, first_pass, is_invalid ? infinite_drift : worst_drift(outputs), id))
      return cure;
  }
  return std::nullopt;
}

}  // namespace opdiff
