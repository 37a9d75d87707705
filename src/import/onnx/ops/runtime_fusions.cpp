// The products, activations and norms that ONNX Runtime's optimisers fuse.

#include "import/onnx/ops/op_table.h"
#include "ops/layers/linear.h"
#include "ops/layers/normalization.h"
#include "ops/math/activation.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"
#include "ops/movement/indexing.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

Lowering bind_fused_matmul(Binding& node) {
  const auto orientation = [&](const char* batch, const char* matrix) {
    return [moves = node.flag(batch), swaps = node.flag(matrix)](const Tensor& x) {
      const Tensor moved = moves ? move_axis(x, 0, -2) : x;
      return swaps && x.rank() > 1 ? transposed(moved) : moved;
    };
  };
  return [a = orientation("transBatchA", "transA"), b = orientation("transBatchB", "transB"),
          alpha = node.real("alpha", 1)](const Operands& in) {
    return matrix_product(a(in[0]), b(in[1])) * alpha;
  };
}

OpRow biased_activation(std::string_view type, Tensor (*apply)(const Tensor&)) {
  return {type, Role::general,
          plain([apply](const Operands& in) { return apply(affine(in[0], {}, in.optional(1))); }),
          runtime_domain};
}

Lowering bind_quick_gelu(Binding& node) {
  return [alpha = node.real("alpha", 1.702F)](const Operands& in) {
    return in[0] * sigmoid(in[0] * alpha);
  };
}

Lowering bind_simplified_norm(Binding& node) {
  node.yields(node.input_type(1));
  const DType stash = node.stash();
  node.yields(stash, 1);
  node.gives_exact_from(1);
  return [stash, axis = node.integer("axis", -1),
          epsilon = node.real("epsilon", 1e-5F)](const Operands& in) {
    const Ints axes = iota(resolve_axis(axis, in[0].rank()), in[0].rank());
    const Tensor factor = reciprocal(root_mean_square(in[0], axes, epsilon, format_of(stash)));
    return Tensors{in[0] * factor * in[1], factor};
  };
}

OpRow skip_norm(std::string_view type, bool centres) {
  const auto bind = [centres](Binding& node) -> Lowering {
    node.yields(DType::f32, 1);
    node.yields(DType::f32, 2);
    return [centres, epsilon = node.real("epsilon", 1e-12F)](const Operands& in) {
      const Tensor total = affine(in[0] + in[1], {}, in.optional(centres ? 4 : 3));
      const Tensor average = mean(total, Ints{-1});
      const Tensor x = centres ? total - average : total;
      const Tensor factor = reciprocal(root_mean_square(x, Ints{-1}, epsilon));
      return Tensors{affine(x * factor, in[2], centres ? in.optional(3) : Tensor()),
                     centres ? average : broadcast_to(scalar_like(x, 0), average.shape()), factor,
                     total};
    };
  };
  return {type, centres ? Role::centre : Role::general, bind, runtime_domain};
}

Lowering bind_embed_norm(Binding& node) {
  node.yields(node.input_type(2));
  node.yields(DType::i32, 1);
  node.yields(node.input_type(2), 2);
  node.ignore("mask_index_type");
  return [epsilon = node.real("epsilon", 1e-12F)](const Operands& in) {
    const Tensor& words = in[0];
    const Tensor positions = in.has(8) ? in[8] : coordinates(words.backend(), words.shape(), 1);
    Tensor total = gather(in[2], non_negative(words), 0) + gather(in[3], positions, 0);
    if (in.has(1)) total = total + gather(in[4], in[1], 0);
    const Tensor lengths =
        sum(in.has(7) ? cast(equal(in[7], scalar_like(in[7], 1)), DType::i64) : words * 0, Ints{1});
    return Tensors{affine(standardise(total, Ints{-1}, epsilon).values, in[5], in[6]),
                   entry(lengths, 1, 0), total};
  };
}

}  // namespace

OpRows runtime_fusion_ops() {
  return {
      {"FusedMatMul", Role::product, bind_fused_matmul, runtime_domain},
      biased_activation("Gelu", gelu),
      biased_activation("BiasGelu", gelu),
      biased_activation("FastGelu", gelu_by_tanh),
      {"QuickGelu", Role::general, bind_quick_gelu, runtime_domain},
      // It is ONNX Runtime's own, though files put it in the default domain.
      {"SimplifiedLayerNormalization", Role::general, bind_simplified_norm},
      skip_norm("SkipLayerNormalization", true),
      skip_norm("SkipSimplifiedLayerNormalization", false),
      {"EmbedLayerNormalization", Role::centre, bind_embed_norm, runtime_domain},
  };
}

}  // namespace opdiff::onnx
