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

// Whether elements that hold a mask's constant on both sides count.
enum class Masks : uint8_t { count, exempt };

// Statistics and drift share one pass. The arrays are aligned, and bool, i64, f32 or f64.
Comparison compare(ThreadPool& threads, const Array& reference, const Array& target,
                   Masks masks = Masks::count);

Statistics summarise(ThreadPool& threads, const Array& array);

Statistics merged(const Statistics& a, const Statistics& b);

}  // namespace opdiff
