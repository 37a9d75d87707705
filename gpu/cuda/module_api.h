#pragma once

// The CUDA module is loaded with dlopen, so that opdiff starts where there is no CUDA. It exports
// one table of functions over plain data, throws nothing, and is never unloaded.

#include <array>
#include <cstdint>

#include "number/format.h"
#include "tensor/scalar.h"

namespace opdiff::cuda {

// Changes whenever anything in this file does.
constexpr uint32_t module_version = 3;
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
  int major;
  int minor;
  int64_t memory;
  int driver;
  int runtime;
  int cublas;
};

// How a matrix product is to be computed.
struct ProductKind {
  Format operands;
  Format accumulator;
  bool sums_fast;
};

// alpha * product + beta * addend. The addend is null, or has the product's shape.
struct Epilogue {
  float alpha;
  float beta;
  const Strided* addend;
};

// Updates, listed by the row that they go to, in their order.
struct RowGroups {
  int64_t count;
  const int64_t* rows;    // one for each group
  const int64_t* starts;  // in `updates`, and then the end of the last
  const int64_t* updates;
};

enum class Status : uint8_t { ok, no_gpu, out_of_memory, failed };

struct Context;

// The primitives are those of tensor/backend.h. They queue their work on the context's own stream,
// and only `download` and `round` wait for it, so a kernel's failure shows in one of those. A
// context serves one thread at a time.
struct Module {
  uint32_t version;
  // Why this thread's last call did not give Status::ok.
  const char* (*last_error)();
  Status (*open)(int device, Context** context, DeviceFacts* facts);
  void (*close)(Context*);

  Status (*allocate)(Context*, int64_t bytes, void** data);
  Status (*release)(Context*, void* data);
  Status (*upload)(Context*, const void* host, int64_t bytes, void* data);
  Status (*download)(Context*, const void* data, int64_t bytes, void* host);

  Status (*unary)(Context*, Unary op, const Strided* x, const Strided* out);
  Status (*binary)(Context*, Binary op, const Strided* a, const Strided* b, const Strided* out);
  Status (*select)(Context*, const Strided* condition, const Strided* a, const Strided* b,
                   const Strided* out);
  // To a 16-bit float, only of values that fit it.
  Status (*cast)(Context*, const Strided* x, const Strided* out);
  Status (*round)(Context*, Rounding rounding, const Strided* x, const Strided* out,
                  LossCounts* loss);
  Status (*copy)(Context*, const Strided* x, const Strided* out);
  Status (*gather)(Context*, const Strided* x, const Strided* indices, const Strided* out);
  // A null `fold` overwrites.
  Status (*scatter)(Context*, const Reduce* fold, const Strided* updates, RowGroups groups,
                    const Strided* out);
  Status (*reduce)(Context*, Reduce op, Format accumulator, const Strided* x, const Strided* out);
  Status (*scan)(Context*, Reduce op, Format accumulator, const Strided* x, const Strided* out);
  Status (*matmul)(Context*, ProductKind kind, const Strided* a, const Strided* b,
                   const Strided* out);
  Status (*whole_product)(Context*, Format operands, const Strided* a, const Strided* b,
                          Epilogue epilogue, const Strided* out);
  Status (*unfold)(Context*, const Sliding* window, int64_t first_column, double fill,
                   const Strided* x, const Strided* out);
};

}  // namespace opdiff::cuda
