#pragma once

// A recipe says how both operands of a product are quantised. Each is one row of data.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "number/format.h"

namespace opdiff {

enum class ScaleKind : uint8_t {
  exact,      // the group's range over the element's, in FP32
  floor,      // a power of two, by the rule of OCP's MX formats; it can clip
  up,         // the exact scale, rounded up to a power of two
  ceil,       // as floor, from the group's largest value rounded up to a power of two
  even,       // as floor, from that value rounded to the element's digits
  two_level,  // E4M3, times one FP32 scale for the tensor
};

// An operand is a matrix with one row for each token or output channel, and the summed axis along
// its rows. An unsigned element has a zero point, and its range always holds 0.
struct Scheme {
  static constexpr int64_t all = 0;

  Format element;
  int64_t rows = all;    // that share a scale
  int64_t length = all;  // of a group, along the summed axis
  ScaleKind scale = ScaleKind::exact;
  double least_peak = 1e-12;  // a group whose values are smaller gets the scale of this one
  bool saturates = true;      // or else a float past its range is NaN, or inf if it has that

  bool is_per_tensor() const { return rows == all && length == all; }
  // Whether one of its scales covers the whole tensor, so that calibration can fix it.
  bool has_tensor_scale() const { return is_per_tensor() || scale == ScaleKind::two_level; }
  bool has_zero_point() const { return traits(element).lowest == 0; }
  bool operator==(const Scheme&) const = default;
};

enum class Sums : uint8_t {
  wide,         // FP32 or INT32. A tensor core's FP8 sums move there after every 128 products.
  fast,         // they never leave the tensor core
  int16_pairs,  // x86 without VNNI adds two INT8 products in 16 bits, which saturate
};

struct Recipe {
  std::string_view name;
  std::optional<Scheme> activations;
  std::optional<Scheme> weights;
  Sums sums = Sums::wide;
  bool takes_calibration = true;

  // How far an output may drift.
  double tolerance() const;
  // The weights' element, or else the activations'.
  Format element() const;
  bool can_be_calibrated() const {
    return takes_calibration && activations && activations->has_tensor_scale();
  }
  bool operator==(const Recipe&) const = default;
};

// How far an output may drift where some tensor has this element.
double tolerance_of_element(Format element);
inline bool is_fp8(Format element) {
  return traits(element).bits == 8 && !traits(element).is_integer();
}

std::span<const Recipe> recipes();
// Null if there is none of that name.
const Recipe* find_recipe(std::string_view name);

// Applies a setting such as "group=32" or "weights.element=e5m2". Throws InputError.
void vary(Recipe& recipe, std::string_view setting);
// Throws InputError if its settings do not go together.
void check_recipe(const Recipe& recipe);

}  // namespace opdiff
