#pragma once

// One step of a tensor core computes d = c + a1 b1 + ... + aN bN. The products are exact; each term
// is cut to F bits below the largest exponent among them; the sum is exact, and is rounded once.
// The model and its parameters follow Khattak and Mikaitis's measurements.

#include <array>
#include <string_view>

#include "reference/host/matmul.h"

namespace opdiff {

struct TensorCore {
  std::string_view name;
  int products;       // N for 16-bit operands; TF32 takes half as many
  int fraction_bits;  // F
  // For FP8 operands; none if it has no such cores. With F = 13, a step's sum keeps only 13 bits
  // too. With more, the sum so far joins only after the step, and is rounded to nearest.
  int fp8_products = 0;
  int fp8_fraction_bits = 0;

  // The V100's cores predate BF16 and TF32.
  bool takes(Format operands) const {
    if (operands < Format::bf16)
      return traits(operands).bits == 8 && !traits(operands).is_integer() && fp8_products > 0;
    return operands == Format::fp16 || name != "v100";
  }
};

constexpr std::array<TensorCore, 5> tensor_cores{{
    {"v100", 4, 23},
    {"a100", 8, 24},
    {"ada", 8, 24, 16, 13},
    {"h100", 16, 25, 32, 13},
    {"b200", 16, 25, 32, 25},
}};

// Null if there is none of that name.
const TensorCore* find_tensor_core(std::string_view name);

// Chains steps along k. The tile holds FP32 words, whose values fit the operands' format.
void multiply_on(const TensorCore& core, Arithmetic arithmetic, const host::Tile& tile,
                 host::Into into);

}  // namespace opdiff
