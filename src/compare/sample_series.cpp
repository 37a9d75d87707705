#include "compare/sample_series.h"

#include <map>

#include "compare/judge.h"
#include "compare/measures/logits.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

int gravity(Verdict verdict) { return std::array{0, 2, 1}.at(static_cast<size_t>(verdict)); }

void merge_tensor(TensorReport& total, const TensorReport& part) {
  const auto merge_side = [](std::optional<Statistics>& sum, const std::optional<Statistics>& x) {
    if (x) sum = sum ? merged(*sum, *x) : *x;
  };
  merge_side(total.reference, part.reference);
  merge_side(total.target, part.target);
  // A recording may lack a tensor in some samples only.
  if (total.is_hole && !part.is_hole) total.drift = part.drift;
  if (total.is_hole == part.is_hole) total.drift = std::max(total.drift, part.drift);
  total.is_hole &= part.is_hole;
}

// What is said of the drift comes from the sample that has it.
void merge_output(OutputReport& total, const OutputReport& part) {
  TensorReport tensor = total.tensor;
  merge_tensor(tensor, part.tensor);
  std::optional<LogitsReport> logits = total.logits ? total.logits : part.logits;
  if (total.logits && part.logits) logits = pooled(*total.logits, *part.logits);
  if (part.tensor.drift > total.tensor.drift) total = part;
  total.tensor = std::move(tensor);
  total.logits = std::move(logits);
}

void merge_op(OpReport& total, const OpReport& part) {
  total.bound_ratio = std::max(total.bound_ratio, part.bound_ratio);
  if (part.headroom) total.headroom = std::min(*part.headroom, total.headroom.value_or(HUGE_VAL));
  if (!total.variation) total.variation = part.variation;
  if (!total.warning) total.warning = part.warning;
  for (const TensorReport& tensor : part.outputs) {
    const auto known = std::ranges::find(total.outputs, tensor.name, &TensorReport::name);
    known == total.outputs.end() ? total.outputs.push_back(tensor) : merge_tensor(*known, tensor);
  }
}

SampleReport summary_of(const std::string& name, const RunReport& result) {
  SampleReport sample{name, result.verdict, worst_drift(result.outputs)};
  if (result.culprit) sample.culprit = result.culprit->op;
  if (result.headroom) sample.headroom = result.headroom->factor;
  for (const OutputReport& output : result.outputs) {
    if (!output.logits) continue;
    sample.top1 = std::min(sample.top1.value_or(1), output.logits->top1());
    sample.kl = std::max(sample.kl.value_or(0), output.logits->kl);
  }
  return sample;
}

// Nodes may share a name, but their results may not.
std::pair<std::string, std::string> key_of(const OpReport& op) {
  return {op.op.name, op.outputs.empty() ? "" : op.outputs[0].name};
}

// It is a warning for the whole series, whichever sample shows it.
void keep_weak_kernel(const RunReport& other, RunReport& leader) {
  const auto is_weak = [](const fact::Note& x) {
    return std::holds_alternative<fact::WeakKernel>(x);
  };
  if (!leader.culprit && std::ranges::none_of(leader.notes, is_weak))
    std::ranges::copy_if(other.notes, std::back_inserter(leader.notes), is_weak);
}

}  // namespace

bool SampleSeries::add(const std::string& name, RunReport result) {
  const size_t first = samples_.size();
  result.sample += first;
  const double drift = worst_drift(result.outputs);
  const bool leads = samples_.empty() || gravity(result.verdict) > gravity(leader_.verdict) ||
                     (leader_.verdict == Verdict::agree && drift > samples_[leader_.sample].drift);
  add_findings(result.findings);
  add_ops(std::exchange(result.ops, {}));
  if (result.headroom) {
    result.headroom->sample += first;
    if (!headroom_ || result.headroom->factor < headroom_->factor) headroom_ = result.headroom;
  }
  for (OutputReport& output : result.outputs) {
    if (output.logits) output.logits->worst.sample += first;
    const auto known = std::ranges::find_if(
        outputs_, [&](const OutputReport& x) { return x.tensor.name == output.tensor.name; });
    known == outputs_.end() ? outputs_.push_back(output) : merge_output(*known, output);
  }
  samples_.insert(samples_.end(), result.samples.begin(), result.samples.end());
  if (result.samples.empty()) samples_.push_back(summary_of(name, result));
  if (samples_[first].name.empty() && !name.empty()) samples_[first].name = name;
  if (leads) std::swap(leader_, result);
  keep_weak_kernel(result, leader_);
  return leads;
}

void SampleSeries::add_ops(std::vector<OpReport> ops) {
  if (ops_.empty()) {
    ops_ = std::move(ops);
    return;
  }
  std::map<std::pair<std::string, std::string>, size_t> places;
  for (size_t place = 0; place < ops_.size(); ++place) places.emplace(key_of(ops_[place]), place);
  for (const OpReport& op : ops) {
    const auto known = places.find(key_of(op));
    known == places.end() ? ops_.push_back(op) : merge_op(ops_[known->second], op);
  }
}

void SampleSeries::add_findings(const std::vector<Finding>& findings) {
  const auto earlier = std::ssize(findings_);
  for (Finding finding : findings) {
    finding.sample += samples_.size();
    const auto end = findings_.begin() + earlier;
    const auto known = std::find_if(findings_.begin(), end, [&](const Finding& x) {
      return x.op.name == finding.op.name && x.cause == finding.cause;
    });
    if (known == end) {
      findings_.push_back(finding);
    } else if (finding.effect > known->effect) {
      *known = finding;
    }
  }
}

RunReport SampleSeries::result() && {
  RunReport result = std::move(leader_);
  result.samples = std::move(samples_);
  result.ops = std::move(ops_);
  result.findings = std::move(findings_);
  result.headroom = std::move(headroom_);
  if (!result.culprit) result.outputs = std::move(outputs_);
  if (result.culprit && result.samples.size() > 1) {
    // Another sample may have taken another branch.
    const auto place = std::ranges::find_if(
        result.ops, [&](const OpReport& op) { return op.op.name == result.culprit->op.name; });
    result.culprit->place = place == result.ops.end() ? 0 : place - result.ops.begin() + 1;
  }
  return result;
}

}  // namespace opdiff
