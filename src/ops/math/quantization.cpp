#include "ops/math/quantization.h"

#include "core/error.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"
#include "ops/movement/indexing.h"

namespace opdiff::ops {
namespace {

// The greatest power of two that is not above `size`, from `least` to `least` x 2^(2 x reach - 1).
// Comparisons find it, since no logarithm is exact on every backend.
Tensor binade_of(const Tensor& size, double least, int reach) {
  Tensor power = scalar_like(size, least);
  for (int step = reach; step > 0; step /= 2) {
    const Tensor higher = power * std::ldexp(1, step);
    power = select(size < higher, power, higher);
  }
  return power;
}

// The specification divides in FP32 at best, and a tie there is one on the reference too.
Tensor in_single(const Tensor& x) { return round_to({Format::fp32, false, false}, x).tensor; }

Tensor as_real(const Tensor& x) { return is_float(x.dtype()) ? x : cast(x, x.backend().real()); }

std::pair<double, double> range_of(const Levels& levels) {
  if (levels.encoding) return {traits(*levels.encoding).lowest, traits(*levels.encoding).largest};
  return visit(levels.dtype, []<class T>(T) {
    return std::pair(convert<double>(std::numeric_limits<T>::lowest()),
                     convert<double>(std::numeric_limits<T>::max()));
  });
}

}  // namespace

Tensor to_small_float(const Tensor& x, Format format, bool saturates) {
  const FormatTraits& type = traits(format);
  const Tensor real = as_real(x);
  const Tensor step =
      binade_of(abs(real), type.smallest_normal(), 16) * std::ldexp(1, -type.fraction_bits);
  const Tensor rounded = unary(Unary::round_even, real / step) * step;
  Tensor held = clamp(rounded, type.lowest, type.largest);
  if (!type.has_nan()) return select(equal(real, real), held, scalar_like(real, 0));
  if (saturates) return held;
  return select(abs(rounded) > type.largest, rounded * type.overflowed(), rounded);
}

Tensor to_power_of_two(const Tensor& x, Toward toward, bool saturates) {
  const FormatTraits& type = traits(Format::e8m0);
  const Tensor size = abs(cast(x, DType::f64));
  Tensor power = binade_of(size, type.lowest, 128);
  if (toward == Toward::up) power = select(power < size, power * 2, power);
  if (toward == Toward::nearest) power = select(size < power * 1.5, power, power * 2);
  const Tensor outside = maximum(size<type.lowest, power> type.largest);
  const Tensor beyond =
      saturates ? clamp(power, type.lowest, type.largest) : scalar_like(size, NAN);
  return select(equal(size, size), select(outside, beyond, power), size);
}

Tensor scales_of_bytes(const Tensor& bytes) {
  const auto value = [](int64_t code) {
    const auto byte = static_cast<std::byte>(code);
    return packed_value(Format::e8m0, &byte, 0);
  };
  Backend& backend = bytes.backend();
  return gather({backend, generate_array(backend.real(), {256}, value)}, cast(bytes, DType::i64),
                0);
}

Tensor to_four_bits(const Tensor& x, Format format) {
  const double lowest = traits(format).lowest;
  const Tensor whole = cast(x, DType::i64);
  const Tensor wrapped = floored_remainder(whole + -lowest, scalar_like(whole, 16)) + lowest;
  return is_float(x.dtype()) ? select(equal(wrapped, whole), whole, scalar_like(whole, 0))
                             : wrapped;
}

Tensor per_block(const Tensor& parameter, const Tensor& x, int64_t axis, int64_t block) {
  if (!parameter || parameter.size() == 1) return parameter ? reshape(parameter, {}) : parameter;
  const int64_t length = x.size(axis);
  Shape shape = block > 0 ? x.shape() : Shape(x.rank(), 1);
  shape[resolve_axis(axis, x.rank())] =
      block > 0 ? ceil_div(length, std::min(block, length + 1)) : length;
  if (parameter.shape() != (block > 0 ? shape : Shape{length})) {
    throw OpError("a scale or zero point of {} does not fit axis {} of {}",
                  to_string(parameter.shape()), axis, to_string(x.shape()));
  }
  if (block <= 0) return reshape(parameter, shape);
  Ints blocks = iota(0, length);
  for (int64_t& index : blocks) index /= block;
  return take(parameter, axis, std::move(blocks));
}

Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero, const Levels& levels) {
  const Tensor real = as_real(x);
  const auto [lowest, largest] = range_of(levels);
  Tensor quotient = in_single(real / in_single(cast(scale, real.dtype())));
  if (const double shift = x.backend().arithmetic().tie_shift; shift != 0)
    quotient = quotient + shift * std::min(largest - lowest, 1024.0);
  const auto shifted = [&](const Tensor& y) { return zero ? y + cast(zero, y.dtype()) : y; };
  if (levels.encoding && is_small_float(levels.encoding))
    return to_small_float(shifted(quotient), *levels.encoding, levels.saturates);
  // The last rounding changes nothing, but tells the bound that sums of whole numbers are exact.
  return unary(Unary::round_even,
               clamp(shifted(unary(Unary::round_even, quotient)), lowest, largest));
}

Tensor dequantize(const Tensor& x, const Tensor& scale, const Tensor& zero) {
  return cast(zero ? x - zero : x, scale.dtype()) * scale;
}

Tensor centred_exactly(const Tensor& x, const Tensor& zero) {
  return cast(zero ? x - zero : x, DType::f64);
}

Tensors quantize_dynamically(const Tensor& x) {
  const Tensor flat = reshape(x, {x.size()});
  const Tensor nothing = scalar_like(x, 0);
  const Tensor low = minimum(reshape(reduce_axis(Reduce::minimum, flat, 0), {}), nothing);
  const Tensor high = maximum(reshape(reduce_axis(Reduce::maximum, flat, 0), {}), nothing);
  const Tensor scale =
      select(equal(low, high), scalar_like(x, 1), in_single(in_single(high - low) / 255));
  const Tensor zero = quantize(-low, scale, {}, {DType::u8});
  return {quantize(x, scale, zero, {DType::u8}), scale, zero};
}

Tensor unpack_bytes(const Tensor& bytes, int64_t bits, DType type) {
  const int64_t each = 8 / bits;
  const Tensor table(bytes.backend(), generate_array(type, {256, each}, [&](int64_t at) {
                       return (at / each >> (at % each * bits)) % (1 << bits);
                     }));
  Shape shape = bytes.shape();
  shape[resolve_axis(-1, bytes.rank())] *= each;
  return reshape(gather(table, bytes, 0), shape);
}

}  // namespace opdiff::ops
