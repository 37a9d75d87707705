#pragma once

#include "core/thread_pool.h"
#include "opdiff/run_report.h"
#include "tensor/array.h"

namespace opdiff {

struct Comparison {
  Statistics reference;
  Statistics target;
  double drift = 0;
  int64_t masked = 0;  // elements left out of the drift
};

// -1e9 may have had a score added to it, and -6e4 is just inside FP16's range.
constexpr double reference_mask = -0.999e9;
constexpr double target_mask = -6e4;

constexpr bool holds_mask(double reference, double target) {
  return reference <= reference_mask && target <= target_mask;
}

// Whether elements that hold a mask's constant on both sides count.
enum class Masks : uint8_t { count, exempt };

// Statistics and drift share one pass. The arrays are aligned, and bool, i64, f32 or f64.
Comparison compare(ThreadPool& threads, const Array& reference, const Array& target,
                   Masks masks = Masks::count);

Statistics summarise(ThreadPool& threads, const Array& array);

Statistics merged(const Statistics& a, const Statistics& b);

}  // namespace opdiff
