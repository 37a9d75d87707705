#pragma once

// Queries, keys and values are [batch, heads, positions, width].

#include "tensor/tensor.h"

namespace opdiff::ops {

// From and to [batch, positions, heads x width].
Tensor split_heads(const Tensor& x, int64_t heads);
Tensor merge_heads(const Tensor& x);

// Each head serves as many neighbours as it takes to make `heads`.
Tensor repeat_heads(const Tensor& x, int64_t heads);

// The tensors may be absent, and else broadcast to the scores.
struct Scoring {
  double scale = 0;  // 0: one over the root of the width
  double softcap = 0;
  Tensor bias;
  Tensor allowed;               // booleans
  Tensor sinks;                 // a further score in each softmax, which has no value
  Format stash = Format::fp32;  // of the softmax's operand and result
  bool guards = true;           // a query that may see no key gives zeros, and not NaN
  bool scales_late = false;     // an unfused kernel stores the scores before it scales them

  // As `allowed`, for so many queries from the first on. It may be null, or give nothing.
  std::function<Tensor(int64_t first, int64_t count)> allowed_rows;

  void add(const Tensor& more);
  void allow_only(const Tensor& these);
};

struct Attended {
  Tensor values;
  // The scores, stage by stage.
  Tensor scaled;
  Tensor capped;
  Tensor biased;
  Tensor weights;
};

Attended attend(const Tensor& queries, const Tensor& keys, const Tensor& values,
                const Scoring& scoring);
// Only the values. It takes a few queries at a time, so its memory is linear in the sequence.
Tensor attended_values(const Tensor& queries, const Tensor& keys, const Tensor& values,
                       const Scoring& scoring);

// How many keys before and after its own position a query sees. A negative reach has no end.
struct Reach {
  int64_t before = -1;
  int64_t after = -1;
};
// For Scoring::allowed_rows. `starts` has the first query's position for each sample, or for all.
std::function<Tensor(int64_t, int64_t)> keys_in_reach(const Tensor& starts, int64_t keys,
                                                      Reach reach);
// Booleans [batch, 1, 1, keys].
Tensor keys_within(const Tensor& lengths, int64_t keys);

// The cosines and sines are [batch, positions, pairs]. What lies beyond those pairs stays.
Tensor rotate(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved);

// Keys, values and state have the same heads. Decay and rates may be absent.
struct LinearAttention {
  Tensor state;  // [batch, heads, key width, value width]
  Tensor decay;  // logarithms, for each head or each element of a key
  Tensor rates;  // of the delta rule
  bool keeps_states = false;
};
// Gives the values, not yet scaled; the last state; and, if asked, [batch, positions, state...].
Tensors attend_linearly(const Tensor& queries, const Tensor& keys, const Tensor& values,
                        const LinearAttention& how);

}  // namespace opdiff::ops
