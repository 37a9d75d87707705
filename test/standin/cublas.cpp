#include <cublas_v2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "number/convert.h"
#include "test/standin/device.h"

struct cublasContext {};

namespace standin {
namespace {

using opdiff::DType;
using opdiff::Format;
using opdiff::Rounder;

DType dtype_for(cudaDataType type) {
  return std::array{DType::f16, DType::bf16, DType::f32, DType::f64}.at(type);
}

double load(const void* data, DType type, int64_t at) {
  return visit(
      type, [&]<class T>(T) { return opdiff::convert<double>(static_cast<const T*>(data)[at]); });
}

// Column-major, as seen after its operation.
struct Matrices {
  const void* data;
  DType type;
  bool transposed;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t stride;

  int64_t offset(int64_t batch, int64_t row, int64_t column) const {
    return batch * stride + (transposed ? column + row * leading : row + column * leading);
  }

  bool is_valid(int64_t batches) const {
    const int64_t end = offset(batches - 1, rows - 1, columns - 1) + 1;
    return leading >= (transposed ? columns : rows) && stride > 0 &&
           reinterpret_cast<uintptr_t>(data) % size_of(type) == 0 &&
           on_device(data, end * size_of(type));
  }
};

// The manual's table of types.
bool is_supported(cublasComputeType_t compute, DType in, DType out) {
  switch (compute) {
    case CUBLAS_COMPUTE_16F: return in == DType::f16 && out == in;
    case CUBLAS_COMPUTE_32F_FAST_TF32: return in == DType::f32 && out == in;
    case CUBLAS_COMPUTE_64F: return in == DType::f64 && out == in;
    default: return in != DType::f64 && (out == in || out == DType::f32);
  }
}

class Multiplier {
 public:
  Multiplier(cublasComputeType_t compute, DType in)
      : doubles_(compute == CUBLAS_COMPUTE_64F),
        tf32_(compute == CUBLAS_COMPUTE_32F_FAST_TF32 || (in == DType::f32 && has_fault("tf32"))),
        half_sums_(compute == CUBLAS_COMPUTE_16F || (!doubles_ && has_fault("half-sum"))) {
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

  double dot(const double* a, const double* b, int64_t k) const {
    double sum = 0;
    for (int64_t count = 0; count < k; ++count) {
      const int64_t term = backwards_ ? k - 1 - count : count;
      sum += a[term] * b[term];
      if (!doubles_) sum = half_sums_ ? to_half_(sum) : static_cast<float>(sum);
    }
    return sum;
  }

 private:
  bool doubles_;
  bool tf32_;
  bool half_sums_;
  bool backwards_;
  Rounder<double> to_tf32_{{Format::tf32}};
  Rounder<double> to_half_{{Format::fp16}};
};

void multiply(const Matrices& a, const Matrices& b, const Matrices& c, void* out, int64_t batches,
              cublasComputeType_t compute, double alpha, double beta) {
  const DeviceAccess access;
  const Multiplier multiplier(compute, a.type);
  const int64_t k = a.columns;
  std::vector<double> rows;
  std::vector<double> columns;
  if (has_fault("unwritten")) batches = std::min<int64_t>(batches, 65535);
  for (int64_t batch = 0; batch < batches; ++batch) {
    multiplier.read_lines(a, batch, true, rows);
    multiplier.read_lines(b, batch, false, columns);
    for (int64_t column = 0; column < c.columns; ++column) {
      for (int64_t row = 0; row < c.rows; ++row) {
        const int64_t at = c.offset(batch, row, column);
        const double result = alpha * multiplier.dot(&rows[row * k], &columns[column * k], k) +
                              (beta == 0 ? 0 : beta * load(out, c.type, at));
        visit(c.type, [&]<class T>(T) { static_cast<T*>(out)[at] = opdiff::convert<T>(result); });
      }
    }
  }
}

}  // namespace
}  // namespace standin

using namespace standin;

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t) {
  return handle != nullptr ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasGetVersion(cublasHandle_t, int* version) {
  *version = 130001;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t status) {
  return std::array{"success", "not initialized", "allocation failed", "invalid value",
                    "not supported"}
      .at(status);
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t a_order, cublasOperation_t b_order, int64_t m,
    int64_t n, int64_t k, const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
    long long a_stride, const void* b, cudaDataType b_type, int64_t ldb, long long b_stride,
    const void* beta, void* c, cudaDataType c_type, int64_t ldc, long long c_stride,
    int64_t batches, cublasComputeType_t compute, cublasGemmAlgo_t) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  const Matrices left{a, dtype_for(a_type), a_order == CUBLAS_OP_T, m, k, lda, a_stride};
  const Matrices right{b, dtype_for(b_type), b_order == CUBLAS_OP_T, k, n, ldb, b_stride};
  const Matrices result{c, dtype_for(c_type), false, m, n, ldc, c_stride};
  if (a_type != b_type || !is_supported(compute, left.type, result.type))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  // The manual leaves k = 0 unsaid, and the module has no reason to pass any empty size.
  if (std::min({m, n, k, batches}) < 1 || !left.is_valid(batches) || !right.is_valid(batches) ||
      !result.is_valid(batches) || (batches > 1 && c_stride < ldc * n) || on_device(alpha, 1)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  DType scalars = compute == CUBLAS_COMPUTE_16F ? DType::f16 : DType::f32;
  if (compute == CUBLAS_COMPUTE_64F) scalars = DType::f64;
  multiply(left, right, result, c, batches, compute, load(alpha, scalars, 0),
           load(beta, scalars, 0));
  return CUBLAS_STATUS_SUCCESS;
}
