#include "ops/math/signal.h"
#include "core/hash.h"
#include "import/onnx/ops/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/math/random.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

constexpr const char* mixes_values =
    "a fast transform mixes all its values, so no element has a bound";

Lowering bind_dft(Binding& node) {
  const int64_t given_axis = node.opset() < 20 ? node.integer("axis", 1) : -2;
  node.has_no_bound(mixes_values);
  return [given_axis, inverse = node.flag("inverse"),
          onesided = node.flag("onesided")](const Operands& in) {
    const int64_t axis = in.has(2) ? in.scalar<int64_t>(2) : given_axis;
    const int64_t size = inverse && onesided ? 2 * (in[0].size(axis) - 1) : in[0].size(axis);
    return fourier(in[0], {axis, in.has(1) ? in.scalar<int64_t>(1) : size, inverse, onesided});
  };
}

Lowering bind_stft(Binding& node) {
  node.has_no_bound(mixes_values);
  return [onesided = node.flag("onesided", true)](const Operands& in) {
    const int64_t usual = in.has(2) ? in[2].size() : in[0].size(1);
    const int64_t length = in.has(3) ? in.scalar<int64_t>(3) : usual;
    const Tensor frames = frames_of(in[0], length, in.scalar<int64_t>(1));
    return fourier(in.has(2) ? frames * reshape(in[2], {length, 1}) : frames,
                   {2, length, false, onesided});
  };
}

void yield_table(Binding& node) {
  node.yields(dtype_from_code(node.integer("output_datatype", 1)));
  node.has_no_bound("runtimes compute such a table in ways of their own");
}

Lowering window_with(Binding& node, std::vector<double> coefficients) {
  yield_table(node);
  return [coefficients = std::move(coefficients),
          periodic = node.flag("periodic", true)](const Operands& in) {
    return cosine_window(in[0].backend(), in.scalar<int64_t>(0), coefficients, periodic);
  };
}

Lowering bind_hamming(Binding& node) {
  if (node.opset() < 29) return window_with(node, {25.0 / 46, -21.0 / 46});
  return window_with(node, {node.real("alpha", 0.54F), -node.real("beta", 0.46F)});
}

Lowering bind_mel_weights(Binding& node) {
  yield_table(node);
  node.keeps_exact({3, 4});
  return [](const Operands& in) {
    return mel_weights(in[0].backend(),
                       {in.scalar<int64_t>(0), in.scalar<int64_t>(1), in.scalar<double>(2),
                        in.scalar<double>(3), in.scalar<double>(4)});
  };
}

// The numbers are no runtime's, but they are the same on both sides.
Lowering bind_noise(Binding& node) {
  const bool is_like = node.input_count() > 0;
  node.yields(node.has("dtype") ? dtype_from_code(node.integer("dtype")) : node.input_type(0));
  node.ignore("seed");
  node.keeps_exact({0});
  node.is_random();
  node.takes_random_key();
  return [is_like, shape = node.integers("shape"), mean = node.real("mean", 0),
          scale = node.real("scale", 1), stream = hash_of(node.name())](const Operands& in) {
    const uint64_t key = mix(stream, in.scalar<int64_t>(is_like ? 1 : 0));
    return random_numbers(in[0].backend(), is_like ? in[0].shape() : shape, Distribution::normal,
                          key) *
               scale +
           mean;
  };
}

}  // namespace

OpRows signal_ops() {
  return {
      {"DFT", Role::general, bind_dft},
      {"STFT", Role::general, bind_stft},
      {"HannWindow", Role::general, [](Binding& node) { return window_with(node, {0.5, -0.5}); }},
      {"BlackmanWindow", Role::general,
       [](Binding& node) { return window_with(node, {0.42, -0.5, 0.08}); }},
      {"HammingWindow", Role::general, bind_hamming},
      {"MelWeightMatrix", Role::general, bind_mel_weights},
      {"RandomNormal", Role::general, bind_noise},
      {"RandomNormalLike", Role::general, bind_noise},
  };
}

}  // namespace opdiff::onnx
