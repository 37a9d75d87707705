#pragma once

// What the ops on quantised tensors share.

#include "graph/quantised.h"
#include "import/onnx/ops/op_table.h"
#include "ops/math/quantization.h"

namespace opdiff::onnx {

constexpr size_t no_input = SIZE_MAX;

// Where an op has a tensor's codes, scale and zero point among its inputs.
struct CodeInputs {
  size_t codes;
  size_t scale = no_input;
  size_t zero = no_input;

  // `place` is the tensor's among the inputs of the float op.
  CodedTensor at(size_t place, int64_t axis = 1, int64_t block = 0) const;
};

// The scale and the zero point follow the codes.
inline CodeInputs codes_at(size_t index) { return {index, index + 1, index + 2}; }

// Of the first result, by these inputs.
inline CodedTensor result_codes(size_t scale, size_t zero) {
  return CodeInputs{no_input, scale, zero}.at(0);
}

// An INT32 bias, whose scale is the product of those of the operands.
CodedTensor bias_codes(size_t bias, size_t first_scale, size_t second_scale);

// Declares the first result, and that the op quantises.
ops::Levels levels_of(Binding& node, Element element);

// The exact sums of (a - a_zero) (b - b_zero), in FP64. Either zero point may be absent.
class IntegerProduct {
 public:
  IntegerProduct(const Binding& node, size_t a, size_t b)
      : IntegerProduct(node.input_type(a), node.input_type(b)) {}
  IntegerProduct(DType a, DType b) : a_(a), b_(b) {}

  Tensor operator()(const Tensor& a, const Tensor& a_zero, const Tensor& b,
                    const Tensor& b_zero) const;

 private:
  DType a_;
  DType b_;
};

// A list of scales or zero points for the left operand of a product has one for each row.
Tensor by_rows(const Tensor& x);

}  // namespace opdiff::onnx
