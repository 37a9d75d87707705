#pragma once

// The CUDA module is loaded with dlopen, so that opdiff starts where there is no CUDA. It exports
// one table of functions over plain data, throws nothing, and is never unloaded.

#include <array>
#include <cstdint>

#include "number/format.h"
#include "tensor/scalar.h"

namespace opdiff::cuda {

// Changes whenever anything in this file does.
constexpr uint32_t module_version = 2;
constexpr const char* module_symbol = "opdiff_cuda_module";

constexpr int most_axes = 12;
using Sizes = std::array<int64_t, most_axes>;

// Elements in the GPU's memory.
struct Strided {
  void* data;
  DType dtype;
  int rank;
  Sizes shape;
  Sizes strides;

  OPDIFF_PORTABLE int64_t size() const {
    int64_t count = 1;
    OPDIFF_ROLLED
    for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
    return count;
  }

  // In row-major order.
  template <class T>
  OPDIFF_PORTABLE T& at(int64_t index) const {
    int64_t offset = 0;
    OPDIFF_ROLLED
    for (int axis = rank - 1; axis > 0; --axis) {
      offset += index % shape[axis] * strides[axis];
      index /= shape[axis];
    }
    return static_cast<T*>(data)[rank > 0 ? offset + index * strides[0] : 0];
  }
};

struct Sliding {
  Sizes kernel;
  Sizes strides;
  Sizes dilations;
  Sizes pads_before;
  Sizes output;
};

struct LossCounts {
  unsigned long long overflowed;  // the type that atomicAdd takes
  unsigned long long flushed;
  unsigned long long coarsened;
  unsigned long long survivors;
};

struct DeviceFacts {
  std::array<char, 256> name;
  std::array<char, 256> math_mode;
  int major;
  int minor;
  int64_t memory;
  int driver;
  int runtime;
  int cublas;
};

enum class Status : uint8_t { ok, no_gpu, out_of_memory, failed };

struct Context;

// The primitives are those of backend/backend.h. Each waits for the GPU, so that a failure belongs
// to the op that caused it.
struct Module {
  uint32_t version;
  // Why this thread's last call did not give Status::ok.
  const char* (*last_error)();
  Status (*open)(int device, Context** context, DeviceFacts* facts);
  void (*close)(Context* context);

  Status (*allocate)(int64_t bytes, void** data);
  void (*release)(void* data);
  Status (*upload)(const void* host, int64_t bytes, void* data);
  Status (*download)(const void* data, int64_t bytes, void* host);

  Status (*unary)(Unary op, const Strided* x, const Strided* out);
  Status (*binary)(Binary op, const Strided* a, const Strided* b, const Strided* out);
  Status (*select)(const Strided* condition, const Strided* a, const Strided* b,
                   const Strided* out);
  Status (*cast)(const Strided* x, const Strided* out);
  Status (*round)(Rounding rounding, const Strided* x, const Strided* out, LossCounts* loss);
  Status (*copy)(const Strided* x, const Strided* out);
  Status (*gather)(const Strided* x, const Strided* indices, const Strided* out);
  // A null `fold` overwrites.
  Status (*scatter)(const Reduce* fold, const Strided* updates, const Strided* indices,
                    const Strided* out);
  Status (*reduce)(Reduce op, Format accumulator, const Strided* x, const Strided* out);
  Status (*scan)(Reduce op, Format accumulator, const Strided* x, const Strided* out);
  Status (*matmul)(Context* context, Format operands, Format accumulator, const Strided* a,
                   const Strided* b, const Strided* out);
  Status (*unfold)(const Sliding* window, int64_t first_column, double fill, const Strided* x,
                   const Strided* out);
};

}  // namespace opdiff::cuda
