#include "cli/options.h"

#include "gpu/emulated/tensor_core.h"

namespace opdiff::cli {

std::vector<std::string> choices_of(const std::string& flag) {
  if (flag == "--precision") return {"graph", "fp32", "tf32", "fp16", "bf16"};
  if (flag == "--policy") return {"all", "tf-amp", "tf-amp-2.22", "torch-amp"};
  if (flag == "--accumulate") return {"fp32", "fp16"};
  if (flag == "--target") return {"auto", "cuda", "emulated"};
  if (flag != "--gpu-model") return {};
  std::vector<std::string> cores;
  for (const TensorCore& core : tensor_cores) cores.emplace_back(core.name);
  return cores;
}

}  // namespace opdiff::cli
