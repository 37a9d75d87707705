#pragma once

// Why quantising one op loses what it does.

#include "exec/quantised/probe.h"
#include "observe/run_context.h"

namespace opdiff {

// What has been seen of one op, over any number of its runs.
struct QuantisationEvidence {
  ProductProbe operands;
  OperandProbe result;  // where a file quantises that too
  std::optional<fact::BiasClipped> bias;
  std::optional<Sums> narrow_sums;
  Shape weight_shape;
  double multiplications = 0;

  // Sums of squares: of the op's result, and of its error when it is quantised in these ways.
  double signal = 0;
  double noise = 0;
  double noise_of_weights = 0;
  double noise_of_bias = 0;
  double noise_with_wide_sums = 0;

  // The square of the op's own relative error.
  double local_cost() const;
  fact::QuantisationCause why() const;
};

Cause cause_of(const fact::QuantisationCause& why);
// Gives the culprit its cause and evidence.
void blame_quantising(const fact::QuantisationCause& why, Culprit& culprit);

// One run of an op, to be repeated with parts of it quantised.
class OpExperiment {
 public:
  // The interpreter is before the op, and must outlive this.
  OpExperiment(const RunContext& context, const Interpreter& before);

  const Tensors& inputs() const { return inputs_; }
  Tensor result() const { return {*context_->target.backend, exact_}; }
  // Adds the size of the op's result and work.
  void add_baseline(QuantisationEvidence& evidence) const;
  // The sum of the squares of its result's error.
  double noise_with(QuantisedOp op) const;

 private:
  Tensor result_with(std::shared_ptr<const QuantisedOp> op) const;

  const RunContext* context_;
  NodeId node_;
  Tensors inputs_;
  double multiplications_;
  Array exact_;
};

// Adds what one run of an op shows of its recipe.
void examine_recipe(const OpExperiment& experiment, const QuantisedOp& op,
                    QuantisationEvidence& evidence);

}  // namespace opdiff
