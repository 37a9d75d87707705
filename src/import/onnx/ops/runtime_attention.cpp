// ONNX Runtime's attention. Where its schemas are silent, its CPU kernels decide.

#include <algorithm>

#include "import/onnx/ops/op_table.h"
#include "ops/layers/attention.h"
#include "ops/layers/linear.h"
#include "ops/layers/normalization.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/indexing.h"
#include "ops/movement/layout.h"
#include "ops/movement/selection.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

struct Heads {
  Tensor queries;
  Tensor keys;
  Tensor values;
};

void refuse_inputs(const Binding& node, std::initializer_list<size_t> inputs,
                   std::string_view what) {
  if (std::ranges::any_of(inputs, [&](size_t index) { return node.has_input(index); }))
    throw UnsupportedError("{}", what);
}

Tensor counting_from(const Tensor& starts, int64_t count) {
  return reshape(starts, {starts.size(), 1}) + coordinates(starts.backend(), {count}, 0);
}

Tensor rotated_at(const Tensor& x, const Tensor& positions, const Tensor& cosines,
                  const Tensor& sines, bool interleaved) {
  return rotate(x, gather(cosines, non_negative(positions), 0), gather(sines, positions, 0),
                interleaved);
}

Lowering bind_runtime_rotary(Binding& node) {
  const int64_t heads = node.integer("num_heads", 0);
  const int64_t width = node.integer("rotary_embedding_dim", 0);
  if (node.real("scale", 1) != 1) throw UnsupportedError("a scale");
  // It only relaxes a check of the lengths.
  node.ignore("is_packed_batching");
  return [=, interleaved = node.flag("interleaved")](const Operands& in) {
    const int64_t pairs = width > 0 ? width / 2 : in[2].size(-1);
    const int64_t count = width > 0 ? heads : in[0].size(-1) / std::max<int64_t>(2 * pairs, 1);
    const Tensor x = in[0].rank() == 4 ? in[0] : split_heads(in[0], count);
    const Tensor positions = in[1].rank() == 2 ? in[1] : counting_from(in[1], x.size(2));
    const Tensor result = rotated_at(x, positions, narrow(in[2], -1, 0, pairs),
                                     narrow(in[3], -1, 0, pairs), interleaved);
    return in[0].rank() == 4 ? result : merge_heads(result);
  };
}

// What Attention and MultiHeadAttention share.
struct Masking {
  explicit Masking(Binding& node)
      : heads(node.integer("num_heads")),
        scale(node.real("scale", 0)),
        filter(node.real("mask_filter_value", -10000)),
        causal(node.flag("unidirectional")) {}

  Tensor apply(const Heads& x, int64_t past, const Tensor& mask, const Tensor& bias) const {
    const int64_t keys = x.keys.size(2);
    Scoring scoring{.scale = scale, .bias = bias, .guards = false};
    if (mask) {
      if (mask.rank() > 3 || mask.size(0) != x.keys.size(0))
        throw UnsupportedError("a mask of {}", to_string(mask.shape()));
      scoring.scales_late = mask.rank() > 1;
      const Tensor seen = mask.rank() == 1
                              ? keys_within(mask, keys)
                              : reshape_inferring(mask > 0, {mask.size(0), 1, -1, mask.size(-1)});
      scoring.add(select(seen, scalar_like(x.keys, 0), scalar_like(x.keys, filter)));
    }
    if (causal) {
      Backend& backend = x.keys.backend();
      const int64_t count = x.queries.size(2);
      // The last query sees every key, also where there are more keys than queries.
      const Tensor is_last = coordinates(backend, {count, 1}, 0) > static_cast<double>(count - 2);
      const auto in_reach = keys_in_reach(index_tensor(backend, {}, {past}), keys, {.after = 0});
      scoring.allowed_rows = [=](int64_t first, int64_t rows) {
        return maximum(narrow(is_last, 0, first, rows), in_reach(first, rows));
      };
    }
    return merge_heads(attended_values(x.queries, x.keys, x.values, scoring));
  }

  int64_t heads;
  double scale;
  double filter;
  bool causal;
};

// The operands may be packed, as [batch, positions, heads, 3 or 2, width], and the keys and values
// of cross attention may be in heads already, with their bias in them.
Heads heads_of_operands(const Operands& in, int64_t heads) {
  const auto unpacked = [](const Tensor& x, int64_t part) {
    return merge_heads(move_axis(entry(x, 3, part), 1, 2));
  };
  Tensors parts{in[0], in.optional(1), in.optional(2)};
  if (in[0].rank() == 5) parts = {unpacked(in[0], 0), unpacked(in[0], 1), unpacked(in[0], 2)};
  if (in[0].rank() != 5)
    parts = in[1].rank() == 5 ? Tensors{in[0], unpacked(in[1], 0), unpacked(in[1], 1)}
                              : Tensors{in[0], in[1], in[2]};
  int64_t start = 0;
  for (Tensor& part : parts) {
    if (part.rank() == 4) continue;
    if (in.has(3)) part = part + narrow(in[3], 0, start, part.size(-1));
    start += part.size(-1);
    part = split_heads(part, heads);
  }
  return {parts[0], parts[1], parts[2]};
}

Lowering bind_multi_head(Binding& node) {
  refuse_inputs(node, {8, 9}, "a shared buffer for the cache");
  if (node.wants_output(3)) throw UnsupportedError("the scores as an output");
  return [masking = Masking(node)](const Operands& in) {
    Heads x = heads_of_operands(in, masking.heads);
    if (in.has(6))
      x = {x.queries, concat(Tensors{in[6], x.keys}, 2), concat(Tensors{in[7], x.values}, 2)};
    return Tensors{masking.apply(x, in.has(6) ? in[6].size(2) : 0, in.optional(4), in.optional(5)),
                   x.keys, x.values};
  };
}

Lowering bind_projecting_attention(Binding& node) {
  refuse_inputs(node, {6}, "a shared buffer for the cache");
  return bind_attention_with_weights(node);
}

struct GroupQuery {
  int64_t heads;
  int64_t shared;
  Scoring scoring;
  Reach reach;
  bool sees_nothing;
  bool rotates;
  bool interleaved;
  bool smooth;
  double query_epsilon;
  double key_epsilon;
};

// A layer that shares another's cache has no keys and values of its own.
bool shares_cache(const Operands& in) { return in.has(1) && in[1].size(1) == 0; }

// Of a first prompt's position_ids, only the first counts.
Tensor positions_of(const Operands& in, const Tensor& starts, bool is_prompt) {
  const int64_t count = in[0].size(1);
  if (!in.has(9)) return counting_from(starts, count);
  if (!is_prompt) return in[9];
  return counting_from(narrow(reshape(in[9], {in[9].size()}), 0, 0, 1), count);
}

Heads grouped_heads(const GroupQuery& spec, const Operands& in, const Tensor& positions) {
  Tensors parts;
  if (in.has(1))
    parts = {split_heads(in[0], spec.heads), split_heads(in[1], spec.shared),
             split_heads(in[2], spec.shared)};
  if (!in.has(1))
    parts = split(split_heads(in[0], spec.heads + 2 * spec.shared), 1,
                  Ints{spec.heads, spec.shared, spec.shared});
  for (const size_t at : {0, 1}) {
    Tensor& x = parts[at];
    if (x.size(2) == 0) continue;
    if (in.has(14 + at))
      x = rms_norm(x, Ints{3}, at == 0 ? spec.query_epsilon : spec.key_epsilon) * in[14 + at];
    if (spec.rotates) x = rotated_at(x, positions, in[7], in[8], spec.interleaved);
  }
  return {parts[0], parts[1], parts[2]};
}

// Each sample's own past, then the new entries, then zeros.
Tensor updated_cache(const Tensor& past, const Tensor& x, const Tensor& starts, int64_t total) {
  const Tensor nothing = scalar_like(x, 0);
  Tensor cache = broadcast_to(nothing, {x.size(0), x.size(1), total, x.size(3)});
  if (past && past.size() > 0) {
    const Tensor kept = select(transposed(keys_within(starts, past.size(2))), past, nothing);
    cache = pad(kept, Ints(4, 0), Ints{0, 0, std::max<int64_t>(total - past.size(2), 0), 0},
                PadMode::constant, nothing);
  }
  return x.size(2) == 0 ? cache : write_at(cache, x, starts, 2, false);
}

Tensors attend_in_groups(const GroupQuery& spec, const Operands& in) {
  const int64_t count = in[0].size(1);
  const auto total = in.scalar<int64_t>(6);
  const Tensor lengths = reshape(in[5], {in[5].size()}) + 1;
  // A first prompt has no past, and is padded on the right.
  const Tensor starts = count == total ? lengths * 0 : lengths + static_cast<double>(-count);
  const Heads x = grouped_heads(spec, in, positions_of(in, starts, count == total));
  const Tensor& known = shares_cache(in) ? lengths : starts;
  const Tensor keys = updated_cache(in.optional(3), x.keys, known, total);
  const Tensor values = updated_cache(in.optional(4), x.values, known, total);
  Scoring scoring = spec.scoring;
  if (in.has(10)) scoring.add(narrow(in[10], -1, 0, total));
  scoring.allow_only(keys_within(spec.sees_nothing ? lengths * 0 : lengths, total));
  scoring.allowed_rows = keys_in_reach(starts, total, spec.reach);
  if (spec.smooth) scoring.sinks = scalar_like(keys, 0);
  if (in.has(11)) scoring.sinks = reshape(in[11], {spec.heads, 1, 1});
  return {merge_heads(attended_values(x.queries, narrow(keys, 2, 0, total),
                                      narrow(values, 2, 0, total), scoring)),
          keys, values};
}

Lowering bind_group_query(Binding& node) {
  refuse_inputs(node, {12, 13}, "a quantised cache");
  refuse_inputs(node, {16}, "padded chunks of queries");
  if (node.flag("sliding_window_cache")) throw UnsupportedError("sliding_window_cache=1");
  if (node.wants_output(3)) throw UnsupportedError("the scores as an output");
  for (const char* name : {"qk_output", "k_quant_type", "v_quant_type", "kv_cache_bit_width"})
    node.ignore(name);
  const auto epsilon = static_cast<float>(node.real("qk_norm_epsilon", 1e-6F));
  const int64_t window = node.integer("local_window_size", -1);
  const GroupQuery spec{node.integer("num_heads"),
                        node.integer("kv_num_heads"),
                        {node.real("scale", 0), node.real("softcap", 0)},
                        {window > 0 ? window - 1 : -1, node.flag("causal", true) ? 0 : -1},
                        window == 0,
                        node.flag("do_rotary"),
                        node.flag("rotary_interleaved"),
                        node.integer("smooth_softmax", -1) == 1,
                        node.real("q_norm_epsilon", epsilon),
                        node.real("k_norm_epsilon", epsilon)};
  return [spec](const Operands& in) { return attend_in_groups(spec, in); };
}

}  // namespace

Lowering bind_attention_with_weights(Binding& node) {
  if (node.flag("do_rotary") || node.flag("past_present_share_buffer"))
    throw UnsupportedError("rotation or a shared buffer");
  return [masking = Masking(node), given = node.integers("qkv_hidden_sizes")](const Operands& in) {
    const Tensor projected = affine(matrix_product(in[0], in[1]), {}, in.optional(2));
    Tensors parts =
        split(projected, -1, given.size() == 3 ? given : Ints(3, projected.size(-1) / 3));
    for (Tensor& part : parts) part = split_heads(part, masking.heads);
    for (int64_t at = 0; in.has(4) && at < 2; ++at)
      parts[1 + at] = concat(Tensors{entry(in[4], 0, at), parts[1 + at]}, 2);
    const Tensor output =
        masking.apply({parts[0], parts[1], parts[2]}, in.has(4) ? in[4].size(3) : 0, in.optional(3),
                      in.optional(5));
    return Tensors{output, parts[1].shape() == parts[2].shape()
                               ? stack(std::span(parts).subspan(1), 0)
                               : Tensor()};
  };
}

OpRows runtime_attention_ops() {
  return {
      {"RotaryEmbedding", Role::general, bind_runtime_rotary, runtime_domain},
      {"Attention", Role::product, bind_projecting_attention, runtime_domain},
      {"MultiHeadAttention", Role::product, bind_multi_head, runtime_domain},
      {"GroupQueryAttention", Role::product, bind_group_query, runtime_domain},
  };
}

}  // namespace opdiff::onnx
