#include "gpu/emulated/tensor_core.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "core/vectorised.h"

namespace opdiff {
namespace {

// Doubles hold every product and every cut sum exactly. Columns go through the vector lanes.
constexpr int64_t strip = 64;
constexpr int64_t most_products = 32;
using Row = std::array<double, strip>;

// 2 to the exponent that the hardware sees. A subnormal has its format's least, and a zero none.
double power_of(double x, double smallest_normal) {
  const auto power = std::bit_cast<double>(std::bit_cast<uint64_t>(x) & 0x7ff0'0000'0000'0000);
  return x == 0 ? 0 : std::max(power, smallest_normal);
}

// Drops these bits of the fraction.
double toward_zero_into_fp32(double x, uint64_t dropped) {
  const auto normal = std::bit_cast<double>(std::bit_cast<uint64_t>(x) & ~dropped);
  const double subnormal = std::trunc(x * 0x1p149) * 0x1p-149;
  return std::abs(x) < 0x1p-126 ? subnormal : normal;
}

// The rows of b that one step multiplies, which serve every row of a.
struct Panel {
  int64_t terms;
  std::array<Row, most_products> values;
  std::array<Row, most_products> powers;
};

struct Rules {
  double operand_normal;
  double sum_normal;
  double kept;  // 2^-F
  bool half_sums;
  uint64_t dropped;  // from the fraction of a step's sum, as a double
  bool adds_late;    // c joins the sum after the step
  Rounder<double> to_half{Rounding{Format::fp16}};
};

OPDIFF_VECTORISED void step(const Rules rules, const float* a, int64_t a_stride, const Panel& b,
                            int64_t width, float* c) {
  Row unit;
  Row inverse;
  Row sum;
  Row plain;
  const double early = rules.adds_late ? 0 : 1;
  for (int64_t j = 0; j < width; ++j) unit[j] = early * power_of(c[j], rules.sum_normal);
  for (int64_t i = 0; i < b.terms; ++i) {
    // A product's exponent is the sum of its operands', and is not renormalised.
    const double power = power_of(a[i * a_stride], rules.operand_normal);
    for (int64_t j = 0; j < width; ++j) unit[j] = std::max(unit[j], power * b.powers[i][j]);
  }
  for (int64_t j = 0; j < width; ++j) {
    unit[j] = unit[j] == 0 ? 1 : unit[j] * rules.kept;
    inverse[j] = 1 / unit[j];
    plain[j] = c[j];
    sum[j] = early * std::trunc(plain[j] * inverse[j]);
  }
  for (int64_t i = 0; i < b.terms; ++i) {
    const double factor = a[i * a_stride];
    for (int64_t j = 0; j < width; ++j) {
      const double product = factor * b.values[i][j];
      plain[j] += product;
      sum[j] += std::trunc(product * inverse[j]);
    }
  }
  for (int64_t j = 0; j < width; ++j) {
    const double exact = sum[j] * unit[j];
    const double cut = toward_zero_into_fp32(exact, rules.dropped);
    const double total = rules.adds_late ? cut + c[j] : cut;
    const double rounded = rules.half_sums ? rules.to_half(exact) : total;
    // The measurements cover no inf or NaN, so those follow IEEE 754.
    c[j] = static_cast<float>(std::abs(plain[j]) < 0x1p128 ? rounded : plain[j]);
  }
}

float* element(const host::Matrix& x, int64_t row, int64_t column) {
  return reinterpret_cast<float*>(x.data) + row * x.row_stride + column * x.column_stride;
}

// With FP16 sums, the H100 and the B200 widen FP8 operands and take two FP16 steps: one over every
// other pair of 32 terms, and one over the rest. Only then do they add c.
void multiply_as_halves(const TensorCore& core, const host::Tile& tile) {
  const Rounder<double> to_half({Format::fp16});
  const auto matrix = [](float* data) {
    return host::Matrix{reinterpret_cast<std::byte*>(data), 1, 1};
  };
  for (int64_t at = 0; at < tile.m * tile.n; ++at) {
    float& c = *element(tile.c, at / tile.n, at % tile.n);
    for (int64_t first = 0; first < tile.k; first += most_products) {
      std::array<float, most_products> a{};
      std::array<float, most_products> b{};
      for (int64_t i = 0; i < std::min(most_products, tile.k - first); ++i) {
        const int64_t place = i / 2 % 2 * (most_products / 2) + i / 4 * 2 + i % 2;
        a[place] = *element(tile.a, at / tile.n, first + i);
        b[place] = *element(tile.b, first + i, at % tile.n);
      }
      float sum = 0;
      multiply_on(
          core, {Format::fp16, Format::fp16},
          {DType::f32, 1, 1, most_products, matrix(a.data()), matrix(b.data()), matrix(&sum)},
          host::Into::overwrite);
      c = static_cast<float>(to_half(double{sum} + c));
    }
  }
}

}  // namespace

const TensorCore* find_tensor_core(std::string_view name) {
  const auto* found = std::ranges::find(tensor_cores, name, &TensorCore::name);
  return found == tensor_cores.end() ? nullptr : found;
}

void multiply_on(const TensorCore& core, Arithmetic arithmetic, const host::Tile& tile,
                 host::Into into) {
  const bool is_fp8 = arithmetic.operands < Format::bf16;
  const int64_t products =
      is_fp8 ? core.fp8_products : core.products / (arithmetic.operands == Format::tf32 ? 2 : 1);
  const int fraction_bits = is_fp8 ? core.fp8_fraction_bits : core.fraction_bits;
  const Rules rules{traits(arithmetic.operands).smallest_normal(),
                    traits(arithmetic.accumulator).smallest_normal(),
                    std::ldexp(1, -fraction_bits),
                    arithmetic.accumulator == Format::fp16,
                    (uint64_t{1} << (52 - std::min(fraction_bits, 23))) - 1,
                    is_fp8 && fraction_bits > 23};
  for (int64_t row = 0; into == host::Into::overwrite && row < tile.m; ++row) {
    std::fill_n(element(tile.c, row, 0), tile.n, 0.0F);
  }
  if (rules.half_sums && products == most_products) return multiply_as_halves(core, tile);
  Panel panel;
  for (int64_t column = 0; column < tile.n; column += strip) {
    const int64_t width = std::min(strip, tile.n - column);
    for (int64_t first = 0; first < tile.k; first += products) {
      panel.terms = std::min(products, tile.k - first);
      for (int64_t i = 0; i < panel.terms; ++i) {
        for (int64_t j = 0; j < width; ++j) {
          panel.values[i][j] = *element(tile.b, first + i, column + j);
          panel.powers[i][j] = power_of(panel.values[i][j], rules.operand_normal);
        }
      }
      for (int64_t row = 0; row < tile.m; ++row) {
        step(rules, element(tile.a, row, first), tile.a.column_stride, panel, width,
             element(tile.c, row, column));
      }
    }
  }
}

}  // namespace opdiff
