#include "ops/math/random.h"

#include <cmath>
#include <numbers>

#include "core/hash.h"
#include "tensor/primitives.h"

namespace opdiff::ops {
namespace {

double unit_from(uint64_t bits) { return static_cast<double>(bits >> 40) * 0x1p-24; }

double draw(Distribution distribution, uint64_t bits) {
  if (distribution == Distribution::uniform) return unit_from(bits);
  // Box and Muller's transform.
  const double normal = std::sqrt(-2 * std::log(1 - unit_from(bits))) *
                        std::cos(2 * std::numbers::pi * unit_from(mix(bits, 1)));
  const bool too_far = distribution == Distribution::truncated_normal && std::abs(normal) >= 2;
  return too_far ? draw(distribution, mix(bits, 2)) : normal;
}

}  // namespace

Tensor random_numbers(Backend& backend, const Shape& shape, Distribution distribution,
                      uint64_t key) {
  // Lets the memory limit refuse an absurd size before the host fills it.
  const Tensor reserved(backend, DType::f32, shape);
  const Array numbers = generate_array(
      DType::f32, shape, [&](int64_t at) { return draw(distribution, mix(key, at)); });
  return cast({backend, numbers}, backend.real());
}

}  // namespace opdiff::ops
