#include "policy/kernels.h"

#include "core/text.h"

namespace opdiff {
namespace {

constexpr Kernels onnxruntime = Kernels::onnxruntime_cuda;
constexpr Kernels pytorch = Kernels::pytorch_cuda;

// "Machine code" is the sm_89 code in the onnxruntime-gpu 1.32.0 wheel.
// clang-format off
constexpr auto known_kernels = std::to_array<KernelRow>({
  {onnxruntime, InnerValues::product, OpKind::convolution, "ConvTranspose", "1.32",
   "the CUDA provider's option fuse_conv_bias, which is off by default"},
  {onnxruntime, InnerValues::steps, OpKind::other,
   "BiasGelu FastGelu Elu HardSigmoid HardSwish RotaryEmbedding Resize Sum", "1.32",
   "machine code"},
  {onnxruntime, InnerValues::running_sum, OpKind::cumulative_sum, "", "1.32",
   "core/providers/cuda/math/cumsum_impl.cu"},
  {onnxruntime, InnerValues::batch_variance, OpKind::instance_norm, "", "1.32",
   "core/providers/cuda/nn/instance_norm.cc"},
  {onnxruntime, InnerValues::scores, OpKind::other, "Attention MultiHeadAttention", "1.32",
   "contrib_ops/cuda/bert/attention_impl.cu"},

  {pytorch, InnerValues::product, OpKind::convolution, "ConvTranspose", "2.16",
   "aten/src/ATen/native/Convolution.cpp"},
  {pytorch, InnerValues::outer_running_sum, OpKind::cumulative_sum, "", "2.16",
   "aten/src/ATen/native/cuda/ScanUtils.cuh"},
  {pytorch, InnerValues::scattered_sum, OpKind::other,
   "ScatterElements ScatterND scatter_add index_add", "2.16",
   "aten/src/ATen/native/cuda/KernelUtils.cuh"},
});
// clang-format on

}  // namespace

std::span<const KernelRow> kernel_rows() { return known_kernels; }

const KernelRow* kernel_for(Kernels runtime, const Node& node, const OpNumerics& numerics) {
  if (numerics.label != Format::fp16 && numerics.label != Format::bf16) return nullptr;
  const auto* row = std::ranges::find_if(known_kernels, [&](const KernelRow& x) {
    return x.runtime == runtime && ((x.kind != OpKind::other && x.kind == node.kind) ||
                                    (!x.types.empty() && is_among(x.types, node.type)));
  });
  // TensorFlow's Sum is a reduction.
  return row == known_kernels.end() || node.kind == OpKind::reduce_sum ? nullptr : row;
}

OpNumerics following(const KernelRow& row, OpNumerics numerics) {
  numerics.arithmetic.inner = row.holds;
  numerics.arithmetic.inner_format = numerics.label.value_or(Format::fp32);
  return numerics;
}

void follow_kernels(Kernels runtime, const Program& program, Plan& plan) {
  for (const NodeId id : program.nodes()) {
    if (const KernelRow* row = kernel_for(runtime, program.graph().nodes[id], plan[id]))
      plan[id] = following(*row, plan[id]);
  }
}

std::vector<Kernels> runtimes_for(Framework framework) {
  if (framework == Framework::onnx) return {onnxruntime, pytorch};
  if (framework == Framework::pytorch) return {pytorch};
  return {};
}

}  // namespace opdiff
