#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#include "core/portable.h"
#include "number/dtype.h"

namespace opdiff {

struct FormatTraits {
  std::string_view name;
  int fraction_bits;
  int max_exponent;

  double largest() const { return std::ldexp(2 - std::ldexp(1, -fraction_bits), max_exponent); }
  double smallest_normal() const { return std::ldexp(1, 1 - max_exponent); }
  double unit_roundoff() const { return std::ldexp(1, -fraction_bits - 1); }
};

inline const FormatTraits& traits(Format format) {
  static constexpr std::array<FormatTraits, 5> table{{
      {"bf16", 7, 127},
      {"fp16", 10, 15},
      {"tf32", 10, 127},
      {"fp32", 23, 127},
      {"fp64", 52, 1023},
  }};
  return table.at(static_cast<size_t>(format));
}

Format format_of(DType float_type);

// Whether every value of `inner` is a value of `outer`.
bool contains(Format outer, Format inner);

// Either end of the exponent range can be lifted, to learn whether it is the range that hurts.
struct Rounding {
  Format format;
  bool overflows = true;
  bool underflows = true;
};

// Rounds to nearest, ties to even. It has no branches, so that loops over it vectorise.
// The format must be coarser than T.
template <class T>
class Rounder {
 public:
  explicit Rounder(Rounding rounding) {
    const FormatTraits& format = traits(rounding.format);
    dropped_ = std::numeric_limits<T>::digits - 1 - format.fraction_bits;
    if (rounding.overflows) largest_ = static_cast<T>(format.largest());
    if (rounding.underflows) smallest_normal_ = static_cast<T>(format.smallest_normal());
    // Adding this leaves exactly the bits that a subnormal of the format has.
    subnormal_shift_ = std::ldexp(smallest_normal_, dropped_);
  }

  OPDIFF_PORTABLE T smallest_normal() const { return smallest_normal_; }

  OPDIFF_PORTABLE T operator()(T x) const {
    const T size = std::abs(x);
    const Bits bits = std::bit_cast<Bits>(size);
    const Bits mask = (Bits{1} << dropped_) - 1;
    const T normal = std::bit_cast<T>((bits + (mask >> 1) + ((bits >> dropped_) & 1)) & ~mask);
    const T subnormal = (size + subnormal_shift_) - subnormal_shift_;
    const T rounded = size < smallest_normal_ ? subnormal : normal;
    const T limited = rounded > largest_ ? std::numeric_limits<T>::infinity() : rounded;
    return std::isnan(x) ? x : std::copysign(limited, x);
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

  int dropped_ = 0;
  T largest_ = std::numeric_limits<T>::max();
  T smallest_normal_ = 0;
  T subnormal_shift_ = 0;
};

}  // namespace opdiff
