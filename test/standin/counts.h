#pragma once

#include <cstdint>

namespace standin {

// What the module has asked of the stand-in. A test finds it by this symbol, and may clear it.
constexpr const char* counts_symbol = "opdiff_standin_counts";

struct Counts {
  int64_t allocations = 0;  // that a driver would serve, as a pool or pinned memory grows
  int64_t waits = 0;
  int64_t bytes_up = 0;
  int64_t bytes_down = 0;
  int64_t narrowest_launch = INT64_MAX;  // in threads
  int64_t work_off_main_thread = 0;
  int64_t usual_products = 0;  // with the default math mode
  int64_t narrow_results = 0;
  int64_t transposed_operands = 0;
  int64_t bias_epilogues = 0;
  int64_t fp8_products = 0;
  int64_t fast_fp8_products = 0;
};

}  // namespace standin
