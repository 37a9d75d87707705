#include "import/onnx/ops/quantised/codes.h"

#include "ops/layers/linear.h"
#include "ops/math/arithmetic.h"
#include "tensor/pair_sums.h"

namespace opdiff::onnx {

using namespace ops;

CodedTensor CodeInputs::at(size_t place, int64_t axis, int64_t block) const {
  const auto parts = [*this](const Operands& in) {
    return Tensors{in.optional(codes), in.optional(scale), in.optional(zero)};
  };
  return {codes, place, parts, axis, block};
}

CodedTensor bias_codes(size_t bias, size_t first_scale, size_t second_scale) {
  const auto parts = [=](const Operands& in) {
    const bool has_scales = in.has(first_scale) && in.has(second_scale);
    return Tensors{
        in.optional(bias), has_scales ? in[first_scale] * in[second_scale] : Tensor(), {}};
  };
  return {bias, 2, parts, -1};
}

Levels levels_of(Binding& node, Element element) {
  if (is_float(element.dtype) && !is_small_float(element.encoding))
    throw InputError("it cannot quantise to {}", name_of(element.dtype));
  node.yields(element);
  node.quantises();
  return {element.dtype, element.encoding};
}

Tensor IntegerProduct::operator()(const Tensor& a, const Tensor& a_zero, const Tensor& b,
                                  const Tensor& b_zero) const {
  Tensor sums = matrix_product(centred_exactly(a, by_rows(a_zero)), centred_exactly(b, b_zero));
  if (!a.backend().arithmetic().saturates_pairs || b_ != DType::i8 || a.rank() < 2 || b.rank() < 2)
    return sums;
  // The instruction takes unsigned activations, so a runtime shifts signed ones.
  return sums + pair_saturation(a_ == DType::i8 ? a + 128 : a, b);
}

Tensor by_rows(const Tensor& x) {
  return x && x.rank() == 1 && x.size() > 1 ? insert_axis(x, -1) : x;
}

}  // namespace opdiff::onnx
