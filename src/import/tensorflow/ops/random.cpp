// The numbers are not TensorFlow's, but they are the same on both sides.

#include "ops/math/random.h"
#include "core/hash.h"
#include "import/tensorflow/ops/op_table.h"
#include "ops/math/arithmetic.h"

namespace opdiff::tf {
namespace {

using namespace ops;

// The inputs after the shape: the run's key, or the seed that a stateless op is given.
uint64_t key_of(const Operands& in, uint64_t start) {
  uint64_t key = start;
  for (size_t input = 1; in.has(input); ++input) {
    for (const int64_t word : in.integers(input)) key = mix(key, word);
  }
  return key;
}

uint64_t stream_of(Binding& node) {
  node.is_random();
  if (node.op_type().starts_with("Stateless")) return 0;
  node.ignore("seed");
  node.ignore("seed2");
  node.takes_random_key();
  return hash_of(node.name());
}

Bind drawing(Distribution distribution) {
  return [distribution](Binding& node) -> Lowering {
    node.yields(node.type("dtype", DType::f32));
    return [distribution, stream = stream_of(node)](const Operands& in) {
      return random_numbers(in[0].backend(), in.integers(0), distribution, key_of(in, stream));
    };
  };
}

Lowering bind_random_integers(Binding& node) {
  node.yields(node.type("Tout"));
  return [stream = stream_of(node)](const Operands& in) {
    const Tensor unit =
        random_numbers(in[0].backend(), in.integers(0), Distribution::uniform, key_of(in, stream));
    const Tensor offsets = cast(unit, DType::f64) * cast(in[2] - in[1], DType::f64);
    return in[1] + cast(offsets, DType::i64);
  };
}

Lowering bind_key_and_counter(Binding& node) {
  node.is_random();
  node.yields(DType::i64, 0);
  node.yields(DType::i64, 1);
  return [](const Operands& in) { return Tensors{narrow(in[0], 0, 0, 1), in[0]}; };
}

}  // namespace

OpRows random_ops() {
  const Bind uniform = drawing(Distribution::uniform);
  const Bind normal = drawing(Distribution::normal);
  const Bind truncated = drawing(Distribution::truncated_normal);
  return {
      {"RandomUniform", Role::general, uniform, "T dtype"},
      {"RandomStandardNormal", Role::general, normal, "T dtype"},
      {"TruncatedNormal", Role::general, truncated, "T dtype"},
      {"RandomUniformInt", Role::general, bind_random_integers, "T Tout"},
      {"StatelessRandomUniform StatelessRandomUniformV2", Role::general, uniform, ""},
      {"StatelessRandomNormal StatelessRandomNormalV2", Role::general, normal, ""},
      {"StatelessTruncatedNormal StatelessTruncatedNormalV2", Role::general, truncated, ""},
      {"StatelessRandomGetKeyCounter", Role::general, bind_key_and_counter, "", "key counter"},
  };
}

}  // namespace opdiff::tf
