#include "test/standin/product.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "number/convert.h"
#include "test/standin/device.h"

namespace standin {
namespace {

using opdiff::DType;
using opdiff::Format;
using opdiff::Rounder;

// Sums of this many terms are split in two, as cuBLAS splits long ones.
constexpr int64_t least_split = 64;

DType dtype_for(cudaDataType type) {
  return std::array{DType::f16, DType::bf16, DType::f32, DType::f64, DType::u8}.at(type);
}

// From the format's definition.
double e4m3_value(int code) {
  const int exponent = code >> 3 & 15;
  const int fraction = code & 7;
  if (exponent == 15 && fraction == 7) return NAN;
  const double size =
      exponent == 0 ? std::ldexp(fraction, -9) : std::ldexp(8 + fraction, exponent - 10);
  return code >= 128 ? -size : size;
}

class Multiplier {
 public:
  explicit Multiplier(const Product& x)
      : doubles_(x.compute == CUBLAS_COMPUTE_64F),
        tf32_(x.compute == CUBLAS_COMPUTE_32F_FAST_TF32 ||
              (x.a.type == CUDA_R_32F && has_fault("tf32"))),
        half_sums_(x.compute == CUBLAS_COMPUTE_16F || (!doubles_ && has_fault("half-sum"))),
        splits_(x.may_reduce_narrowly && bytes_of(x.c.type) == 2 && has_fault("split-k")),
        to_result_({x.c.type == CUDA_R_16F ? Format::fp16 : Format::bf16}) {
    // As atomics might, every other call adds its terms backwards.
    static bool odd_call = false;
    backwards_ = has_fault("unsteady") && !std::exchange(odd_call, !odd_call);
  }

  // A line of the inner dimension for each row of a, or for each column of b.
  void read_lines(const Matrices& x, int64_t batch, bool by_rows,
                  std::vector<double>& lines) const {
    lines.clear();
    for (int64_t line = 0; line < (by_rows ? x.rows : x.columns); ++line) {
      for (int64_t term = 0; term < (by_rows ? x.columns : x.rows); ++term) {
        const int64_t at = by_rows ? x.offset(batch, line, term) : x.offset(batch, term, line);
        lines.push_back(tf32_ ? to_tf32_(load(x.data, x.type, at)) : load(x.data, x.type, at));
      }
    }
  }

  double dot(const double* a, const double* b, int64_t k, double alpha) const {
    if (!splits_ || k < least_split) return alpha * sum(a, b, k);
    return to_result_(alpha * sum(a, b, k / 2)) +
           to_result_(alpha * sum(a + k / 2, b + k / 2, k - k / 2));
  }

 private:
  double sum(const double* a, const double* b, int64_t k) const {
    double total = 0;
    for (int64_t count = 0; count < k; ++count) {
      const int64_t term = backwards_ ? k - 1 - count : count;
      total += a[term] * b[term];
      if (!doubles_) total = half_sums_ ? to_half_(total) : static_cast<float>(total);
    }
    return total;
  }

  bool doubles_;
  bool tf32_;
  bool half_sums_;
  bool splits_;
  bool backwards_;
  Rounder<double> to_result_;
  Rounder<double> to_tf32_{{Format::tf32}};
  Rounder<double> to_half_{{Format::fp16}};
};

void multiply(const Product& x) {
  const Multiplier multiplier(x);
  const int64_t k = x.a.columns;
  std::vector<double> rows;
  std::vector<double> columns;
  const int64_t batches = has_fault("unwritten") ? std::min<int64_t>(x.batches, 65535) : x.batches;
  const void* bias = has_fault("lost-bias") ? nullptr : x.bias;
  const double alpha = x.a.type == CUDA_R_8F_E4M3 && has_fault("fp8-scale") ? 2 * x.alpha : x.alpha;
  for (int64_t batch = 0; batch < batches; ++batch) {
    multiplier.read_lines(x.a, batch, true, rows);
    multiplier.read_lines(x.b, batch, false, columns);
    for (int64_t column = 0; column < x.c.columns; ++column) {
      for (int64_t row = 0; row < x.c.rows; ++row) {
        const int64_t at = x.c.offset(batch, row, column);
        const double result = multiplier.dot(&rows[row * k], &columns[column * k], k, alpha) +
                              (x.beta == 0 ? 0 : x.beta * load(x.out, x.c.type, at)) +
                              (bias == nullptr ? 0 : load(bias, x.c.type, row));
        visit(dtype_for(x.c.type),
              [&]<class T>(T) { static_cast<T*>(x.out)[at] = opdiff::convert<T>(result); });
      }
    }
  }
}

}  // namespace

int64_t bytes_of(cudaDataType type) { return size_of(dtype_for(type)); }

double load(const void* data, cudaDataType type, int64_t at) {
  if (type == CUDA_R_8F_E4M3) return e4m3_value(static_cast<const uint8_t*>(data)[at]);
  return visit(dtype_for(type), [&]<class T>(T) {
    return opdiff::convert<double>(static_cast<const T*>(data)[at]);
  });
}

bool Matrices::is_valid(int64_t batches) const {
  const int64_t end = offset(batches - 1, rows - 1, columns - 1) + 1;
  return leading >= (transposed ? columns : rows) && stride > 0 &&
         reinterpret_cast<uintptr_t>(data) % bytes_of(type) == 0 &&
         on_device(data, end * bytes_of(type));
}

bool is_supported(cublasComputeType_t compute, cudaDataType in, cudaDataType out) {
  if (in == CUDA_R_16BF && capability() < 80) return false;
  if (in == CUDA_R_8F_E4M3)
    return capability() >= 89 && compute == CUBLAS_COMPUTE_32F && out <= CUDA_R_32F;
  switch (compute) {
    case CUBLAS_COMPUTE_16F: return in == CUDA_R_16F && out == in;
    case CUBLAS_COMPUTE_32F_FAST_TF32: return in == CUDA_R_32F && out == in;
    case CUBLAS_COMPUTE_64F: return in == CUDA_R_64F && out == in;
    default: return in != CUDA_R_64F && (out == in || out == CUDA_R_32F);
  }
}

cublasStatus_t submit(const Product& product, cudaStream_t stream) {
  const Matrices& a = product.a;
  const Matrices& b = product.b;
  const Matrices& c = product.c;
  const int64_t batches = product.batches;
  if (a.type != b.type || !is_supported(product.compute, a.type, c.type))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  // The manual leaves k = 0 unsaid, and the module has no reason to pass any empty size.
  if (std::min({c.rows, c.columns, a.columns, batches}) < 1 || a.rows != c.rows ||
      a.columns != b.rows || b.columns != c.columns || !a.is_valid(batches) ||
      !b.is_valid(batches) || !c.is_valid(batches) ||
      (batches > 1 && c.stride < c.leading * c.columns) || stream == nullptr ||
      (product.bias != nullptr && !on_device(product.bias, c.rows * bytes_of(c.type))))
    return CUBLAS_STATUS_INVALID_VALUE;
  counts().usual_products += product.may_reduce_narrowly ? 1 : 0;
  counts().narrow_results += bytes_of(c.type) == 2 ? 1 : 0;
  counts().transposed_operands +=
      product.may_reduce_narrowly && (a.transposed || b.transposed) ? 1 : 0;
  enqueue(stream, [product] { multiply(product); });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace standin
