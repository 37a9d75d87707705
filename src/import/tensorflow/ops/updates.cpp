// Ops that write variables. Each takes those as its first inputs, and gives their new values.

#include "import/tensorflow/ops/op_table.h"
#include "ops/math/arithmetic.h"

namespace opdiff::tf {
namespace {

using namespace ops;

// `how` is told whether the op looks ahead, after Nesterov.
using UpdateRule = Tensors (*)(const Operands& in, bool looks_ahead);

Bind optimiser(int64_t variables, UpdateRule how) {
  return [=](Binding& node) -> Lowering {
    if (!node.flag("update_slots", true)) throw UnsupportedError("update_slots=false");
    node.gives(variables);
    return [how, ahead = node.flag("use_nesterov")](const Operands& in) { return how(in, ahead); };
  };
}

Lowering bind_assign(Binding& node) {
  node.keeps_exact({0});
  return [](const Operands& in) { return in[1]; };
}

Tensor decayed(const Tensor& average, const Tensor& next, const Tensor& decay) {
  return average + (next - average) * (-decay + 1);
}

Tensors descend(const Operands& in, bool /*looks_ahead*/) { return {in[0] - in[1] * in[2]}; }

// Weight, velocity, rate, gradient, momentum.
Tensors with_momentum(const Operands& in, bool looks_ahead) {
  const Tensor velocity = in[1] * in[4] + in[3];
  return {in[0] - in[2] * (looks_ahead ? in[3] + velocity * in[4] : velocity), velocity};
}

Tensors with_keras_momentum(const Operands& in, bool looks_ahead) {
  const Tensor velocity = in[1] * in[4] - in[2] * in[3];
  return {in[0] + (looks_ahead ? velocity * in[4] - in[2] * in[3] : velocity), velocity};
}

// Weight, two moments, the powers of both decays, rate, both decays, epsilon, gradient.
Tensors adam(const Operands& in, bool looks_ahead) {
  const Tensor first = decayed(in[1], in[9], in[6]);
  const Tensor second = decayed(in[2], in[9] * in[9], in[7]);
  const Tensor rate = in[5] * sqrt(-in[4] + 1) / (-in[3] + 1);
  const Tensor direction = looks_ahead ? decayed(first, in[9], in[6]) : first;
  return {in[0] - direction * rate / (sqrt(second) + in[8]), first, second};
}

// As Adam, with the largest second moment so far after the others.
Tensors amsgrad(const Operands& in, bool /*looks_ahead*/) {
  const Tensor first = decayed(in[1], in[10], in[7]);
  const Tensor second = decayed(in[2], in[10] * in[10], in[8]);
  const Tensor largest = maximum(in[3], second);
  const Tensor rate = in[6] * sqrt(-in[5] + 1) / (-in[4] + 1);
  return {in[0] - first * rate / (sqrt(largest) + in[9]), first, second, largest};
}

// Weight, moment, norm, the first decay's power, rate, both decays, epsilon, gradient.
Tensors adamax(const Operands& in, bool /*looks_ahead*/) {
  const Tensor first = decayed(in[1], in[8], in[5]);
  const Tensor norm = maximum(in[6] * in[2], abs(in[8]));
  return {in[0] - in[4] / (-in[3] + 1) * (first / (norm + in[7])), first, norm};
}

// Weight, sum of squares, rate, in the second version an epsilon, gradient.
Tensors adagrad(const Operands& in, bool /*looks_ahead*/) {
  const Tensor& gradient = in.all().back();
  const Tensor squares = in[1] + gradient * gradient;
  return {in[0] - gradient * in[2] / (in.has(4) ? sqrt(squares) + in[3] : sqrt(squares)), squares};
}

// Weight, mean squares of gradients and of updates, rate, decay, epsilon, gradient.
Tensors adadelta(const Operands& in, bool /*looks_ahead*/) {
  const Tensor squares = decayed(in[1], in[6] * in[6], in[4]);
  const Tensor update = sqrt(in[2] + in[5]) / sqrt(squares + in[5]) * in[6];
  return {in[0] - update * in[3], squares, decayed(in[2], update * update, in[4])};
}

// Weight, mean square, velocity, rate, decay, momentum, epsilon, gradient.
Tensors rms_prop(const Operands& in, bool /*looks_ahead*/) {
  const Tensor squares = decayed(in[1], in[7] * in[7], in[4]);
  const Tensor velocity = in[2] * in[5] + in[7] * in[3] / sqrt(squares + in[6]);
  return {in[0] - velocity, squares, velocity};
}

// The mean gradient comes after the weight.
Tensors centred_rms_prop(const Operands& in, bool /*looks_ahead*/) {
  const Tensor mean = decayed(in[1], in[8], in[5]);
  const Tensor squares = decayed(in[2], in[8] * in[8], in[5]);
  const Tensor velocity = in[3] * in[6] + in[8] * in[4] / sqrt(squares - mean * mean + in[7]);
  return {in[0] - velocity, mean, squares, velocity};
}

}  // namespace

OpRows update_ops() {
  using In = const Operands&;
  constexpr Role general = Role::general;
  const Bind add = plain([](In in) { return in[0] + in[1]; });
  const Bind subtract = plain([](In in) { return in[0] - in[1]; });
  return {
      {"Assign", general, bind_assign},
      {"AssignAdd", Role::sum, add},
      {"AssignSub", Role::sum, subtract},
      {"AssignVariableOp", general, bind_assign, "dtype"},
      {"AssignAddVariableOp", Role::sum, add, "dtype"},
      {"AssignSubVariableOp", Role::sum, subtract, "dtype"},

      {"ApplyGradientDescent ResourceApplyGradientDescent", general, optimiser(1, descend)},
      {"ApplyMomentum ResourceApplyMomentum", general, optimiser(2, with_momentum)},
      {"ResourceApplyKerasMomentum", general, optimiser(2, with_keras_momentum)},
      {"ApplyAdam ResourceApplyAdam", general, optimiser(3, adam)},
      {"ResourceApplyAdamWithAmsgrad", general, optimiser(4, amsgrad)},
      {"ApplyAdaMax ResourceApplyAdaMax", general, optimiser(3, adamax)},
      {"ApplyAdagrad ResourceApplyAdagrad ApplyAdagradV2 ResourceApplyAdagradV2", general,
       optimiser(2, adagrad)},
      {"ApplyAdadelta ResourceApplyAdadelta", general, optimiser(3, adadelta)},
      {"ApplyRMSProp ResourceApplyRMSProp", general, optimiser(3, rms_prop)},
      {"ApplyCenteredRMSProp ResourceApplyCenteredRMSProp", general,
       optimiser(4, centred_rms_prop)},
  };
}

}  // namespace opdiff::tf
