#include <algorithm>
#include <array>

#include "policy/op_lists.h"

namespace opdiff {
namespace {

// Of the kinds that TensorFlow's lists have, the op that stands for each there.
constexpr auto tensorflow_twins = std::to_array<KindRow>({
    {OpKind::matmul, "MatMul"},
    {OpKind::einsum, "Einsum"},
    {OpKind::convolution, "Conv2D"},
    {OpKind::transposed_convolution, "Conv2DBackpropInput"},
    {OpKind::recurrent, "CudnnRNN"},
    {OpKind::add, "Add"},
    {OpKind::add_many, "AddN"},
    {OpKind::add_bias, "BiasAdd"},
    {OpKind::bias_gradient, "BiasAddGrad"},
    {OpKind::subtract, "Sub"},
    {OpKind::multiply, "Mul"},
    {OpKind::divide, "RealDiv"},
    {OpKind::reciprocal, "Reciprocal"},
    {OpKind::power, "Pow"},
    {OpKind::sqrt, "Sqrt"},
    {OpKind::exp, "Exp"},
    {OpKind::expm1, "Expm1"},
    {OpKind::log, "Log"},
    {OpKind::log1p, "Log1p"},
    {OpKind::erf, "Erf"},
    {OpKind::abs, "Abs"},
    {OpKind::negate, "Neg"},
    {OpKind::sign, "Sign"},
    {OpKind::ceil, "Ceil"},
    {OpKind::floor, "Floor"},
    {OpKind::round, "Round"},
    {OpKind::maximum, "Maximum"},
    {OpKind::minimum, "Minimum"},
    {OpKind::clamp, "ClipByValue"},
    {OpKind::equal, "Equal"},
    {OpKind::greater, "Greater"},
    {OpKind::greater_or_equal, "GreaterEqual"},
    {OpKind::less, "Less"},
    {OpKind::less_or_equal, "LessEqual"},
    {OpKind::is_inf, "IsInf"},
    {OpKind::is_nan, "IsNan"},
    {OpKind::select, "SelectV2"},
    {OpKind::nonzero, "Where"},
    {OpKind::arg_max, "ArgMax"},
    {OpKind::arg_min, "ArgMin"},
    {OpKind::top_k, "TopK"},
    {OpKind::relu, "Relu"},
    {OpKind::leaky_relu, "LeakyRelu"},
    {OpKind::elu, "Elu"},
    {OpKind::selu, "Selu"},
    {OpKind::sigmoid, "Sigmoid"},
    {OpKind::tanh, "Tanh"},
    {OpKind::softplus, "Softplus"},
    {OpKind::softsign, "Softsign"},
    {OpKind::softmax, "Softmax"},
    {OpKind::log_softmax, "LogSoftmax"},
    {OpKind::softmax_cross_entropy, "SoftmaxCrossEntropyWithLogits"},
    {OpKind::reduce_sum, "Sum"},
    {OpKind::reduce_mean, "Mean"},
    {OpKind::reduce_product, "Prod"},
    {OpKind::reduce_max, "Max"},
    {OpKind::reduce_min, "Min"},
    {OpKind::sum_of_squares, "L2Loss"},
    {OpKind::average_pool, "AvgPool"},
    {OpKind::max_pool, "MaxPool"},
    {OpKind::batch_norm, "FusedBatchNormV3"},
    {OpKind::batch_norm_gradient, "FusedBatchNormGradV3"},
    {OpKind::shape, "Shape"},
    {OpKind::size, "Size"},
    {OpKind::rank, "Rank"},
    {OpKind::identity, "Identity"},
    {OpKind::dropout, "Identity"},
    {OpKind::reshape, "Reshape"},
    {OpKind::squeeze, "Squeeze"},
    {OpKind::unsqueeze, "ExpandDims"},
    {OpKind::transpose, "Transpose"},
    {OpKind::broadcast, "BroadcastTo"},
    {OpKind::fill, "Fill"},
    {OpKind::one_hot, "OneHot"},
    {OpKind::concat, "Concat"},
    {OpKind::stack, "Pack"},
    {OpKind::split, "Split"},
    {OpKind::slice, "Slice"},
    {OpKind::pad, "Pad"},
    {OpKind::tile, "Tile"},
    {OpKind::gather, "Gather"},
    {OpKind::gather_points, "GatherNd"},
    {OpKind::reverse_sequence, "ReverseSequence"},
    {OpKind::depth_to_space, "DepthToSpace"},
    {OpKind::space_to_depth, "SpaceToDepth"},
    {OpKind::resize_nearest, "ResizeNearestNeighbor"},
    {OpKind::enter_loop, "Enter"},
    {OpKind::next_iteration, "NextIteration"},
});

}  // namespace

std::string_view tensorflow_type(const Graph& graph, const Node& node) {
  // The pass begins by giving these their second version, which has an FP16 form.
  if (node.type == "FusedBatchNorm") return "FusedBatchNormV2";
  if (node.type == "FusedBatchNormGrad") return "FusedBatchNormGradV2";
  if (graph.framework == Framework::tensorflow) return node.type;
  const auto* twin = std::ranges::find(tensorflow_twins, node.kind, &KindRow::kind);
  return twin == tensorflow_twins.end() ? node.type : twin->types;
}

}  // namespace opdiff
