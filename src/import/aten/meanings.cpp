// What each ATen op is to the policies, and what ONNX calls it.

#include <map>

#include "core/text.h"
#include "import/aten/op_table.h"

namespace opdiff::aten {
namespace {

std::map<std::string_view, Meaning> all_meanings() {
  using enum OpKind;
  const std::initializer_list<std::pair<std::string_view, Meaning>> table{
      {"mm bmm mv dot", {"MatMul", matmul, Role::product}},
      {"addmm", {"Gemm", compound_matmul, Role::product}},
      {"baddbmm addmv _scaled_mm", {"", compound_matmul, Role::product}},
      {"convolution", {"Conv", convolution, Role::product}},
      {"convolution_backward", {"", convolution, Role::product}},
      {"_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention "
       "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention",
       {"Attention", other, Role::recurrent}},
      {"_scaled_dot_product_flash_attention_for_cpu_backward "
       "_scaled_dot_product_flash_attention_backward "
       "_scaled_dot_product_efficient_attention_backward "
       "_scaled_dot_product_cudnn_attention_backward",
       {"", other, Role::recurrent}},
      {"mkldnn_rnn_layer", {"LSTM", recurrent}},
      {"add", {"Add", add, Role::sum}},
      {"sub rsub", {"Sub", subtract, Role::sum}},
      {"mul", {"Mul", multiply, Role::scale}},
      {"div", {"Div", divide, Role::scale}},
      {"reciprocal", {"Reciprocal", reciprocal}},
      {"pow", {"Pow", power}},
      {"sqrt", {"Sqrt", sqrt}},
      {"rsqrt", {"", rsqrt}},
      {"exp", {"Exp", exp}},
      {"expm1", {"", expm1}},
      {"log", {"Log", log}},
      {"log2 log10", {"", log}},
      {"log1p", {"", log1p}},
      {"erf", {"Erf", erf}},
      {"sin", {"Sin"}},
      {"cos", {"Cos"}},
      {"tan", {"Tan", tan}},
      {"asin", {"Asin", asin}},
      {"acos", {"Acos", acos}},
      {"atan", {"Atan"}},
      {"sinh", {"Sinh", sinh}},
      {"cosh", {"Cosh", cosh}},
      {"asinh", {"Asinh"}},
      {"acosh", {"Acosh"}},
      {"atanh", {"Atanh"}},
      {"abs", {"Abs", abs}},
      {"neg", {"Neg", negate, Role::scale}},
      {"sign sgn", {"Sign", sign}},
      {"ceil", {"Ceil", ceil}},
      {"floor", {"Floor", floor}},
      {"round", {"Round", round}},
      {"fmod remainder", {"Mod"}},
      {"maximum", {"Max", maximum}},
      {"minimum", {"Min", minimum}},
      {"clamp clamp_min clamp_max hardtanh", {"Clip", clamp}},
      {"eq", {"Equal", equal}},
      {"gt", {"Greater", greater}},
      {"ge", {"GreaterOrEqual", greater_or_equal}},
      {"lt", {"Less", less}},
      {"le", {"LessOrEqual", less_or_equal}},
      {"isinf", {"IsInf", is_inf}},
      {"isnan", {"IsNaN", is_nan}},
      {"logical_and", {"And"}},
      {"logical_or", {"Or"}},
      {"logical_not", {"Not"}},
      {"where masked_fill", {"Where", select}},
      {"argmax", {"ArgMax", arg_max}},
      {"argmin", {"ArgMin", arg_min}},
      {"topk sort", {"TopK"}},
      {"relu", {"Relu", relu}},
      {"leaky_relu", {"LeakyRelu", leaky_relu}},
      {"_prelu_kernel", {"PRelu", prelu}},
      {"elu", {"Elu", elu}},
      {"gelu", {"Gelu"}},
      {"hardsigmoid", {"HardSigmoid"}},
      {"hardswish", {"HardSwish"}},
      {"mish", {"Mish"}},
      {"sigmoid", {"Sigmoid", sigmoid}},
      {"tanh", {"Tanh", tanh}},
      {"softplus", {"Softplus", softplus}},
      {"_softmax _safe_softmax", {"Softmax", softmax}},
      {"_log_softmax", {"LogSoftmax", log_softmax}},
      {"nll_loss_forward nll_loss2d_forward", {"NegativeLogLikelihoodLoss", likelihood_loss}},
      {"mse_loss smooth_l1_loss huber_loss binary_cross_entropy_with_logits soft_margin_loss",
       {"", likelihood_loss}},
      {"sum", {"ReduceSum", reduce_sum, Role::sum}},
      {"mean", {"ReduceMean", reduce_mean, Role::sum}},
      {"prod", {"ReduceProd", reduce_product}},
      {"amax max", {"ReduceMax"}},
      {"amin min", {"ReduceMin"}},
      {"linalg_vector_norm norm", {"ReduceL2", vector_norm, Role::sum}},
      {"logsumexp", {"ReduceLogSumExp", log_of_sum}},
      {"cumsum", {"CumSum", cumulative_sum, Role::sum}},
      {"cumprod", {"CumProd", cumulative_product}},
      {"var std var_mean std_mean", {"", other, Role::centre}},
      {"avg_pool2d avg_pool3d", {"AveragePool", average_pool, Role::sum}},
      {"max_pool2d_with_indices max_pool3d_with_indices", {"MaxPool", max_pool}},
      {"native_batch_norm cudnn_batch_norm miopen_batch_norm",
       {"BatchNormalization", batch_norm, Role::centre}},
      {"native_batch_norm_backward cudnn_batch_norm_backward miopen_batch_norm_backward",
       {"", batch_norm_gradient, Role::sum}},
      {"native_layer_norm", {"LayerNormalization", layer_norm, Role::centre}},
      {"native_layer_norm_backward", {"", layer_norm, Role::sum}},
      {"native_group_norm", {"GroupNormalization", group_norm, Role::centre}},
      {"native_group_norm_backward", {"", group_norm, Role::sum}},
      {"_fused_rms_norm", {"RMSNormalization", rms_norm}},
      {"_to_copy copy", {"Cast", cast}},
      {"clone", {"Identity", identity, Role::move}},
      {"native_dropout", {"Dropout", other, Role::scale}},
      {"full full_like new_full scalar_tensor fill zero zeros zeros_like new_zeros ones ones_like "
       "new_ones",
       {"ConstantOfShape", fill}},
      {"arange", {"Range"}},
      {"cat", {"Concat", concat}},
      {"stack", {"Concat", stack}},
      {"constant_pad_nd", {"Pad", pad}},
      {"repeat", {"Tile", tile, Role::move}},
      {"flip", {"Slice", slice, Role::move}},
      {"embedding index_select", {"Gather", gather, Role::move}},
      {"gather", {"GatherElements", gather, Role::move}},
      {"index", {"GatherND", gather_points, Role::move}},
      {"scatter scatter_add", {"ScatterElements"}},
      {"index_put _index_put_impl", {"ScatterND"}},
      {"tril triu", {"Trilu"}},
      {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", {"Resize", resize_nearest}},
      {"upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d",
       {"Resize", resize}},
      {"grid_sampler_2d grid_sampler_3d", {"GridSample"}}};
  std::map<std::string_view, Meaning> meanings;
  for (const auto& [ops, meaning] : table) {
    for (const std::string_view op : words_of(ops)) meanings[op] = meaning;
  }
  return meanings;
}

}  // namespace

Meaning meaning_of(std::string_view op) {
  static const std::map<std::string_view, Meaning> meanings = all_meanings();
  const auto found = meanings.find(op);
  return found == meanings.end() ? Meaning() : found->second;
}

}  // namespace opdiff::aten
