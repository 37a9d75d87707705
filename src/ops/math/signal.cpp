#include "ops/math/signal.h"

#include <numbers>

#include "core/error.h"
#include "ops/layers/linear.h"
#include "ops/math/arithmetic.h"

namespace opdiff::ops {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

template <class Function>
Tensor tabulated(Backend& backend, DType dtype, const Shape& shape, Function element) {
  // Lets the memory limit refuse an absurd size before the host builds the table.
  const Tensor reserved(backend, dtype, shape);
  return {backend, generate_array(dtype, shape, element)};
}

}  // namespace

Tensor fourier(const Tensor& x, const Fourier& how) {
  const int64_t axis = resolve_axis(how.axis, x.rank());
  const int64_t length = how.length;
  if (length < 1 || axis == x.rank() - 1 || x.size(-1) > 2)
    throw OpError("cannot transform axis {} of {} at length {}", axis, to_string(x.shape()),
                  length);
  const bool to_real = how.inverse && how.onesided;
  const int64_t half = length / 2 + 1;
  const int64_t taken = std::min(x.size(axis), to_real ? half : length);
  const int64_t given = how.onesided && !how.inverse ? half : length;
  const auto table = [&](bool sines) {
    return tabulated(x.backend(), x.dtype(), {taken, given}, [&](int64_t at) {
      const int64_t row = at / given;
      const double angle = full_turn * static_cast<double>(row * (at % given) % length) /
                           static_cast<double>(length);
      // Such a frequency stands for its mirror image too.
      const double copies = to_real && row > 0 && 2 * row != length ? 2 : 1;
      if (!how.inverse) return sines ? -std::sin(angle) : std::cos(angle);
      return (sines ? std::sin(angle) : std::cos(angle)) * copies / static_cast<double>(length);
    });
  };
  const Tensor cosines = table(false);
  const Tensor sines = table(true);
  const auto times = [&](int64_t part, const Tensor& matrix) {
    const Tensor lines = move_axis(narrow(entry(x, -1, part), axis, 0, taken), axis, -1);
    return move_axis(matrix_product(lines, matrix), -1, axis);
  };
  const bool is_complex = x.size(-1) == 2;
  Tensors parts{is_complex ? times(0, cosines) - times(1, sines) : times(0, cosines)};
  if (!to_real) parts.push_back(is_complex ? times(0, sines) + times(1, cosines) : times(0, sines));
  return stack(parts, -1);
}

Tensor frames_of(const Tensor& x, int64_t length, int64_t step) {
  if (x.rank() != 3 || length < 1 || step < 1 || length > x.size(1))
    throw OpError("cannot cut {} into frames of {} by steps of {}", to_string(x.shape()), length,
                  step);
  step = std::min(step, x.size(1));
  const Ints& strides = x.strides();
  return x.restrided({x.size(0), (x.size(1) - length) / step + 1, length, x.size(2)},
                     {strides[0], strides[1] * step, strides[1], strides[2]});
}

Tensor cosine_window(Backend& backend, int64_t size, std::span<const double> coefficients,
                     bool periodic) {
  const auto period = static_cast<double>(periodic ? size : size - 1);
  return tabulated(backend, backend.real(), {size}, [&](int64_t at) {
    double value = 0;
    double turns = 0;
    for (const double coefficient : coefficients)
      value += coefficient * std::cos(full_turn * turns++ * static_cast<double>(at) / period);
    return value;
  });
}

Tensor mel_weights(Backend& backend, const MelBands& bands) {
  const auto mel_of = [](double hertz) { return std::log1p(hertz / 700); };
  const double step =
      (mel_of(bands.highest) - mel_of(bands.lowest)) / (static_cast<double>(bands.count) + 2);
  const auto edge = [&](int64_t index) {
    const double hertz = 700 * std::expm1(mel_of(bands.lowest) + static_cast<double>(index) * step);
    return std::floor((static_cast<double>(bands.length) + 1) * hertz / bands.sample_rate);
  };
  return tabulated(backend, backend.real(), {bands.length / 2 + 1, bands.count}, [&](int64_t at) {
    const int64_t band = at % bands.count;
    const int64_t row = at / bands.count;
    const double off = static_cast<double>(row) - edge(band + 1);
    return off == 0
               ? 1
               : std::max(1 - std::abs(off / (edge(off < 0 ? band : band + 2) - edge(band + 1))),
                          0.0);
  });
}

}  // namespace opdiff::ops
