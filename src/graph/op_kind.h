#pragma once

// What an op computes, in words that belong to no file format. Policies and the engine ask for a
// node's kind; its type is only a name for people.

#include <cstdint>
#include <map>
#include <span>
#include <string_view>

namespace opdiff {

enum class OpKind : uint8_t {
  other,  // no rule asks about it

  // Products.
  matmul,
  compound_matmul,
  einsum,
  convolution,
  transposed_convolution,
  recurrent,

  // Arithmetic, element by element.
  add,
  add_many,
  add_bias,
  bias_gradient,
  subtract,
  multiply,
  divide,
  reciprocal,
  power,
  square,
  sqrt,
  rsqrt,
  exp,
  expm1,
  log,
  log1p,
  erf,
  acos,
  asin,
  tan,
  cosh,
  sinh,
  abs,
  negate,
  sign,
  ceil,
  floor,
  round,
  maximum,
  minimum,
  clamp,

  // Tests and choices.
  equal,
  greater,
  greater_or_equal,
  less,
  less_or_equal,
  is_inf,
  is_nan,
  select,
  nonzero,
  arg_max,
  arg_min,
  top_k,

  // Activations.
  relu,
  leaky_relu,
  prelu,
  elu,
  selu,
  sigmoid,
  tanh,
  softplus,
  softsign,
  softmax,
  log_softmax,
  softmax_cross_entropy,
  likelihood_loss,

  // Along axes.
  reduce_sum,
  reduce_mean,
  reduce_product,
  reduce_max,
  reduce_min,
  sum_of_squares,
  vector_norm,
  log_of_sum,
  cumulative_sum,
  cumulative_product,
  average_pool,
  max_pool,

  // Normalisations.
  batch_norm,
  batch_norm_gradient,
  instance_norm,
  group_norm,
  layer_norm,
  rms_norm,
  unit_norm,

  // Types and shapes.
  cast,
  cast_like,
  quantise,
  dequantise,
  shape,
  size,
  rank,

  // Movement.
  identity,
  dropout,
  reshape,
  squeeze,
  unsqueeze,
  transpose,
  broadcast,
  fill,
  one_hot,
  concat,
  stack,
  split,
  slice,
  pad,
  tile,
  gather,
  gather_points,
  reverse_sequence,
  depth_to_space,
  space_to_depth,
  resize,
  resize_nearest,

  // The edges of a loop that is written as a cycle.
  enter_loop,
  next_iteration,
};

struct KindRow {
  OpKind kind;
  std::string_view types;  // one format's names for it, with spaces between them
};

// An importer's way from its own types to kinds.
class KindTable {
 public:
  explicit KindTable(std::span<const KindRow> rows);
  OpKind of(std::string_view type) const;

 private:
  std::map<std::string_view, OpKind> kinds_;
};

}  // namespace opdiff
