#pragma once

// Products on the shapes that have broken libraries. The operands are small integers, so there is
// one right answer in every precision and in any order of summing.

#include <functional>

#include "backend/backend.h"
#include "verdict/checkup.h"

namespace opdiff {

using CheckProgress = std::function<void(std::string_view stage, int64_t done, int64_t total)>;

// In FP32 and FP64.
void check_cpu(Backend& backend, Checkup& checkup, const CheckProgress& progress);

// In every precision. It also finds out when TF32 is in use.
void check_gpu(Backend& backend, Checkup& checkup, const CheckProgress& progress);

}  // namespace opdiff
