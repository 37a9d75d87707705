#include "gpu/cuda/cuda_backend.h"

#include <unistd.h>

#include <algorithm>

#include "core/text.h"
#include "tensor/tensor.h"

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
      "",
      arithmetic_environment()};
}

Context* open(const Module& module, int device, DeviceFacts& facts) {
  Context* context = nullptr;
  const Status status = module.open(device, &context, &facts);
  if (status == Status::no_gpu) throw NoGpu("{}", module.last_error());
  if (status != Status::ok) throw DeviceError("{}", module.last_error());
  return context;
}

// The members of RowGroups, one after another.
Ints grouped_by_row(IntSpan rows, int64_t& groups) {
  Ints order = iota(0, std::ssize(rows));
  std::ranges::stable_sort(order, {}, [&](int64_t update) { return rows[update]; });
  Ints targets;
  Ints starts;
  for (int64_t at = 0; at < std::ssize(order); ++at) {
    if (!targets.empty() && targets.back() == rows[order[at]]) continue;
    targets.push_back(rows[order[at]]);
    starts.push_back(at);
  }
  starts.push_back(std::ssize(order));
  groups = std::ssize(targets);
  return join(join(targets, starts), order);
}

}  // namespace

CudaBackend::CudaBackend(int device, Backend& host)
    : module_(&load_module()),
      host_(&host),
      context_(open(*module_, device, facts_), module_->close),
      memory_(*module_, context_.get(), host, facts_.memory),
      info_(describe(device, facts_)) {
  call_cublas_as(mode_);
}

void CudaBackend::call_cublas_as(CublasMode mode) {
  mode_ = mode;
  info_.math_mode = mode == CublasMode::frameworks
                        ? "CUBLAS_DEFAULT_MATH"
                        : "CUBLAS_DEFAULT_MATH with no reduced-precision reductions";
}

std::optional<std::string> CudaBackend::lacks(Format operands) const {
  const bool is_fp8 = operands == Format::e4m3fn;
  const int needed = is_fp8 ? 89 : 80;
  if ((!is_fp8 && operands != Format::bf16) || facts_.major * 10 + facts_.minor >= needed)
    return {};
  return fmt::format(
      "{} products need compute capability {}.{}, and {} has {}; --gpu-model {} imitates a GPU "
      "that has them",
      is_fp8 ? "FP8" : "BF16", needed / 10, needed % 10, info_.name, info_.capability,
      is_fp8 ? "h100" : "a100");
}

void CudaBackend::require(Format operands) const {
  if (const auto reason = lacks(operands)) throw UnsupportedError("{}", *reason);
}

template <class Function, class... Arguments>
void CudaBackend::call(Function Module::* function, const Arguments&... arguments) {
  Status status = (module_->*function)(context_.get(), arguments...);
  // A primitive has its scratch memory before it changes anything that it reads.
  if (status == Status::out_of_memory && memory_.evict_weights())
    status = (module_->*function)(context_.get(), arguments...);
  check(*module_, status, facts_.memory);
}

std::shared_ptr<std::byte> CudaBackend::allocate(int64_t bytes) { return memory_.allocate(bytes); }

std::shared_ptr<std::byte> CudaBackend::upload(std::shared_ptr<const std::byte> host,
                                               int64_t bytes) {
  return memory_.upload(std::move(host), bytes);
}

std::shared_ptr<const std::byte> CudaBackend::download(std::shared_ptr<std::byte> data,
                                                       int64_t bytes) {
  return memory_.download(data.get(), bytes);
}

void CudaBackend::unary(Unary op, View x, View out) {
  call(&Module::unary, op, flat(x), flat(out));
}

void CudaBackend::binary(Binary op, View a, View b, View out) {
  call(&Module::binary, op, flat(a), flat(b), flat(out));
}

void CudaBackend::select(View condition, View a, View b, View out) {
  call(&Module::select, flat(condition), flat(a), flat(b), flat(out));
}

void CudaBackend::cast(View x, View out) { call(&Module::cast, flat(x), flat(out)); }

RangeLoss CudaBackend::round(Rounding rounding, View x, View out) {
  LossCounts loss{};
  LossCounts* const written = &loss;
  call(&Module::round, rounding, flat(x), flat(out), written);
  return {static_cast<int64_t>(loss.overflowed), static_cast<int64_t>(loss.flushed),
          static_cast<int64_t>(loss.coarsened), loss.survivors > 0};
}

void CudaBackend::copy(View x, View out) {
  memory_.forget_contents(out.data);
  call(&Module::copy, flat(x), flat(out));
}

void CudaBackend::gather(View x, View indices, View out) {
  call(&Module::gather, Argument(x), Argument(indices), Argument(out));
}

void CudaBackend::scatter(std::optional<Reduce> fold, View updates, View indices, View out) {
  const int64_t count = indices.shape[0];
  const auto rows = memory_.download(indices.data, count * size_of(DType::i64));
  int64_t groups = 0;
  Ints words = grouped_by_row(
      {reinterpret_cast<const int64_t*>(rows.get()), static_cast<size_t>(count)}, groups);
  const Shape length{std::ssize(words)};
  const Tensor table(*this, make_array(length, std::move(words)));
  const auto* first = table.view().as<const int64_t>();
  memory_.forget_contents(out.data);
  call(&Module::scatter, fold ? &*fold : nullptr, Argument(updates),
       RowGroups{groups, first, first + groups, first + 2 * groups + 1}, Argument(out));
}

void CudaBackend::reduce(Reduce op, View x, View out) {
  call(&Module::reduce, op, arithmetic().accumulator, Argument(x), flat(out));
}

void CudaBackend::scan(Reduce op, View x, View out) {
  call(&Module::scan, op, arithmetic().accumulator, Argument(x), flat(out));
}

void CudaBackend::matmul(View a, View b, View out) {
  const Arithmetic& how = arithmetic();
  if (out.dtype == DType::f32) require(how.operands);
  call(&Module::matmul, ProductKind{how.operands, how.accumulator, how.sums_fast}, Argument(a),
       Argument(b), flat(out));
}

bool CudaBackend::whole_product(View a, View b, const ProductEnd& end, View out) {
  const Arithmetic& how = arithmetic();
  if (mode_ == CublasMode::strict || how.accumulator != Format::fp32) return false;
  require(how.operands);
  const Argument addend(end.addend.value_or(out));
  const Epilogue epilogue{static_cast<float>(end.alpha), static_cast<float>(end.beta),
                          end.addend ? static_cast<const Strided*>(addend) : nullptr};
  call(&Module::whole_product, how.operands, Argument(a), Argument(b), epilogue, flat(out));
  return true;
}

void CudaBackend::unfold(const Window& window, int64_t first_column, double fill, View x,
                         View out) {
  const Sliding sliding{sizes(window.kernel), sizes(window.strides), sizes(window.dilations),
                        sizes(window.pads_before), sizes(window.output)};
  call(&Module::unfold, &sliding, first_column, fill, Argument(x), Argument(out));
}

}  // namespace opdiff::cuda
