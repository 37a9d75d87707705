#include "ops/layers/attention.h"
#include "import/onnx/ops/op_table.h"
#include "ops/layers/convolution.h"
#include "ops/math/activation.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/indexing.h"
#include "ops/movement/layout.h"
#include "ops/movement/selection.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

Tensor in_heads(const Tensor& x, int64_t heads) {
  return x.rank() == 4 ? x : split_heads(x, heads);
}

Tensor after_past(const Tensor& past, const Tensor& x) {
  return past ? concat(Tensors{past, x}, 2) : x;
}

// Keys beyond its end are hidden.
void apply_mask(const Tensor& mask, int64_t keys, Scoring& scoring) {
  const bool is_boolean = mask.dtype() == DType::boolean;
  const Tensor values =
      is_boolean || is_float(mask.dtype()) ? mask : cast(mask, mask.backend().real());
  Ints after(mask.rank(), 0);
  after[resolve_axis(-1, mask.rank())] = std::max<int64_t>(keys - mask.size(-1), 0);
  const Tensor whole = pad(values, Ints(mask.rank(), 0), after, PadMode::constant,
                           scalar_like(values, is_boolean ? 0 : -HUGE_VAL));
  is_boolean ? scoring.allow_only(whole) : scoring.add(whole);
}

Lowering bind_attention(Binding& node) {
  Scoring plain{node.real("scale", 0), node.real("softcap", 0)};
  if (node.has("softmax_precision")) plain.stash = format_of(node.stash("softmax_precision"));
  const int64_t heads = node.integer("q_num_heads", 0);
  const int64_t shared = node.integer("kv_num_heads", 0);
  Reach reach{node.integer("left_window_size", -1), node.integer("right_window_size", -1)};
  if (node.flag("is_causal")) reach.after = 0;
  const int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) throw UnsupportedError("qk_matmul_output_mode={}", stage);
  node.yields(node.input_type(2), 2);
  return [=, gives_scores = node.wants_output(3)](const Operands& in) {
    const Tensor queries = in_heads(in[0], heads);
    const Tensor keys = after_past(in.optional(4), in_heads(in[1], shared));
    const Tensor values = after_past(in.optional(5), in_heads(in[2], shared));
    const int64_t count = queries.size(2);
    Scoring scoring = plain;
    if (in.has(3)) apply_mask(in[3], keys.size(2), scoring);
    if (in.has(6)) scoring.allow_only(keys_within(in[6], keys.size(2)));
    const Tensor starts = in.has(6)
                              ? in[6] + static_cast<double>(-count)
                              : index_tensor(keys.backend(), {}, {in.has(4) ? in[4].size(2) : 0});
    scoring.allowed_rows = keys_in_reach(starts, keys.size(2), reach);
    const Attended result = gives_scores
                                ? attend(queries, keys, values, scoring)
                                : Attended{attended_values(queries, keys, values, scoring)};
    return Tensors{in[0].rank() == 4 ? result.values : merge_heads(result.values), keys, values,
                   Tensors{result.scaled, result.capped, result.biased, result.weights}[stage]};
  };
}

Lowering bind_rotary(Binding& node) {
  const int64_t width = node.integer("rotary_embedding_dim", 0);
  return [width, heads = node.integer("num_heads", 0),
          interleaved = node.flag("interleaved")](const Operands& in) {
    const Tensor x = in_heads(in[0], heads);
    const auto factors = [&](const Tensor& table) {
      return narrow(in.has(3) ? gather(table, non_negative(in[3]), 0) : table, -1, 0,
                    (width > 0 ? width : x.size(3)) / 2);
    };
    const Tensor result = rotate(x, factors(in[1]), factors(in[2]), interleaved);
    return in[0].rank() == 4 ? result : merge_heads(result);
  };
}

Lowering bind_tensor_scatter(Binding& node) {
  return [axis = node.integer("axis", -2),
          circular = node.choice<bool>("mode", {{"linear", false}, {"circular", true}})](
             const Operands& in) {
    return write_at(in[0], in[1], in.has(2) ? in[2] : index_tensor(in[0].backend(), {}, {0}), axis,
                    circular);
  };
}

Lowering bind_linear_attention(Binding& node) {
  const int64_t heads = node.integer("q_num_heads");
  const int64_t key_heads = node.integer("kv_num_heads");
  const int64_t value_heads = std::max(node.integer("v_num_heads", 0), key_heads);
  const auto [gated, delta] =
      node.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                         {"linear", {false, false}},
                                                         {"gated", {true, false}},
                                                         {"delta", {false, true}}});
  node.ignore("chunk_size");
  node.has_no_bound("a runtime may work through it in chunks, with other sums");
  for (const size_t output : {1, 2})
    node.yields(node.input_type(node.has_input(3) ? 3 : 0), output);
  return [=, gated = gated, delta = delta, scale = node.real("scale", 0),
          keeps = node.wants_output(2)](const Operands& in) {
    const Tensor queries = repeat_heads(split_heads(in[0], heads), std::max(heads, value_heads));
    const Tensor keys = repeat_heads(split_heads(in[1], key_heads), value_heads);
    const Tensor values = split_heads(in[2], value_heads);
    const Shape state{keys.size(0), value_heads, keys.size(3), values.size(3)};
    Tensors results =
        attend_linearly(queries, keys, values,
                        {broadcast_to(in.has(3) ? in[3] : scalar_like(keys, 0), state),
                         gated ? split_heads(in[4], value_heads) : Tensor(),
                         delta ? split_heads(in[5], in[5].size(-1)) : Tensor(), keeps});
    results[0] = merge_heads(results[0]) *
                 (scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(keys.size(3))));
    return results;
  };
}

Lowering bind_causal_conv(Binding& node) {
  const int64_t dilation = node.integer("dilation", 1);
  if (dilation < 1 || dilation > INT32_MAX) throw InputError("its dilation is {}", dilation);
  const bool swishes =
      node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}});
  return [=](const Operands& in) {
    const Tensor& x = in[0];
    const Shape history{x.size(0), x.size(1), (in[1].size(2) - 1) * dilation};
    const Tensor whole =
        after_past(broadcast_to(in.has(3) ? in[3] : scalar_like(x, 0), history), x);
    const Tensor sums = x.size() == 0 ? x
                                      : convolve(whole, in[1], in.optional(2),
                                                 {{.dilations = {dilation}}, x.size(1)});
    return Tensors{swishes ? sums * sigmoid(sums) : sums, narrow(whole, 2, x.size(2), history[2])};
  };
}

}  // namespace

OpRows attention_ops() {
  return {
      {"Attention", Role::product, bind_attention},
      {"RotaryEmbedding", Role::general, bind_rotary},
      {"TensorScatter", Role::general, bind_tensor_scatter},
      {"LinearAttention", Role::general, bind_linear_attention},
      {"CausalConvWithState", Role::product, bind_causal_conv},
  };
}

}  // namespace opdiff::onnx
