// A kernel with a common fault: it takes its operand's rows to be dense.

#include <ATen/core/Tensor.h>
#include <ATen/ops/zeros.h>
#include <torch/library.h>

namespace {

at::Tensor row_sums(const at::Tensor& x) {
  at::Tensor sums = at::zeros({x.size(0)}, x.options());
  for (int64_t at = 0; at < x.numel(); ++at)
    sums.data_ptr<float>()[at / x.size(1)] += x.data_ptr<float>()[at];
  return sums;
}

}  // namespace

TORCH_LIBRARY(opdiff_extension, library) { library.def("row_sums", row_sums); }
