// A complex tensor is held as floats, with its two parts on a last axis. No other op takes one.

#include "ops/math/signal.h"
#include "import/tensorflow/ops/op_table.h"
#include "ops/math/arithmetic.h"

namespace opdiff::tf {
namespace {

using namespace ops;

Lowering bind_real_transform(Binding& node) {
  node.yields(node.input_type(0));
  return [](const Operands& in) {
    const Tensor signal = insert_axis(in[0], -1);
    // A fast transform mixes all samples, even where the definition gives some no weight. This adds
    // nothing to the value, and their rounding to its bound.
    const Tensor all = reduce_axis(Reduce::sum, abs(signal), -2);
    return (fourier(signal, {-2, in.scalar<int64_t>(1), false, true}) + all) - all;
  };
}

Bind of_parts(Tensor (*apply)(const Tensor& real, const Tensor& imaginary)) {
  return [apply](Binding& node) -> Lowering {
    node.yields(node.type("Tout", DType::f32));
    return [apply](const Operands& in) { return apply(entry(in[0], -1, 0), entry(in[0], -1, 1)); };
  };
}

}  // namespace

OpRows signal_ops() {
  using X = const Tensor&;
  return {
      {"RFFT", Role::sum, bind_real_transform, ""},
      {"Real", Role::move, of_parts([](X real, X) { return real; }), ""},
      {"Imag", Role::move, of_parts([](X, X imaginary) { return imaginary; }), ""},
      {"ComplexAbs", Role::general, of_parts([](X a, X b) { return sqrt(a * a + b * b); }), ""},
  };
}

bool takes_complex(std::string_view type) {
  return is_among("ComplexAbs Identity Imag RFFT Real", type);
}

}  // namespace opdiff::tf
