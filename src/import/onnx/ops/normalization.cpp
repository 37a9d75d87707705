#include "ops/layers/normalization.h"
#include "import/onnx/ops/op_table.h"
#include "ops/math/arithmetic.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

double epsilon_of(Binding& node) { return node.real("epsilon", 1e-5F); }

Ints axes_from(int64_t axis, const Tensor& x) {
  return iota(resolve_axis(axis, x.rank()), x.rank());
}

Lowering bind_batch_norm(Binding& node) {
  const double epsilon = epsilon_of(node);
  const double momentum = node.real("momentum", 0.9F);
  // Without it the statistics have a value for each position too, and broadcast as they are.
  node.ignore("spatial");
  if (!node.flag("training_mode")) {
    if (node.wants_output(1)) throw UnsupportedError("training outputs before opset 14");
    return [=](const Operands& in) {
      return batch_norm(in[0], {in[3], in[4]}, in[1], in[2], epsilon);
    };
  }
  node.yields(node.input_type(3), 1);
  node.yields(node.input_type(4), 2);
  return [=](const Operands& in) {
    const Tensor& x = in[0];
    const Standardised batch = standardise(x, join(Ints{0}, iota(2, x.rank())), epsilon);
    const auto updated = [&](const Tensor& running, const Tensor& current) {
      return running * momentum + reshape(current, running.shape()) * (1 - momentum);
    };
    return Tensors{affine(batch.values, per_channel(in[1], x), per_channel(in[2], x)),
                   updated(in[3], batch.mean), updated(in[4], batch.variance)};
  };
}

Lowering bind_layer_norm(Binding& node) {
  const DType stash = node.stash();
  node.yields(stash, 1);
  node.yields(stash, 2);
  return [stash, axis = node.integer("axis", -1), epsilon = epsilon_of(node)](const Operands& in) {
    const Standardised x = standardise(in[0], axes_from(axis, in[0]), epsilon, format_of(stash));
    return Tensors{affine(x.values, in[1], in.optional(2)), x.mean,
                   reciprocal(sqrt(x.variance + epsilon))};
  };
}

Lowering bind_rms_norm(Binding& node) {
  node.yields(node.input_type(1));
  return [stash = format_of(node.stash()), axis = node.integer("axis", -1),
          epsilon = epsilon_of(node)](const Operands& in) {
    return rms_norm(in[0], axes_from(axis, in[0]), epsilon, stash) * in[1];
  };
}

Lowering bind_instance_norm(Binding& node) {
  return [epsilon = epsilon_of(node)](const Operands& in) {
    return group_norm(in[0], in[0].size(1), in[1], in[2], epsilon);
  };
}

Lowering bind_group_norm(Binding& node) {
  return [stash = format_of(node.stash()), groups = node.integer("num_groups"),
          epsilon = epsilon_of(node)](const Operands& in) {
    return group_norm(in[0], groups, in[1], in[2], epsilon, stash);
  };
}

Lowering bind_lp_norm(Binding& node) {
  return [axis = node.integer("axis", -1), p = node.integer("p", 2)](const Operands& in) {
    return lp_normalize(in[0], axis, p);
  };
}

Lowering bind_mean_variance_norm(Binding& node) {
  const Ints axes = node.has("axes") ? node.integers("axes") : Ints{0, 2, 3};
  return [axes, epsilon = node.real("epsilon", 1e-9F)](const Operands& in) {
    const Standardised x = standardise(in[0], axes.empty() ? iota(0, in[0].rank()) : axes, 0);
    return (in[0] - x.mean) / (sqrt(x.variance) + epsilon);
  };
}

Lowering bind_lrn(Binding& node) {
  const LocalResponse response{node.integer("size"), node.real("alpha", 1e-4F),
                               node.real("beta", 0.75F), node.real("bias", 1)};
  return [response](const Operands& in) { return local_response_norm(in[0], response); };
}

}  // namespace

OpRows normalization_ops() {
  return {
      {"BatchNormalization", Role::centre, bind_batch_norm},
      {"LayerNormalization", Role::centre, bind_layer_norm},
      {"InstanceNormalization", Role::centre, bind_instance_norm},
      {"GroupNormalization", Role::centre, bind_group_norm},
      {"MeanVarianceNormalization", Role::centre, bind_mean_variance_norm},
      {"RMSNormalization", Role::general, bind_rms_norm},
      {"LpNormalization", Role::general, bind_lp_norm},
      {"LRN", Role::general, bind_lrn},
  };
}

}  // namespace opdiff::onnx
