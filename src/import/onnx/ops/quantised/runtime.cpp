// The ops that ONNX Runtime's quantiser and optimiser write in its own domain.

#include "import/onnx/ops/quantised/codes.h"
#include "ops/layers/linear.h"
#include "ops/layers/normalization.h"
#include "ops/math/activation.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"
#include "ops/movement/layout.h"
#include "tensor/product_rule.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

constexpr Scheme dynamic_uint8{Format::uint8};

Lowering bind_float_op(Binding& node, std::string_view type, std::string_view domain = {}) {
  return find_op(domain, type)->bind(node);
}

// Which of an op's inputs stand for which of a float op's.
struct Wiring {
  std::vector<CodedTensor> coded;
  std::vector<std::pair<size_t, size_t>> plain;

  Tensors operands(const Operands& in) const {
    Tensors real;
    const auto put = [&](size_t place, Tensor x) {
      real.resize(std::max(real.size(), place + 1));
      real[place] = std::move(x);
    };
    for (const auto& [index, place] : plain) put(place, in.optional(index));
    for (const CodedTensor& tensor : coded) {
      const Tensors parts = tensor.parts(in);
      const Tensor& x = parts[0];
      if (x && !parts[1]) throw OpError("its input {} has no scale", tensor.index);
      if (!x) continue;
      put(tensor.place,
          dequantize(x, per_block(parts[1], x, tensor.axis), per_block(parts[2], x, tensor.axis)));
    }
    return real;
  }

  void keep_scales_exact(Binding& node) const {
    std::vector<size_t> exact;
    for (size_t index = 0; index < node.input_count(); ++index) {
      if (std::ranges::count(plain, index, &std::pair<size_t, size_t>::first) == 0)
        exact.push_back(index);
    }
    node.keeps_these_exact(std::move(exact));
  }
};

// Computes a float op on the real values, and quantises its result by `scale` and the next input.
Lowering between_quantisers(Binding& node, Lowering compute, const Wiring& wiring, size_t scale) {
  wiring.keep_scales_exact(node);
  node.has_form({.reads = wiring.coded,
                 .writes = result_codes(scale, scale + 1),
                 .plain_inputs = wiring.plain});
  const Levels levels = levels_of(node, node.input_element(wiring.coded.at(0).index));
  return [=, compute = std::move(compute)](const Operands& in) {
    const Tensors real = wiring.operands(in);
    return quantize(compute(Operands(real)).tensors[0], reshape(in[scale], {}),
                    in.has(scale + 1) ? reshape(in[scale + 1], {}) : Tensor(), levels);
  };
}

Wiring first_inputs(size_t count) {
  Wiring wiring;
  for (size_t place = 0; place < count; ++place)
    wiring.coded.push_back(codes_at(3 * place).at(place));
  return wiring;
}

OpRow linear_twin(std::string_view type, size_t inputs) {
  const auto bind = [=](Binding& node) {
    constexpr std::string_view prefix = "QLinear";
    return between_quantisers(node, bind_float_op(node, type.substr(prefix.size())),
                              first_inputs(inputs), 3 * inputs);
  };
  return {type, Role::general, bind, runtime_domain};
}

OpRow linear_pool(std::string_view type, std::string_view of_floats) {
  const auto bind = [=](Binding& node) {
    const auto pool = [is_last = node.flag("channels_last"),
                       compute = bind_float_op(node, of_floats)](const Operands& in) {
      const Tensors images{is_last ? move_axis(in[0], -1, 1) : in[0]};
      const Tensor pooled = compute(Operands(images)).tensors[0];
      return is_last ? move_axis(pooled, 1, -1) : pooled;
    };
    return between_quantisers(node, pool, first_inputs(1), 3);
  };
  return {type, Role::general, bind, runtime_domain};
}

Lowering bind_linear_softmax(Binding& node) {
  node.has_no_bound("a runtime takes its exponentials from a table");
  const auto compute = [axis = node.integer("axis", -1),
                        flattens = node.integer("opset") < 13](const Operands& in) {
    if (!flattens) return softmax(in[0], axis);
    return reshape(softmax(flatten(in[0], resolve_axis(axis, in[0].rank())), 1), in[0].shape());
  };
  return between_quantisers(node, compute, first_inputs(1), 3);
}

Lowering bind_linear_concat(Binding& node) {
  if (node.input_count() < 5) throw InputError("it has nothing to join");
  Wiring wiring;
  for (size_t index = 2; index < node.input_count(); index += 3)
    wiring.coded.push_back(codes_at(index).at(wiring.coded.size()));
  return between_quantisers(node, bind_float_op(node, "Concat"), wiring, 0);
}

Lowering bind_linear_where(Binding& node) {
  return between_quantisers(node, bind_float_op(node, "Where"),
                            {{codes_at(1).at(1), codes_at(4).at(2)}, {{0, 0}}}, 7);
}

Lowering bind_quantised_gemm(Binding& node) {
  const bool transpose_a = node.flag("transA");
  const bool transpose_b = node.flag("transB");
  QuantisedForm form{
      .reads = {codes_at(0).at(0), codes_at(3).at(1, transpose_b ? 0 : 1), bias_codes(6, 1, 4)},
      .multiplies = true};
  node.keeps_exact({1, 4, 7});
  node.yields(DType::f32);
  std::optional<Levels> levels;
  if (node.has_input(7)) {
    levels = levels_of(node, node.input_element(node.has_input(8) ? 8 : 0));
    form.writes = result_codes(7, 8);
  }
  node.has_form(std::move(form));
  return
      [=, alpha = node.real("alpha", 1), product = IntegerProduct(node, 0, 3)](const Operands& in) {
        Tensor sums = product(transpose_a ? transposed(in[0]) : in[0], in.optional(2),
                              transpose_b ? transposed(in[3]) : in[3], in.optional(5));
        if (in.has(6)) sums = sums + broadcast_to(cast(in[6], sums.dtype()), sums.shape());
        const Tensor real = dequantize(sums, in[1] * in[4] * alpha, {});
        return levels ? quantize(real, in[7], in.optional(8), *levels) : real;
      };
}

Lowering bind_integer_to_float(Binding& node) {
  node.yields(node.input_type(2));
  node.keeps_exact({2, 3});
  node.has_form(
      {.reads = {CodeInputs{0, 2, 4}.at(0), CodeInputs{1, 3, 5}.at(1, -1)}, .multiplies = true});
  return [product = IntegerProduct(node, 0, 1)](const Operands& in) {
    const Tensor sums = product(in[0], in.optional(4), in[1], in.optional(5));
    return affine(dequantize(sums, by_rows(in[2]) * in[3], {}), {}, in.optional(6));
  };
}

Lowering bind_dynamic_matmul(Binding& node) {
  node.keeps_exact({2});
  node.has_form({.reads = {codes_at(1).at(1, -1)},
                 .dynamic = dynamic_uint8,
                 .multiplies = true,
                 .hides_codes = true});
  return [product = IntegerProduct(DType::u8, node.input_type(1))](const Operands& in) {
    const Tensors a = quantize_dynamically(in[0]);
    const Tensor sums = product(a[0], a[2], cast(in[1], a[0].dtype()),
                                in.has(3) ? cast(in[3], a[0].dtype()) : Tensor());
    return affine(dequantize(sums, a[1] * in[2], {}), {}, in.optional(4));
  };
}

Lowering bind_quantised_attention(Binding& node) {
  const Wiring wiring{{CodeInputs{0, 3, 6}.at(0), CodeInputs{1, 4, 7}.at(1)},
                      {{2, 2}, {5, 3}, {8, 4}}};
  wiring.keep_scales_exact(node);
  node.yields(node.input_type(2));
  node.yields(node.input_type(2), 1);
  node.has_form({.reads = wiring.coded, .plain_inputs = wiring.plain, .multiplies = true});
  return [wiring, attend = bind_attention_with_weights(node)](const Operands& in) {
    const Tensors real = wiring.operands(in);
    return attend(Operands(real));
  };
}

Lowering bind_quantised_embedding(Binding& node) {
  Wiring wiring{.plain = {{0, 0}, {1, 1}, {7, 7}}};
  for (size_t place = 2; place < 7; ++place)
    wiring.coded.push_back(CodeInputs{place, place + 6, place + 11}.at(place));
  const Lowering embed = bind_float_op(node, "EmbedLayerNormalization", runtime_domain);
  wiring.keep_scales_exact(node);
  node.yields(DType::f32);
  node.has_form({.reads = wiring.coded, .plain_inputs = wiring.plain});
  return [=](const Operands& in) {
    const Tensors real = wiring.operands(in);
    return embed(Operands(real));
  };
}

// Quantises what each product of the running op multiplies its weights by, as long as it lasts.
class DynamicActivations final : public ProductRule {
 public:
  explicit DynamicActivations(Backend& backend) : backend_(&backend), own_(backend.arithmetic()) {
    Arithmetic arithmetic = own_;
    arithmetic.rule = this;
    backend.set_arithmetic(arithmetic);
  }
  ~DynamicActivations() override { backend_->set_arithmetic(own_); }
  DynamicActivations(const DynamicActivations&) = delete;
  DynamicActivations& operator=(const DynamicActivations&) = delete;

  Tensor multiply(const Tensor& a, const Tensor& b) override {
    // How far two sound runs can be apart depends too on how threads share out the batch.
    const bool by_row = own_.tie_shift > 0 && a.rank() == 2;
    Tensors rows;
    for (int64_t row = 0; row < (by_row ? a.size(0) : 1); ++row) {
      const Tensors parts = quantize_dynamically(by_row ? narrow(a, 0, row, 1) : a);
      rows.push_back(dequantize(parts[0], parts[1], parts[2]));
    }
    return matmul(concat(rows, 0), b.as_weight({}));
  }
  Tensor before_patches(const Tensor& images, const Tensor&) override { return images; }

 private:
  Backend* backend_;
  Arithmetic own_;
};

// It has them as [directions, inputs, gates], with a scale for each direction or each gate of one.
// LSTM has [directions, gates, inputs], which this gives as one matrix.
CodedTensor recurrent_weights(size_t index, size_t scale) {
  const auto parts = [=](const Operands& in) {
    const Tensor& codes = in[index];
    if (codes.rank() != 3) throw OpError("its weights must have three axes");
    const Shape gates{codes.size(0), codes.size(2)};
    const auto for_each_gate = [&](const Tensor& x) {
      return reshape(broadcast_to(x.rank() == 1 ? insert_axis(x, 1) : x, gates),
                     {element_count(gates)});
    };
    return Tensors{reshape(transposed(codes), {element_count(gates), codes.size(1)}),
                   for_each_gate(in[scale]), for_each_gate(in[scale + 1])};
  };
  return {index, index, parts, 0};
}

Lowering bind_dynamic_lstm(Binding& node) {
  const Wiring wiring{{recurrent_weights(1, 8), recurrent_weights(2, 10)},
                      {{0, 0}, {3, 3}, {4, 4}, {5, 5}, {6, 6}, {7, 7}}};
  wiring.keep_scales_exact(node);
  node.has_no_bound("a runtime may quantise each thread's part of the batch by itself");
  node.has_form({.reads = wiring.coded,
                 .dynamic = dynamic_uint8,
                 .plain_inputs = wiring.plain,
                 .multiplies = true,
                 .hides_codes = true});
  return [wiring, lstm = bind_float_op(node, "LSTM")](const Operands& in) {
    Tensors real = wiring.operands(in);
    for (const uint8_t index : {1, 2})
      real[index] = reshape(real[index], transposed(in[index]).shape()).as_weight(index);
    const DynamicActivations rule(in[0].backend());
    return lstm(Operands(real));
  };
}

}  // namespace

OpRows runtime_quantised_ops() {
  return {
      linear_twin("QLinearAdd", 2),
      linear_twin("QLinearMul", 2),
      linear_twin("QLinearLeakyRelu", 1),
      linear_twin("QLinearSigmoid", 1),
      linear_pool("QLinearAveragePool", "AveragePool"),
      linear_pool("QLinearGlobalAveragePool", "GlobalAveragePool"),
      {"QLinearSoftmax", Role::general, bind_linear_softmax, runtime_domain},
      {"QLinearConcat", Role::general, bind_linear_concat, runtime_domain},
      {"QLinearWhere", Role::general, bind_linear_where, runtime_domain},
      {"QGemm", Role::general, bind_quantised_gemm, runtime_domain},
      {"MatMulIntegerToFloat", Role::general, bind_integer_to_float, runtime_domain},
      {"DynamicQuantizeMatMul", Role::general, bind_dynamic_matmul, runtime_domain},
      {"QAttention", Role::product, bind_quantised_attention, runtime_domain},
      {"QEmbedLayerNormalization", Role::centre, bind_quantised_embedding, runtime_domain},
      {"DynamicQuantizeLSTM", Role::recurrent, bind_dynamic_lstm, runtime_domain},
  };
}

}  // namespace opdiff::onnx
