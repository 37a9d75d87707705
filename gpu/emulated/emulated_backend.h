#pragma once

#include "gpu/emulated/tensor_core.h"
#include "reference/host/host_backend.h"

namespace opdiff {

// A GPU's arithmetic on the CPU. The executor rounds operands and results, and products of 16-bit
// or TF32 operands are exact in FP32, so the host's FP32 kernels serve. Only an FP16 accumulator
// and a tensor core need kernels of their own.
class EmulatedBackend final : public host::HostBackend {
 public:
  using HostBackend::HostBackend;

  DType real() const override { return DType::f32; }

  // Low-precision products then go through this model. Null gives plain FP32 sums.
  void follow(const TensorCore* core) { core_ = core; }

  void share_out(int64_t count, const std::function<void(int64_t)>& task) override {
    threads().run(count, task);
  }

  void reduce(Reduce op, View x, View out) override;
  void scan(Reduce op, View x, View out) override;
  void matmul(View a, View b, View out) override;

 private:
  bool has_plain_products() const override {
    return core_ == nullptr && arithmetic().accumulator != Format::fp16;
  }
  bool sums_in_half(View x) const;

  const TensorCore* core_ = nullptr;
};

}  // namespace opdiff
