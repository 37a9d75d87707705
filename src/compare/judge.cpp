#include "compare/judge.h"

#include <algorithm>

#include "compare/measures/logits.h"
#include "compare/near_ties.h"
#include "compare/output_masks.h"
#include "compare/parts/part_drift.h"
#include "compare/parts/updates.h"
#include "compare/rounding_noise.h"
#include "kernel_check/recording_check.h"
#include "tensor/primitives.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

// Of the tolerance. A probability that is off by less decides nothing, however small it is.
constexpr double negligible_share = 0.01;

void leave_out_padding(const RunContext& context, ValueId id, Tensor& reference, Tensor& candidate,
                       Tensor& labels, OutputReport& report) {
  const ValueId mask_id = context.program->output_masks().at(id);
  const Array& mask = *context.program->given(mask_id);
  const std::string& name = context.graph().values[mask_id].name;
  const Tensor counted_part = where_counted(reference, mask);
  if (!counted_part || (counted_part.size() == 0 && reference.size() > 0)) {
    throw InputError("--output-mask: \"{}\" {} {} output \"{}\" {}", name, to_string(mask.shape),
                     counted_part ? "hides all of" : "does not fit", report.tensor.name,
                     to_string(reference.shape()));
  }
  if (candidate && candidate.shape() != reference.shape()) return;
  if (counted_part.size() < reference.size())
    report.exemptions.emplace_back(fact::Padding{reference.size() - counted_part.size(), name});
  reference = counted_part;
  if (candidate) candidate = where_counted(candidate, mask);
  if (labels) labels = where_counted(labels, mask);
}

// With --reference the values are the original's, and need not have cancelled as the graph's own
// did.
bool is_noise(const RunContext& context, const FirstPass& first_pass, ValueId id,
              double magnitude) {
  return first_pass.is_noise[id] &&
         magnitude <= largest_noise * std::max(1.0, context.program->loss_scale());
}

void judge_parts(const RunContext& context, const FirstPass& first_pass, const Array& labels,
                 const Array& reference, const Array& candidate, OutputReport& report) {
  const PartRules rules{negligible_share * report.tolerance, report.is_gradient,
                        [&](const Part& part, double magnitude) {
                          return is_noise(context, first_pass, part.value, magnitude);
                        }};
  const PartDrift parts = drift_by_parts(first_pass.parts, labels, reference, candidate, rules);
  report.tensor.drift = parts.drift;
  if (parts.worst) report.part = {context.graph().values[*parts.worst].name, parts.worst_size};
  if (parts.noise > 0) report.exemptions.emplace_back(fact::NoisyParts{parts.noise});
  if (parts.forgiven_probabilities > 0)
    report.exemptions.emplace_back(fact::CloseProbabilities{rules.negligible_probability});
}

}  // namespace

OutputReport judge_output(const RunContext& context, const FirstPass& first_pass, ValueId id,
                          Tensor reference, Tensor candidate) {
  if (context.graph().values[id].is_sequence) {
    reference = end_to_end(reference, *context.reference.backend);
    candidate = end_to_end(candidate, *context.reference.backend);
  }
  OutputReport report{{context.graph().values[id].name, reference.shape()}, context.tolerance};
  report.is_gradient = context.program->is_gradient(id);
  report.tensor.is_hole = is_hole(context, id);
  if (report.is_gradient) report.tolerance *= context.gradient_allowance;
  if (context.logit_tolerance && std::ranges::count(context.logits, id) > 0)
    report.tolerance = *context.logit_tolerance;
  Tensor labels = first_pass.parts.labels_of(id);
  if (labels && labels.shape() != reference.shape()) labels = {};
  if (context.program->output_masks().contains(id))
    leave_out_padding(context, id, reference, candidate, labels, report);
  const Array expected = on_host(reference);
  if (!candidate) {
    report.tensor.reference = summarise(*context.threads, expected);
    return report;
  }
  const Array got = on_host(candidate);
  const Comparison comparison =
      compare(*context.threads, expected, got, report.is_gradient ? Masks::count : Masks::exempt);
  report.tensor.reference = comparison.reference;
  report.tensor.target = comparison.target;
  report.tensor.drift = comparison.drift;
  if (comparison.masked > 0) report.exemptions.emplace_back(fact::MaskConstants{comparison.masked});
  if (!std::isfinite(comparison.drift) || comparison.drift == 0) return report;
  if (is_noise(context, first_pass, id, comparison.reference.magnitude())) {
    report.tensor.drift = 0;
    report.exemptions = {fact::Leniency::rounding_noise};
  } else if (labels) {
    judge_parts(context, first_pass, on_host(labels), expected, got, report);
  }
  return report;
}

Tensor end_to_end(const Tensor& x, Backend& backend) {
  if (!x || !x.list() || x.list()->items.empty()) return x;
  Tensors parts;
  for (const auto& item : x.list()->items.all())
    parts.push_back(reshape(widened(backend, *item), {item->size()}));
  return concat(parts, 0);
}

std::vector<OutputReport> judge_outputs(const RunContext& context, const FirstPass& first_pass,
                                        const Interpreter& expected, const Interpreter& candidate) {
  Backend& backend = *context.reference.backend;
  const ValueIds& outputs = context.program->outputs();
  std::map<ValueId, Tensor> mended;
  if (candidate.done()) mended = without_near_ties(context, expected, candidate);
  std::vector<OutputReport> reports;
  ValueIds judged;
  for (const ValueId id : outputs) {
    const Tensor reference = expected.value(id, backend);
    if (!reference) continue;
    judged.push_back(id);
    const bool tied = mended.contains(id);
    OutputReport& report = reports.emplace_back(judge_output(
        context, first_pass, id, reference, tied ? mended.at(id) : candidate.value(id, backend)));
    if (tied) report.exemptions = {fact::Leniency::near_ties};
  }
  judge_updates(context, judged, expected, reports);
  if (!context.logit_tolerance) score_logits(context, context.logits, expected, candidate, reports);
  for (const auto& [id, reference] : expected.stranded()) {
    const auto found = candidate.stranded().find(id);
    const bool missing = found == candidate.stranded().end();
    // A candidate that took another branch never computed it, and is not wrong for that.
    if (std::ranges::count(outputs, id) > 0 || (missing && candidate.done())) continue;
    reports.push_back(
        judge_output(context, first_pass, id, reference, missing ? Tensor() : found->second));
    reports.back().stand_in = true;
  }
  return reports;
}

double worst_drift(const std::vector<OutputReport>& outputs) {
  double worst = 0;
  for (const OutputReport& output : outputs) worst = std::max(worst, output.tensor.drift);
  return worst;
}

double relative_drift(const std::vector<OutputReport>& outputs, double tolerance) {
  double worst = 0;
  for (const OutputReport& output : outputs) {
    const double weight = output.tolerance == tolerance ? 1 : tolerance / output.tolerance;
    worst = std::max(worst, output.tensor.drift * weight);
  }
  return worst;
}

}  // namespace opdiff
