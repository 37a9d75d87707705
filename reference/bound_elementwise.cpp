#include <algorithm>

#include "core/vectorised.h"
#include "number/convert.h"
#include "reference/bound_backend.h"
#include "reference/host/blocks.h"
#include "tensor/primitives.h"

namespace opdiff {
namespace {

using host::Block;
using radius::Ball;
using radius::Grid;

// Operands come in pairs: the values, then their radii.
Ball ball(const Block& block, size_t operand, int64_t at) {
  return {block.in<double>(2 * operand)[at], block.in<double>(2 * operand + 1)[at]};
}

template <class Out, class Rule>
void apply_rule(ThreadPool& threads, std::initializer_list<View> inputs, View out, Rule rule) {
  host::for_each_block(threads, inputs, out, [&](const Block& block) {
    Out* radii = block.out<Out>();
    for (int64_t at = 0; at < block.size; ++at) radii[at] = rule(block, at);
  });
}

// Its arguments are copies, so the compiler knows that no store changes them.
template <class Rule>
OPDIFF_VECTORISED void quick_rule_kernel(
    const Block block, const Rule rule) {  // NOLINT(performance-unnecessary-value-param)
  auto* radii = block.out<double>();
#pragma omp simd
  for (int64_t at = 0; at < block.size; ++at) radii[at] = rule(block, at);
}

// For a rule that calls nothing, and captures by value.
template <class Rule>
void apply_quick_rule(ThreadPool& threads, std::initializer_list<View> inputs, View out,
                      Rule rule) {
  host::for_each_block(threads, inputs, out,
                       [&](const Block& block) { quick_rule_kernel(block, rule); });
}

// A radius must not wrap as its value does, and the largest of a type still allows anything.
void cast_integer_radii(ThreadPool& threads, View radii, View out) {
  const auto largest_of = [](DType type) {
    return visit(type, []<class T>(T) { return convert<double>(std::numeric_limits<T>::max()); });
  };
  const double limit = std::min(largest_of(radii.dtype), largest_of(out.dtype));
  visit(out.dtype, [&]<class To>(To) {
    if constexpr (std::is_integral_v<To>) {
      apply_rule<To>(threads, {radii}, out, [&](const Block& block, int64_t at) {
        const double reach = visit(
            radii.dtype, [&]<class From>(From) { return convert<double>(block.in<From>(0)[at]); });
        return reach >= limit ? std::numeric_limits<To>::max() : static_cast<To>(reach);
      });
    }
  });
}

}  // namespace

void BoundBackend::unary(Unary op, View x, View out) {
  values_.unary(op, x, out);
  if (is_exact(x) && op <= Unary::round_even) return;
  if (!is_float(x.dtype)) return allow_anything(out);
  const Grid grid = step_grid();
  apply_rule<double>(
      *threads_, {x, radius(x), out}, new_radius(out), [&](const Block& block, int64_t at) {
        return radius::of_unary(grid, op, ball(block, 0, at), block.in<double>(2)[at]);
      });
}

void BoundBackend::binary(Binary op, View a, View b, View out) {
  values_.binary(op, a, b, out);
  if (is_exact(a) && is_exact(b) && (!is_float(a.dtype) || op >= Binary::minimum)) return;
  if (a.dtype == DType::boolean)
    return values_.binary(Binary::maximum, radius(a), radius(b), new_radius(out));
  if (!is_float(a.dtype)) return allow_anything(out);
  const Grid grid = step_grid();
  if (is_comparison(op)) {
    return apply_rule<bool>(*threads_, {a, radius(a), b, radius(b)}, new_radius(out),
                            [](const Block& block, int64_t at) {
                              return radius::overlap(ball(block, 0, at), ball(block, 1, at));
                            });
  }
  const auto quickly = [&](auto rule) {
    apply_quick_rule(*threads_, {a, radius(a), b, radius(b), out}, new_radius(out),
                     [=](const Block& block, int64_t at) {
                       return rule(grid, ball(block, 0, at), ball(block, 1, at),
                                   block.in<double>(4)[at]);
                     });
  };
  if (op == Binary::add || op == Binary::subtract)
    return quickly([](const auto&... operands) { return radius::of_sum(operands...); });
  if (op == Binary::multiply)
    return quickly([](const auto&... operands) { return radius::of_product(operands...); });
  apply_rule<double>(*threads_, {a, radius(a), b, radius(b), out}, new_radius(out),
                     [&](const Block& block, int64_t at) {
                       return radius::of_binary(grid, op, ball(block, 0, at), ball(block, 1, at),
                                                block.in<double>(4)[at]);
                     });
}

void BoundBackend::select(View condition, View a, View b, View out) {
  values_.select(condition, a, b, out);
  if (is_exact(condition)) {
    if (!is_exact(a) || !is_exact(b))
      values_.select(condition, radius(a), radius(b), new_radius(out));
    return;
  }
  if (!is_float(a.dtype)) return allow_anything(out);
  apply_rule<double>(*threads_, {a, radius(a), b, radius(b), condition, radius(condition)},
                     new_radius(out), [](const Block& block, int64_t at) {
                       const Ball first = ball(block, 0, at);
                       const Ball second = ball(block, 1, at);
                       if (!block.in<bool>(5)[at])
                         return block.in<bool>(4)[at] ? first.radius : second.radius;
                       const double apart = std::abs(first.value - second.value);
                       return std::isnan(apart) ? radius::unbounded
                                                : apart + std::max(first.radius, second.radius);
                     });
}

void BoundBackend::cast(View x, View out) {
  values_.cast(x, out);
  if (!is_float(x.dtype) && out.dtype == DType::f64 && is_exact(x)) {
    // The kernel's floats may have fewer digits than the integer.
    const Grid grid = step_grid();
    return apply_rule<double>(
        *threads_, {out}, new_radius(out), [&](const Block& block, int64_t at) {
          const double y = block.in<double>(0)[at];
          return std::abs(y) * grid.unit_roundoff() <= 1 ? 0 : grid.rounded({y, 0});
        });
  }
  if (is_exact(x)) return;
  if (!is_float(x.dtype) && x.dtype != DType::boolean && !is_float(out.dtype))
    return cast_integer_radii(*threads_, radius(x), new_radius(out));
  if (x.dtype != DType::f64 || is_float(out.dtype)) return values_.cast(radius(x), new_radius(out));
  visit(out.dtype, [&]<class To>(To) {
    apply_rule<To>(*threads_, {x, radius(x)}, new_radius(out), [](const Block& block, int64_t at) {
      const auto [value, reach] = ball(block, 0, at);
      if constexpr (std::is_same_v<To, bool>) return radius::overlap({value, reach}, {0, 0});
      return convert<To>(reach == radius::unbounded
                             ? reach
                             : std::trunc(value + reach) - std::trunc(value - reach));
    });
  });
}

Tensor BoundBackend::dumped(const Array& array, Format format) {
  const Tensor given(*this, array);
  Tensor x = widened(*this, given);
  const std::span values(x.view().as<double>(), x.size());
  const bool rounded = format < Format::tf32;
  if (x.size() == 0 || (!rounded && std::ranges::none_of(values, scalar::is_nan<double>))) return x;
  const Tensor own = array.dtype == DType::f64 ? clone(x) : x;
  const double unit = rounded ? traits(format).unit_roundoff() : 0;
  const double normal = traits(format).smallest_normal();
  // In FP16, +inf may have been any value beyond the range. -inf is a mask, and stays exact.
  const double of_infinity = format == Format::fp16 ? radius::unbounded : 0;
  apply_rule<double>(*threads_, {own.view()}, new_radius(own.view()),
                     [&](const Block& block, int64_t at) {
                       const double size = std::abs(block.in<double>(0)[at]);
                       if (std::isnan(size)) return radius::unbounded;
                       if (std::isinf(size)) return block.in<double>(0)[at] > 0 ? of_infinity : 0;
                       return unit * std::max(size, normal);
                     });
  return own.known_to_fit(std::min(format, x.format()));
}

// An exact value has one right rounding, unless that is optional. Any other keeps its value, and
// its radius grows.
RangeLoss BoundBackend::round(Rounding rounding, View x, View out) {
  if (is_exact(x) && !rounding_is_optional()) return values_.round(rounding, x, out);
  const Rounder<double> round(rounding);
  const Grid grid(rounding.format);
  // A number, because a loop that tests a bool among doubles does not vectorise.
  const double required = rounding_is_optional() ? 0 : 1;
  const auto is_settled = [=](Ball y) {
    return y.radius == 0 && (required > 0 || round(y.value) == y.value);
  };
  apply_quick_rule(*threads_, {x, radius(x)}, out, [=](const Block& block, int64_t at) {
    const Ball y = ball(block, 0, at);
    return is_settled(y) ? round(y.value) : y.value;
  });
  apply_quick_rule(*threads_, {x, radius(x)}, new_radius(out), [=](const Block& block, int64_t at) {
    const Ball y = ball(block, 0, at);
    return is_settled(y) ? 0 : grid.rounded({y.value, y.radius * (1 + 2 * grid.unit_roundoff())});
  });
  return {};
}

}  // namespace opdiff
