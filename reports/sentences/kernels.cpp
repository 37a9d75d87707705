#include "reports/sentences/kernels.h"

#include <fmt/format.h>

#include "core/text.h"

namespace opdiff::reports {
namespace {

std::string_view habit_phrase(InnerValues holds) {
  using enum InnerValues;
  switch (holds) {
    case product: return "stores its sums, before it adds the bias,";
    case running_sum:
    case scattered_sum:
    case outer_running_sum: return "adds term by term";
    case batch_variance: return "holds the mean and the variance";
    case scores: return "holds the attention scores, where it has no fused form,";
    case none:
    case steps: break;
  }
  return "takes each step of its formula";
}

}  // namespace

std::string_view owner_phrase(Kernels kernels) {
  return kernels == Kernels::onnxruntime_cuda ? "ONNX Runtime's CUDA" : "PyTorch's CUDA";
}

std::string weak_kernel_phrase(const fact::WeakKernel& weak) {
  return fmt::format(
      "Warning: {} kernel for {} ({}) {} in {}, as of version {}. With it the outputs would drift "
      "by {}, which is over the tolerance. --kernels {} shows that run.",
      owner_phrase(weak.kernels), weak.op.name, weak.op.type, habit_phrase(weak.holds),
      uppercase(name_of(weak.format)), weak.versions, number(weak.drift), name_of(weak.kernels));
}

}  // namespace opdiff::reports
