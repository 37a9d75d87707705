#include "import/onnx/ops/op_table.h"
#include "ops/math/activation.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"
#include "ops/movement/indexing.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

enum class Total : uint8_t { mean, sum, none };

struct Likelihood {
  explicit Likelihood(Binding& node)
      : total(node.choice<Total>(
            "reduction", {{"mean", Total::mean}, {"sum", Total::sum}, {"none", Total::none}})),
        ignored(node.has("ignore_index") ? std::optional(node.integer("ignore_index"))
                                         : std::nullopt) {}

  Tensor loss(const Tensor& logarithms, const Tensor& labels, const Tensor& class_weights) const {
    const Tensor skipped = ignored ? equal(labels, index_tensor(labels.backend(), {}, {*ignored}))
                                   : full(labels.backend(), DType::boolean, labels.shape(), 0);
    const Tensor classes = select(skipped, scalar_like(labels, 0), labels);
    const Tensor nothing = scalar_like(logarithms, 0);
    const Tensor weights =
        select(skipped, nothing,
               class_weights ? gather(class_weights, classes, 0) : scalar_like(nothing, 1));
    const Tensor picked = entry(gather_elements(logarithms, insert_axis(classes, 1), 1), 1, 0);
    Tensor losses = select(skipped, nothing, -picked * weights);
    if (total == Total::none) return losses;
    const auto all = [](const Tensor& x) { return reshape(sum(x, iota(0, x.rank())), {}); };
    return total == Total::sum ? all(losses) : all(losses) / all(weights);
  }

  Total total;
  std::optional<int64_t> ignored;
};

Lowering bind_likelihood_loss(Binding& node) {
  return [how = Likelihood(node)](const Operands& in) {
    return how.loss(in[0], in[1], in.optional(2));
  };
}

Lowering bind_cross_entropy(Binding& node) {
  return [how = Likelihood(node)](const Operands& in) {
    const Tensor logarithms = log_softmax(in[0], 1);
    return Tensors{how.loss(logarithms, in[1], in.optional(2)), logarithms};
  };
}

}  // namespace

OpRows loss_ops() {
  return {{"NegativeLogLikelihoodLoss", Role::general, bind_likelihood_loss},
          {"SoftmaxCrossEntropyLoss", Role::general, bind_cross_entropy}};
}

}  // namespace opdiff::onnx
