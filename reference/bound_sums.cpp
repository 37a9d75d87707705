#include <algorithm>

#include "core/vectorised.h"
#include "reference/bound_backend.h"
#include "reference/host/blocks.h"
#include "tensor/primitives.h"

namespace opdiff {
namespace {

using host::Block;

Tensor like(Backend& backend, View x) {
  return {backend, x.dtype, {x.shape.begin(), x.shape.end()}};
}

OPDIFF_VECTORISED void single_sizes_kernel(const double* x, float least, float* out,
                                           int64_t count) {
#pragma omp simd
  for (int64_t at = 0; at < count; ++at) {
    const auto size = static_cast<float>(std::abs(x[at]));
    out[at] = size > 0 && size < least ? least : size;
  }
}

// A broadcast weight is not spelled out for every batch.
Shape without_repeats(View x) {
  Shape shape(x.shape.begin(), x.shape.end());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (x.strides[axis] == 0) shape[axis] = 1;
  }
  return shape;
}

}  // namespace

Tensor BoundBackend::single_sizes(View x, double least) {
  const bool by_columns = x.strides.back() != 1;
  const auto turned = [&](const Tensor& y) { return by_columns ? move_axis(y, -1, -2) : y; };
  const Shape shape = without_repeats(x);
  const Tensor values = turned(borrowed({x.data, x.dtype, shape, x.strides}));
  const Tensor result(values_, DType::f32, values.shape());
  host::for_each_block(*threads_, {values.view()}, result.view(), [&](const Block& block) {
    single_sizes_kernel(block.in<double>(0), static_cast<float>(least), block.out<float>(),
                        block.size);
  });
  return broadcast_to(turned(result), {x.shape.begin(), x.shape.end()});
}

Tensor BoundBackend::sizes(View x, double least) {
  const Shape shape = without_repeats(x);
  const View once{x.data, x.dtype, shape, x.strides};
  const Tensor result = like(values_, once);
  host::for_each_block(*threads_, {once, radius(once)}, result.view(), [&](const Block& block) {
    const auto* value = block.in<double>(0);
    const auto* reach = block.in<double>(1);
    for (int64_t at = 0; at < block.size; ++at) {
      const double size = std::abs(value[at]) + reach[at];
      block.out<double>()[at] = size > 0 && size < least ? least : size;
    }
  });
  return broadcast_to(result, {x.shape.begin(), x.shape.end()});
}

radius::Grid BoundBackend::accumulator() const {
  return radius::Grid(arithmetic().accumulator == Format::fp16 ? Format::fp16 : format_of_sums());
}

void BoundBackend::bound_sums(const Tensor& sizes, const Tensor& inherited, int64_t terms,
                              View out) {
  note_sum(terms);
  const radius::Grid grid = accumulator();
  const Tensor carried = inherited ? inherited : full(values_, DType::f64, sizes.shape(), 0);
  if (format_of_sums() < Format::tf32) {
    return host::for_each_block(
        *threads_, {out, sizes.view(), carried.view()}, new_radius(out), [&](const Block& block) {
          for (int64_t at = 0; at < block.size; ++at) {
            block.out<double>()[at] =
                grid.usually_summed(block.in<double>(0)[at], block.in<double>(1)[at],
                                    block.in<double>(2)[at], static_cast<double>(terms));
          }
        });
  }
  // A kernel may store a finished sum in 16 bits, before its next step.
  const bool stores = arithmetic().inner_format < Format::tf32;
  const radius::Grid stored = step_grid();
  host::for_each_block(*threads_, {sizes.view(), carried.view(), out}, new_radius(out),
                       [&](const Block& block) {
                         auto* radii = block.out<double>();
                         for (int64_t at = 0; at < block.size; ++at) {
                           radii[at] = grid.summed(block.in<double>(0)[at], block.in<double>(1)[at],
                                                   static_cast<double>(terms));
                         }
                         for (int64_t at = 0; stores && at < block.size; ++at)
                           radii[at] = stored.rounded({block.in<double>(2)[at], radii[at]});
                       });
}

// A ceiling is the product of the factors above 1. In some order a partial product reaches it, and
// in another it multiplies what an underflow lost.
void BoundBackend::bound_products(const Tensor& ceilings, int64_t terms, View out) {
  const radius::Grid grid(format_of_sums());
  const auto count = static_cast<double>(terms);
  const double relative = std::expm1(2 * count * grid.unit_roundoff());
  host::for_each_block(*threads_, {ceilings.view(), out}, new_radius(out), [&](const Block& block) {
    for (int64_t at = 0; at < block.size; ++at) {
      const double ceiling = block.in<double>(0)[at];
      const double reach =
          relative * std::abs(block.in<double>(1)[at]) + count * grid.tiny() * ceiling;
      block.out<double>()[at] = grid.within_range(ceiling, reach);
    }
  });
}

void BoundBackend::bound_fold(Folding folding, Reduce op, View x, View out) {
  (values_.*folding)(op, x, out);
  const auto folded = [&](Reduce how, const Tensor& terms) {
    Tensor result = like(values_, out);
    (values_.*folding)(how, dense(terms).view(), result.view());
    return result;
  };
  const bool exact = is_exact(x);
  if (exact && (!is_float(x.dtype) || op >= Reduce::minimum)) return;
  if (op == Reduce::minimum || op == Reduce::maximum) {
    if (!is_float(x.dtype)) return (values_.*folding)(Reduce::maximum, radius(x), new_radius(out));
    // A value that cannot be the extreme, as a mask's constant, lends it none of its radius.
    const Binary outward = op == Reduce::maximum ? Binary::add : Binary::subtract;
    const Tensor furthest = folded(op, opdiff::binary(outward, borrowed(x), borrowed(radius(x))));
    return host::for_each_block(
        *threads_, {furthest.view(), out}, new_radius(out), [](const Block& block) {
          for (int64_t at = 0; at < block.size; ++at)
            block.out<double>()[at] =
                radius::distance(block.in<double>(0)[at], block.in<double>(1)[at]);
        });
  }
  if (op == Reduce::sum && is_float(x.dtype)) {
    Tensor inherited = exact ? Tensor() : folded(op, borrowed(radius(x)));
    const bool gives_one_total = element_count(out.shape) < element_count(x.shape);
    if (format_of_sums() < Format::tf32 && gives_one_total) {
      // Equal terms in a row all round the same way, by up to a unit of the running sum each.
      const Tensor running = like(values_, x);
      values_.scan(op, x, running.view());
      const Tensor reach = folded(op, opdiff::unary(Unary::abs, running));
      const Tensor bias = opdiff::binary(Binary::multiply, reach,
                                         scalar_like(reach, accumulator().unit_roundoff()));
      inherited = inherited ? opdiff::binary(Binary::add, inherited, bias) : bias;
    }
    return bound_sums(folded(op, sizes(x)), inherited, x.shape[1], out);
  }
  if (!exact) return allow_anything(out);
  const Tensor factors = sizes(x);
  bound_products(folded(op, opdiff::binary(Binary::maximum, factors, scalar_like(factors, 1))),
                 x.shape[1], out);
}

void BoundBackend::reduce(Reduce op, View x, View out) {
  bound_fold(&host::HostBackend::reduce, op, x, out);
}

void BoundBackend::scan(Reduce op, View x, View out) {
  bound_fold(&host::HostBackend::scan, op, x, out);
}

void BoundBackend::scatter(std::optional<Reduce> fold, View updates, View indices, View out) {
  const bool exact = is_exact(updates) && is_exact(out);
  if (!exact && !fold) {
    if (const View before = radius(out); is_exact(out)) values_.copy(before, new_radius(out));
    values_.scatter(fold, updates, indices, out);
    return values_.scatter(fold, clone(borrowed(radius(updates))).view(), indices, new_radius(out));
  }
  if (!exact || !is_float(out.dtype) || fold.value_or(Reduce::minimum) >= Reduce::minimum) {
    values_.scatter(fold, updates, indices, out);
    // No op folds in what it has computed itself.
    if (!exact) allow_anything(out);
    return;
  }
  const auto terms = [&](View x) {
    const Tensor size = sizes(x);
    return fold == Reduce::sum ? clone(size)
                               : opdiff::binary(Binary::maximum, size, scalar_like(size, 1));
  };
  const Tensor totals = terms(out);
  values_.scatter(fold, terms(updates).view(), indices, totals.view());
  values_.scatter(fold, updates, indices, out);
  std::map<int64_t, int64_t> hits;
  int64_t most = 0;
  for (const int64_t row : std::span(indices.as<int64_t>(), indices.shape[0]))
    most = std::max(most, ++hits[row]);
  return fold == Reduce::sum ? bound_sums(totals, {}, most + 1, out)
                             : bound_products(totals, most + 1, out);
}

void BoundBackend::matmul(View a, View b, View out) {
  values_.matmul(a, b, out);
  if (!is_float(out.dtype)) return is_exact(a) && is_exact(b) ? void() : allow_anything(out);
  // A tensor core aligns its terms as if a subnormal operand were normal.
  const double least = traits(arithmetic().operands).smallest_normal();
  if (arithmetic().holds_codes && arithmetic().operands < Format::bf16) {
    // FP8 tensor cores keep 13 bits of each term, until the sum moves on to FP32.
    const int64_t run =
        arithmetic().sums_fast ? a.shape.back() : std::min<int64_t>(a.shape.back(), 128);
    const Tensor total = opdiff::matmul(sizes(a, least), sizes(b, least));
    const Tensor cut = opdiff::binary(Binary::multiply, total,
                                      scalar_like(total, static_cast<double>(run + 8) * 0x1p-13));
    return bound_sums(total, cut, a.shape.back(), out);
  }
  if (is_exact(a) && is_exact(b) && format_of_sums() != Format::fp64) {
    // A bound needs few digits, and this product takes half the time.
    const Tensor product = opdiff::matmul(single_sizes(a, least), single_sizes(b, least));
    return bound_sums(opdiff::cast(product, DType::f64), {}, a.shape.back(), out);
  }
  const Tensor left = sizes(a, least);
  const Tensor right = sizes(b, least);
  Tensor inherited;
  if (!is_exact(a)) inherited = opdiff::matmul(borrowed(radius(a)), right);
  if (!is_exact(b)) {
    const Tensor more = opdiff::matmul(left, borrowed(radius(b)));
    inherited = inherited ? opdiff::binary(Binary::add, inherited, more) : more;
  }
  bound_sums(opdiff::matmul(left, right), inherited, a.shape.back(), out);
}

}  // namespace opdiff
