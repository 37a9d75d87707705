#include "explain/quantisation_cause.h"

namespace opdiff {
namespace {

// Of the values that are not zero. With four bits, a tenth are lost in any tensor.
constexpr double most_flushed_as_usual = 1.0 / 3;
constexpr size_t most_named_channels = 4;

double squared_distance(const Array& a, const Array* b) {
  const auto* x = reinterpret_cast<const float*>(a.data.get());
  const auto* y = b != nullptr ? reinterpret_cast<const float*>(b->data.get()) : nullptr;
  const int64_t size = a.size();
  double sum = 0;
  for (int64_t at = 0; at < size; ++at) {
    const double difference = double{x[at]} - (y != nullptr ? y[at] : 0);
    // What is not finite without quantising says nothing of it.
    if (std::isfinite(x[at])) sum += difference * difference;
  }
  return std::isnan(sum) ? HUGE_VAL : sum;
}

double share_of(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1));
}

double relative_noise(const ScalingLoss& loss) {
  return loss.signal > 0 ? loss.noise / loss.signal : 0;
}

fact::QuantisationCause why_in(const OperandProbe& probe, fact::QuantisedTensor tensor) {
  const ScalingLoss& loss = probe.loss;
  const bool saturates = !probe.scheme || probe.scheme->saturates;
  if (loss.clipped > 0 && !(2 * loss.clipping_noise < loss.noise)) {
    if (!probe.fixed)
      return fact::ClippedValues{tensor, share_of(loss.clipped, loss.nonzero), 0, 0, saturates};
    // A symmetric range reaches as far on both sides.
    const bool is_symmetric = probe.scheme && !probe.scheme->has_zero_point();
    const Interval fixed =
        is_symmetric ? Interval{-probe.fixed->peak(), probe.fixed->peak()} : *probe.fixed;
    const bool is_low = fixed.low - probe.range.low > probe.range.high - fixed.high;
    return fact::ClippedValues{tensor, share_of(loss.clipped, loss.nonzero),
                               is_low ? probe.range.low : probe.range.high,
                               is_low ? fixed.low : fixed.high, saturates};
  }
  Ints channels = probe.outliers();
  if (!channels.empty() && probe.noise_beside_outliers > 3 * probe.noise_without_outliers &&
      3 * probe.noise_beside_outliers > loss.noise) {
    const double largest = probe.peaks[channels[0]];
    std::erase_if(channels, [&](int64_t channel) { return 4 * probe.peaks[channel] < largest; });
    channels.resize(std::min(channels.size(), most_named_channels));
    return fact::OutlierChannels{tensor, std::move(channels), probe.channels.across_rows, largest,
                                 probe.typical_peak()};
  }
  const double flushed = share_of(loss.flushed, loss.nonzero);
  if (flushed > most_flushed_as_usual && 4 * loss.flushing_noise > loss.noise * flushed)
    return fact::SmallValuesLost{tensor, flushed};
  // Floats lose so little else that their small values matter, however little noise they make.
  if (flushed > 2 * most_flushed_as_usual) return fact::SmallValuesLost{tensor, flushed};
  return fact::CoarseSteps{tensor, loss.sqnr()};
}

}  // namespace

double QuantisationEvidence::local_cost() const {
  return (noise == 0 ? 0 : noise / signal) + relative_noise(result.loss);
}

fact::QuantisationCause QuantisationEvidence::why() const {
  if (result.scheme && 2 * relative_noise(result.loss) > local_cost())
    return why_in(result, fact::QuantisedTensor::result);
  if (bias && 2 * noise_of_bias > noise) return *bias;
  if (narrow_sums && noise > 2 * noise_with_wide_sums) {
    return fact::NarrowSums{narrow_sums == Sums::int16_pairs, std::sqrt(noise / signal),
                            std::sqrt(noise_with_wide_sums / signal)};
  }
  const bool weights_dominate = !operands.activations.scheme || 2 * noise_of_weights > noise;
  return weights_dominate ? why_in(operands.weights, fact::QuantisedTensor::weights)
                          : why_in(operands.activations, fact::QuantisedTensor::activations);
}

Cause cause_of(const fact::QuantisationCause& why) {
  if (const auto* clipped = std::get_if<fact::ClippedValues>(&why))
    return clipped->saturates ? Cause::clipping : Cause::overflow;
  if (const auto* sums = std::get_if<fact::NarrowSums>(&why))
    return sums->in_pairs ? Cause::clipping : Cause::rounding;
  if (std::holds_alternative<fact::BiasClipped>(why)) return Cause::clipping;
  return std::holds_alternative<fact::SmallValuesLost>(why) ? Cause::underflow : Cause::rounding;
}

void blame_quantising(const fact::QuantisationCause& why, Culprit& culprit) {
  fact::QuantisationLoss loss{why};
  if (!culprit.dominates) loss.build_up = {culprit.drift_before, culprit.drift_after};
  culprit.cause = cause_of(why);
  culprit.evidence = std::move(loss);
}

OpExperiment::OpExperiment(const RunContext& context, const Interpreter& before)
    : context_(&context),
      node_(before.next()),
      inputs_(before.inputs(*context.target.backend)),
      multiplications_(-context.target.backend->multiplications()),
      exact_(result_with(nullptr).download()) {
  multiplications_ += context.target.backend->multiplications();
}

Tensor OpExperiment::result_with(std::shared_ptr<const QuantisedOp> op) const {
  OpNumerics numerics = context_->target.numerics(node_);
  numerics.quantised = std::move(op);
  const Tensors results = evaluate_op(context_->graph(), context_->node(node_), numerics,
                                      *context_->target.backend, inputs_)
                              .outputs;
  const auto first =
      std::ranges::find_if(results, [](const Tensor& x) { return static_cast<bool>(x); });
  return cast(*first, DType::f32);
}

void OpExperiment::add_baseline(QuantisationEvidence& evidence) const {
  evidence.signal += squared_distance(exact_, nullptr);
  evidence.multiplications += multiplications_;
}

double OpExperiment::noise_with(QuantisedOp op) const {
  const Array result = result_with(std::make_shared<const QuantisedOp>(std::move(op))).download();
  return result.shape == exact_.shape ? squared_distance(exact_, &result) : HUGE_VAL;
}

void examine_recipe(const OpExperiment& experiment, const QuantisedOp& op,
                    QuantisationEvidence& evidence) {
  experiment.add_baseline(evidence);
  evidence.weight_shape = experiment.inputs()[op.weights[0]].shape();
  QuantisedOp changed = op;
  changed.probe = &evidence.operands;
  const double noise = experiment.noise_with(changed);
  evidence.noise += noise;
  evidence.operands.weights.is_complete = evidence.operands.weights.scheme.has_value();
  if (!op.recipe.weights || !op.recipe.activations) {
    if (op.recipe.weights) evidence.noise_of_weights += noise;
    return;
  }
  changed = op;
  if (op.recipe.sums != Sums::wide) {
    evidence.narrow_sums = std::exchange(changed.recipe.sums, Sums::wide);
    evidence.noise_with_wide_sums += experiment.noise_with(changed);
  }
  changed.recipe.activations.reset();
  evidence.noise_of_weights += experiment.noise_with(changed);
}

}  // namespace opdiff
