#include "gpu/cuda/cuda_backend.h"

#include <unistd.h>

#include <algorithm>

#include "core/text.h"

namespace opdiff::cuda {
namespace {

Sizes sizes(IntSpan values) {
  if (values.size() > most_axes) {
    throw UnsupportedError("on the GPU, a tensor of over {} axes", most_axes);
  }
  Sizes result{};
  std::ranges::copy(values, result.begin());
  return result;
}

// Converts to a pointer for as long as the call that it is an argument of.
class Argument {
 public:
  Argument(View x)
      : strided_{x.data, x.dtype, static_cast<int>(x.shape.size()), sizes(x.shape),
                 sizes(x.strides)} {}
  operator const Strided*() const { return &strided_; }

 private:
  Strided strided_;
};

// Where only the elements' order matters, each axis saved is a division saved in the kernel.
Argument flat(View x) {
  const auto [shape, strides] = merge_axes(x.shape, x.strides);
  return View{x.data, x.dtype, shape, strides};
}

std::map<std::string, std::string> arithmetic_environment() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    const std::string name = text.substr(0, text.find('='));
    if (name == "NVIDIA_TF32_OVERRIDE" || name.starts_with("CUBLAS_")) {
      variables[name] = text.substr(std::min(name.size() + 1, text.size()));
    }
  }
  return variables;
}

DeviceInfo describe(int device, const DeviceFacts& facts) {
  const auto cuda_version = [](int code) {
    return fmt::format("{}.{}", code / 1000, code % 1000 / 10);
  };
  return {
      device,
      facts.name.data(),
      fmt::format("{}.{}", facts.major, facts.minor),
      facts.memory,
      cuda_version(facts.driver),
      cuda_version(facts.runtime),
      fmt::format("{}.{}.{}", facts.cublas / 10000, facts.cublas / 100 % 100, facts.cublas % 100),
      facts.math_mode.data(),
      arithmetic_environment()};
}

}  // namespace

CudaBackend::CudaBackend(int device, Backend& host) : module_(&load_module()), host_(&host) {
  DeviceFacts facts{};
  const Status status = module_->open(device, &context_, &facts);
  if (status == Status::no_gpu) throw NoGpu("{}", module_->last_error());
  if (status != Status::ok) throw DeviceError("{}", module_->last_error());
  info_ = describe(device, facts);
}

CudaBackend::~CudaBackend() { module_->close(context_); }

void CudaBackend::check(Status status) const {
  if (status == Status::out_of_memory) {
    throw LimitError("the GPU ran out of its {} of memory", byte_count(info_.memory));
  }
  if (status != Status::ok) throw DeviceError("the GPU failed while {}", module_->last_error());
}

std::shared_ptr<std::byte> CudaBackend::allocate(int64_t bytes) {
  void* data = nullptr;
  const Status status = module_->allocate(bytes, &data);
  if (status == Status::out_of_memory) {
    throw LimitError("the GPU is out of memory: it has {}, and cannot spare {} more",
                     byte_count(info_.memory), byte_count(bytes));
  }
  check(status);
  return {static_cast<std::byte*>(data), module_->release};
}

std::shared_ptr<std::byte> CudaBackend::upload(std::shared_ptr<const std::byte> host,
                                               int64_t bytes) {
  std::shared_ptr<std::byte> data = allocate(bytes);
  check(module_->upload(host.get(), bytes, data.get()));
  return data;
}

std::shared_ptr<const std::byte> CudaBackend::download(std::shared_ptr<std::byte> data,
                                                       int64_t bytes) {
  std::shared_ptr<std::byte> host = host_->allocate(bytes);
  check(module_->download(data.get(), bytes, host.get()));
  return host;
}

void CudaBackend::unary(Unary op, View x, View out) {
  check(module_->unary(op, flat(x), flat(out)));
}

void CudaBackend::binary(Binary op, View a, View b, View out) {
  check(module_->binary(op, flat(a), flat(b), flat(out)));
}

void CudaBackend::select(View condition, View a, View b, View out) {
  check(module_->select(flat(condition), flat(a), flat(b), flat(out)));
}

void CudaBackend::cast(View x, View out) { check(module_->cast(flat(x), flat(out))); }

RangeLoss CudaBackend::round(Rounding rounding, View x, View out) {
  LossCounts loss{};
  check(module_->round(rounding, flat(x), flat(out), &loss));
  return {static_cast<int64_t>(loss.overflowed), static_cast<int64_t>(loss.flushed),
          static_cast<int64_t>(loss.coarsened), loss.survivors > 0};
}

void CudaBackend::copy(View x, View out) { check(module_->copy(flat(x), flat(out))); }

void CudaBackend::gather(View x, View indices, View out) {
  check(module_->gather(Argument(x), Argument(indices), Argument(out)));
}

void CudaBackend::scatter(std::optional<Reduce> fold, View updates, View indices, View out) {
  check(module_->scatter(fold ? &*fold : nullptr, Argument(updates), Argument(indices),
                         Argument(out)));
}

void CudaBackend::reduce(Reduce op, View x, View out) {
  check(module_->reduce(op, arithmetic().accumulator, Argument(x), flat(out)));
}

void CudaBackend::scan(Reduce op, View x, View out) {
  check(module_->scan(op, arithmetic().accumulator, Argument(x), flat(out)));
}

void CudaBackend::matmul(View a, View b, View out) {
  check(module_->matmul(context_, arithmetic().operands, arithmetic().accumulator, Argument(a),
                        Argument(b), flat(out)));
}

void CudaBackend::unfold(const Window& window, int64_t first_column, double fill, View x,
                         View out) {
  const Sliding sliding{sizes(window.kernel), sizes(window.strides), sizes(window.dilations),
                        sizes(window.pads_before), sizes(window.output)};
  check(module_->unfold(&sliding, first_column, fill, Argument(x), Argument(out)));
}

}  // namespace opdiff::cuda
