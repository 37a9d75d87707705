#pragma once

#include "gpu/cuda/device_memory.h"
#include "gpu/cuda/loader.h"
#include "opdiff/device_info.h"
#include "tensor/backend.h"

namespace opdiff::cuda {

// The primitives on an NVIDIA GPU. A failure there is a DeviceError, and lack of memory a
// LimitError. Its tensors must not outlive it.
class CudaBackend final : public Backend {
 public:
  // `host` lends the memory that downloads land in. Throws NoGpu or DeviceError.
  CudaBackend(int device, Backend& host);

  void call_cublas_as(CublasMode mode);
  // Why this GPU cannot multiply in that format, if it cannot.
  std::optional<std::string> lacks(Format operands) const;

  const DeviceInfo& info() const { return info_; }
  DType real() const override { return DType::f32; }
  bool is_device() const override { return true; }

  std::shared_ptr<std::byte> allocate(int64_t bytes) override;
  int64_t room() const override { return host_->room(); }
  std::shared_ptr<std::byte> upload(std::shared_ptr<const std::byte> host, int64_t bytes) override;
  std::shared_ptr<const std::byte> download(std::shared_ptr<std::byte> data,
                                            int64_t bytes) override;

  void unary(Unary op, View x, View out) override;
  void binary(Binary op, View a, View b, View out) override;
  void select(View condition, View a, View b, View out) override;
  void cast(View x, View out) override;
  RangeLoss round(Rounding rounding, View x, View out) override;
  void copy(View x, View out) override;
  void gather(View x, View indices, View out) override;
  void scatter(std::optional<Reduce> fold, View updates, View indices, View out) override;
  void reduce(Reduce op, View x, View out) override;
  void scan(Reduce op, View x, View out) override;
  void matmul(View a, View b, View out) override;
  bool whole_product(View a, View b, const ProductEnd& end, View out) override;
  void unfold(const Window& window, int64_t first_column, double fill, View x, View out) override;

 private:
  template <class Function, class... Arguments>
  void call(Function Module::* function, const Arguments&... arguments);
  void require(Format operands) const;

  const Module* module_;
  Backend* host_;
  DeviceFacts facts_{};
  std::unique_ptr<Context, void (*)(Context*)> context_;
  DeviceMemory memory_;
  DeviceInfo info_;
  CublasMode mode_ = CublasMode::frameworks;
};

}  // namespace opdiff::cuda
