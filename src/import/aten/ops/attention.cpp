// The fused kernels of scaled_dot_product_attention. Their log-sum-exps are padded and scaled as
// each kernel likes, so the gradients are taken from the queries and keys.

#include "ops/layers/attention.h"

#include "import/aten/op_table.h"
#include "ops/layers/linear.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"

namespace opdiff::aten {
namespace {

using namespace ops;

double scale_of(const Arguments& in) {
  return in.number("scale", 1 / std::sqrt(static_cast<double>(in.raw("query").size(-1))));
}

Scoring scoring_of(const Arguments& in) {
  Scoring scoring{.scale = scale_of(in)};
  if (scoring.scale == 0) throw UnsupportedError("a scale of 0");
  scoring.add(in.optional("attn_mask"));
  scoring.add(in.optional("attn_bias"));
  if (in.flag("is_causal")) {
    scoring.allowed_rows =
        keys_in_reach(index_tensor(in.backend(), {1}, {0}), in.raw("key").size(2), {.after = 0});
  }
  return scoring;
}

Results lower_attention(const Arguments& in) {
  return attended_values(in["query"], in["key"], in["value"], scoring_of(in));
}

// Adds up the heads that share one key and value.
Tensor for_shared_heads(const Tensor& x, int64_t heads) {
  return reduce_axis(Reduce::sum,
                     reshape(x, {x.size(0), heads, x.size(1) / heads, x.size(2), x.size(3)}), 2);
}

Results lower_attention_backward(const Arguments& in) {
  const Tensor incoming = in[in.has("grad_out") ? "grad_out" : "grad_out_"];
  const Tensor weights = attend(in["query"], in["key"], in["value"], scoring_of(in)).weights;
  const int64_t heads = weights.size(1);
  const int64_t shared = in.raw("key").size(1);
  const Tensor of_weights = matmul(incoming, transposed(repeat_heads(in["value"], heads)));
  const Tensor of_scores =
      weights * (of_weights - reduce_axis(Reduce::sum, incoming * in["out"], -1));
  return Tensors{
      matmul(of_scores, repeat_heads(in["key"], heads)) * scale_of(in),
      for_shared_heads(matmul(transposed(of_scores), in["query"]) * scale_of(in), shared),
      for_shared_heads(matmul(transposed(weights), incoming), shared), of_scores};
}

}  // namespace

Rows attention_rows() {
  return {{"_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention "
           "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention",
           "query key value attn_mask attn_bias is_causal scale -dropout_p -compute_log_sumexp "
           "-return_debug_mask",
           lower_attention, InnerRounding::none},
          {"_scaled_dot_product_flash_attention_for_cpu_backward "
           "_scaled_dot_product_flash_attention_backward "
           "_scaled_dot_product_efficient_attention_backward "
           "_scaled_dot_product_cudnn_attention_backward",
           "grad_out grad_out_ query key value out attn_mask attn_bias is_causal scale -dropout_p "
           "-logsumexp "
           "-cum_seq_q -cum_seq_k -max_q -max_k -philox_seed -philox_offset -grad_input_mask",
           lower_attention_backward, InnerRounding::none, 4}};
}

}  // namespace opdiff::aten
