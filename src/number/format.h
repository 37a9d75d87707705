#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#include <cfloat>
#include <optional>
#include "core/portable.h"
#include "number/dtype.h"

namespace opdiff {

// What a format's codes mean where they are no plain numbers.
enum class Specials : uint8_t {
  integer,        // there are none, and the numbers are whole
  none,           // every code is a finite float
  nan,            // the highest code of each sign is NaN, and nothing is infinite
  unsigned_zero,  // the code of -0 is the one NaN, and nothing is infinite
  ieee,           // infinities and NaNs
};

struct FormatTraits {
  std::string_view name;
  int bits;
  int fraction_bits;
  int bias;
  double lowest;
  double largest;
  Specials specials;
  DType holder;  // the type that its values have in memory

  bool is_integer() const { return specials == Specials::integer; }
  bool has_nan() const { return specials >= Specials::nan; }
  // A format of unsigned powers of two has no zero, and no subnormals.
  double smallest_normal() const { return lowest > 0 ? lowest : std::ldexp(1, 1 - bias); }
  double unit_roundoff() const { return std::ldexp(1, -fraction_bits - 1); }
  // What a value past `largest` becomes, unless it is asked to saturate.
  double overflowed() const {
    if (!has_nan()) return largest;
    return specials == Specials::ieee ? HUGE_VAL : NAN;
  }
};

// One row for each Format, in its order.
inline constexpr std::array<FormatTraits, 17> format_table{{
    {"int4", 4, 0, 0, -8, 7, Specials::integer, DType::i8},
    {"uint4", 4, 0, 0, 0, 15, Specials::integer, DType::u8},
    {"int8", 8, 0, 0, -128, 127, Specials::integer, DType::i8},
    {"uint8", 8, 0, 0, 0, 255, Specials::integer, DType::u8},
    {"int16", 16, 0, 0, -32768, 32767, Specials::integer, DType::i16},
    {"uint16", 16, 0, 0, 0, 65535, Specials::integer, DType::u16},
    {"e8m0", 8, 0, 127, 0x1p-127, 0x1p127, Specials::nan, DType::f32},
    {"e2m1", 4, 1, 1, -6, 6, Specials::none, DType::f32},
    {"e5m2", 8, 2, 15, -57344, 57344, Specials::ieee, DType::f32},
    {"e5m2fnuz", 8, 2, 16, -57344, 57344, Specials::unsigned_zero, DType::f32},
    {"e4m3fnuz", 8, 3, 8, -240, 240, Specials::unsigned_zero, DType::f32},
    {"e4m3fn", 8, 3, 7, -448, 448, Specials::nan, DType::f32},
    {"bf16", 16, 7, 127, -0x1.fep127, 0x1.fep127, Specials::ieee, DType::bf16},
    {"fp16", 16, 10, 15, -65504, 65504, Specials::ieee, DType::f16},
    {"tf32", 19, 10, 127, -0x1.ffcp127, 0x1.ffcp127, Specials::ieee, DType::f32},
    {"fp32", 32, 23, 127, -FLT_MAX, FLT_MAX, Specials::ieee, DType::f32},
    {"fp64", 64, 52, 1023, -DBL_MAX, DBL_MAX, Specials::ieee, DType::f64},
}};

inline const FormatTraits& traits(Format format) {
  return format_table.at(static_cast<size_t>(format));
}

Format format_of(DType float_type);
std::optional<Format> format_named(std::string_view name);

// Of two float formats: whether every value of `inner` is a value of `outer`.
bool contains(Format outer, Format inner);

// Either end of the exponent range can be lifted, to learn whether it is the range that hurts.
struct Rounding {
  Format format;
  bool overflows = true;
  bool underflows = true;
};

// Rounds to nearest, ties to even. It has no branches, so that loops over it vectorise.
// The format is a signed float, and coarser than T.
template <class T>
class Rounder {
 public:
  explicit Rounder(Rounding rounding) {
    const FormatTraits& format = traits(rounding.format);
    dropped_ = std::numeric_limits<T>::digits - 1 - format.fraction_bits;
    if (rounding.overflows) largest_ = static_cast<T>(format.largest);
    if (rounding.overflows) overflowed_ = static_cast<T>(format.overflowed());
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
    const T limited = rounded > largest_ ? overflowed_ : rounded;
    return std::isnan(x) ? x : std::copysign(limited, x);
  }

 private:
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

  int dropped_ = 0;
  T largest_ = std::numeric_limits<T>::max();
  T overflowed_ = std::numeric_limits<T>::infinity();
  T smallest_normal_ = 0;
  T subnormal_shift_ = 0;
};

}  // namespace opdiff
