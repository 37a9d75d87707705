#include "ops/layers/attention.h"

#include "core/error.h"
#include "ops/layers/linear.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/indexing.h"
#include "tensor/inner_values.h"

namespace opdiff::ops {
namespace {

void require_heads(const Tensor& x) {
  if (x.rank() != 4)
    throw OpError("it takes [batch,heads,positions,width], but got {}", to_string(x.shape()));
}

int64_t group_size(int64_t heads, int64_t shared) {
  if (shared < 1 || heads % shared != 0) throw OpError("{} heads cannot share {}", heads, shared);
  return heads / shared;
}

// The rows of all heads that share a matrix go through one product.
Tensor times_shared(const Tensor& x, const Tensor& shared) {
  const int64_t rows = group_size(x.size(1), shared.size(1)) * x.size(2);
  const Tensor product = matmul(reshape(x, {x.size(0), shared.size(1), rows, x.size(3)}), shared);
  return reshape(product, {product.size(0), x.size(1), x.size(2), shared.size(3)});
}

Tensor scaled_scores(const Tensor& products, double scale, const Scoring& scoring) {
  return scoring.scales_late ? kernel_value(InnerValues::scores, products) * scale
                             : kernel_value(InnerValues::scores, products * scale);
}

Tensor weights_of(const Tensor& scores, const Scoring& scoring) {
  const Tensor& sinks = scoring.sinks;
  Tensor top = reduce_axis(Reduce::maximum, scores, -1);
  if (sinks) top = maximum(top, sinks);
  const Tensor is_blind = is_infinite(top, scoring.guards, false);
  top = select(is_blind, scalar_like(top, 0), top);
  const Tensor terms = exp(scores - top);
  Tensor total = reduce_axis(Reduce::sum, terms, -1);
  if (sinks) total = total + exp(sinks - top);
  return terms / select(is_blind, scalar_like(total, 1), total);
}

}  // namespace

Tensor split_heads(const Tensor& x, int64_t heads) {
  if (x.rank() != 3 || heads < 1 || x.size(2) % heads != 0)
    throw OpError("cannot split {} into {} heads", to_string(x.shape()), heads);
  return move_axis(reshape(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), 2, 1);
}

Tensor merge_heads(const Tensor& x) {
  return reshape(move_axis(x, 1, 2), {x.size(0), x.size(2), x.size(1) * x.size(3)});
}

Tensor repeat_heads(const Tensor& x, int64_t heads) {
  const Shape grouped{x.size(0), x.size(1), group_size(heads, x.size(1)), x.size(2), x.size(3)};
  return reshape(broadcast_to(insert_axis(x, 2), grouped),
                 {x.size(0), heads, x.size(2), x.size(3)});
}

void Scoring::add(const Tensor& more) {
  if (more) bias = bias ? bias + more : more;
}

void Scoring::allow_only(const Tensor& these) {
  if (these) allowed = allowed ? minimum(allowed, these) : these;
}

Attended attend(const Tensor& queries, const Tensor& keys, const Tensor& values,
                const Scoring& scoring) {
  for (const Tensor& x : {queries, keys, values}) require_heads(x);
  const double scale =
      scoring.scale != 0 ? scoring.scale : 1 / std::sqrt(static_cast<double>(queries.size(3)));
  Attended result{.scaled = scaled_scores(times_shared(queries, transposed(keys)), scale, scoring)};
  result.capped =
      scoring.softcap > 0 ? tanh(result.scaled / scoring.softcap) * scoring.softcap : result.scaled;
  const Shape& shape = result.scaled.shape();
  result.biased = scoring.bias ? result.capped + broadcast_to(scoring.bias, shape) : result.capped;
  Scoring masks = scoring;
  if (scoring.allowed_rows) masks.allow_only(scoring.allowed_rows(0, queries.size(2)));
  if (masks.allowed) {
    result.biased =
        select(broadcast_to(masks.allowed, shape), result.biased, scalar_like(queries, -HUGE_VAL));
  }
  result.weights =
      stashed(weights_of(stashed(result.biased, scoring.stash), scoring), scoring.stash);
  result.values = times_shared(result.weights, values);
  return result;
}

Tensor attended_values(const Tensor& queries, const Tensor& keys, const Tensor& values,
                       const Scoring& scoring) {
  // Few enough scores for the last-level cache, and enough rows for an efficient product.
  constexpr int64_t tile_scores = int64_t{1} << 18;
  constexpr int64_t least_rows = 64;
  for (const Tensor& x : {queries, keys, values}) require_heads(x);
  const int64_t total = queries.size(2);
  const int64_t row = element_count(Ints{queries.size(0), queries.size(1), keys.size(2)});
  const int64_t step = std::max(tile_scores / std::max<int64_t>(row, 1), least_rows);
  if (step >= total) return attend(queries, keys, values, scoring).values;
  Tensors parts;
  for (int64_t first = 0; first < total; first += step) {
    const int64_t count = std::min(step, total - first);
    const auto rows_of = [&](const Tensor& x) {
      if (!x || x.rank() < 2 || x.size(-2) == 1) return x;
      if (x.size(-2) != total)
        throw OpError("a mask of {} does not fit {} queries", to_string(x.shape()), total);
      return narrow(x, -2, first, count);
    };
    Scoring tile = scoring;
    tile.bias = rows_of(scoring.bias);
    tile.allowed = rows_of(scoring.allowed);
    if (scoring.allowed_rows) tile.allow_only(scoring.allowed_rows(first, count));
    tile.allowed_rows = nullptr;
    parts.push_back(attend(rows_of(queries), keys, values, tile).values);
  }
  return concat(parts, 2);
}

std::function<Tensor(int64_t, int64_t)> keys_in_reach(const Tensor& starts, int64_t keys,
                                                      Reach reach) {
  if (reach.before < 0 && reach.after < 0) return nullptr;
  return [=](int64_t first, int64_t count) {
    const Shape shape{1, 1, count, keys};
    const Tensor ahead = coordinates(starts.backend(), shape, 3) -
                         coordinates(starts.backend(), shape, 2) -
                         (reshape(starts, {starts.size(), 1, 1, 1}) + static_cast<double>(first));
    const auto limit = [](int64_t most) { return most < 0 ? HUGE_VAL : static_cast<double>(most); };
    return logical_not(maximum(ahead > limit(reach.after), -ahead > limit(reach.before)));
  };
}

Tensor keys_within(const Tensor& lengths, int64_t keys) {
  return coordinates(lengths.backend(), {keys}, 0) < reshape(lengths, {lengths.size(), 1, 1, 1});
}

Tensor rotate(const Tensor& x, const Tensor& cosines, const Tensor& sines, bool interleaved) {
  require_heads(x);
  const int64_t pairs = cosines.size(-1);
  const auto half = [&](const Tensor& whole, int64_t which) {
    return narrow(whole, 3, interleaved ? which : which * pairs, pairs, interleaved ? 2 : 1);
  };
  const Tensor cos = insert_axis(cosines, -3);
  const Tensor sin = insert_axis(sines, -3);
  Tensor result = clone(x);
  copy_into(half(result, 0), half(x, 0) * cos - half(x, 1) * sin);
  copy_into(half(result, 1), half(x, 0) * sin + half(x, 1) * cos);
  return result;
}

Tensors attend_linearly(const Tensor& queries, const Tensor& keys, const Tensor& values,
                        const LinearAttention& how) {
  Backend& backend = queries.backend();
  const int64_t steps = queries.size(2);
  Tensor state = how.state;
  const Tensor output(backend, queries.dtype(),
                      {queries.size(0), queries.size(1), steps, values.size(3)});
  const Tensor states(backend, queries.dtype(),
                      join(Ints{how.keeps_states ? steps : 0}, state.shape()));
  for (int64_t step = 0; step < steps; ++step) {
    const auto row = [&](const Tensor& x) { return narrow(x, 2, step, 1); };
    if (how.decay) state = state * exp(transposed(row(how.decay)));
    const Tensor update =
        how.rates ? row(how.rates) * (row(values) - matmul(row(keys), state)) : row(values);
    state = state + transposed(row(keys)) * update;
    copy_into(row(output), times_shared(row(queries), state));
    if (how.keeps_states) copy_into(entry(states, 0, step), state);
  }
  return {output, state, move_axis(states, 0, 1)};
}

}  // namespace opdiff::ops
