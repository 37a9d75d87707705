#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "core/shape.h"
#include "number/dtype.h"
#include "number/format.h"
#include "opdiff/terms.h"
#include "tensor/scalar.h"

namespace opdiff {

// Elements in a backend's memory. Strides count elements, and may be zero or negative.
struct View {
  std::byte* data;
  DType dtype;
  IntSpan shape;
  IntSpan strides;

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
};

// A window that slides over the spatial axes. Each member has one entry an axis.
struct Window {
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads_before;
  Ints pads_after;
  Shape output;
};

// What the format's range did to the elements of one tensor.
struct RangeLoss {
  int64_t overflowed = 0;  // finite before, infinite after
  int64_t flushed = 0;     // not zero before, zero after
  int64_t coarsened = 0;   // changed, and subnormal after
  bool survivors = false;  // some are not zero after

  bool wiped_out() const { return flushed > 0 && !survivors; }
  int64_t underflowed() const { return flushed + coarsened; }
};

class ProductRule;

// How the op now running multiplies and adds FP32 words.
struct Arithmetic {
  Format operands = Format::fp64;  // of products; values are rounded to it before matmul sees them
  Format accumulator = Format::fp32;
  // Whether it obeys an attribute that narrows its inner steps, as ONNX's stash_type does, and
  // whether those steps then have the ends of their format's range.
  bool stashes = false;
  bool overflows = true;
  bool underflows = true;
  ProductRule* rule = nullptr;   // for products with a weight
  bool holds_codes = false;      // the operands are quantised, and need no rounding
  bool saturates_pairs = false;  // see tensor/pair_sums.h
  // A quantiser adds this share of its range before it rounds, to learn what near ties can do.
  double tie_shift = 0;

  // What a real kernel holds in the op's own format. See tensor/inner_values.h.
  InnerValues inner = InnerValues::none;
  Format inner_format = Format::fp32;
  double* largest_inner = nullptr;  // if set, it learns the largest size among those values
  bool is_one_product = false;      // frameworks give the whole op to one call of their BLAS
  bool sums_fast = false;           // an FP8 product's sums stay in the tensor core
};

// What makes a product into the result of its op: alpha * product + beta * addend.
struct ProductEnd {
  double alpha = 1;
  double beta = 0;
  std::optional<View> addend;  // of the product's shape
};

// The primitives that every op is lowered onto. Callers go through backend/primitives.h, which
// checks the arguments, allocates the results and leaves out empty work. Unless a primitive says
// otherwise, its views have one shape, and `out` is dense.
class Backend {
 public:
  Backend() = default;
  virtual ~Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  // The type that it computes floats in, unless the graph asks for FP64.
  virtual DType real() const = 0;

  const Arithmetic& arithmetic() const { return arithmetic_; }
  void set_arithmetic(Arithmetic arithmetic) { arithmetic_ = arithmetic; }

  // In all its matrix products so far.
  double multiplications() const { return multiplications_; }
  void count_multiplications(double count) { multiplications_ += count; }

  virtual std::shared_ptr<std::byte> allocate(int64_t bytes) = 0;
  // How much more of the host's memory it may take.
  virtual int64_t room() const = 0;
  // A backend that works in host memory shares the bytes in both directions.
  virtual std::shared_ptr<std::byte> upload(std::shared_ptr<const std::byte> host,
                                            int64_t bytes) = 0;
  virtual std::shared_ptr<const std::byte> download(std::shared_ptr<std::byte> data,
                                                    int64_t bytes) = 0;

  // Whether it has a memory of its own, and can work while the host does something else.
  virtual bool is_device() const { return false; }

  // Runs task(0) to task(count - 1) on the host, on as many threads as it has there.
  virtual void share_out(int64_t count, const std::function<void(int64_t)>& task) {
    for (int64_t index = 0; index < count; ++index) task(index);
  }

  virtual void unary(Unary op, View x, View out) = 0;
  virtual void binary(Binary op, View a, View b, View out) = 0;
  virtual void select(View condition, View a, View b, View out) = 0;
  // `out` is never a 16-bit float.
  virtual void cast(View x, View out) = 0;
  virtual RangeLoss round(Rounding rounding, View x, View out) = 0;
  // `out` may be strided.
  virtual void copy(View x, View out) = 0;

  // x [outer, n, inner], valid indices [m] -> [outer, m, inner]. All dense.
  virtual void gather(View x, View indices, View out) = 0;
  // Writes or folds updates [m, inner] into rows `indices` of out [n, inner], in order. All dense.
  virtual void scatter(std::optional<Reduce> fold, View updates, View indices, View out) = 0;
  // Dense x [outer, n, inner] -> [outer, inner], with n > 0. Of equal extremes the first counts.
  virtual void reduce(Reduce op, View x, View out) = 0;
  // The running sum or product along n of a dense [outer, n, inner].
  virtual void scan(Reduce op, View x, View out) = 0;

  // [batch..., m, k] by [batch..., k, n], with k > 0. In each operand one of the last two axes
  // is dense.
  virtual void matmul(View a, View b, View out) = 0;
  // The same for an op that is one product, by the call that frameworks make. False if the backend
  // has no such call, and `matmul` must serve.
  virtual bool whole_product(View, View, const ProductEnd&, View) { return false; }
  // im2col of x [images, channels, spatial...], whose spatial axes are dense, into
  // [channels, window elements, columns]. Columns run over images and output positions, from
  // `first_column` on. Padding reads as `fill`.
  virtual void unfold(const Window& window, int64_t first_column, double fill, View x,
                      View out) = 0;

 private:
  Arithmetic arithmetic_;
  double multiplications_ = 0;
};

}  // namespace opdiff
