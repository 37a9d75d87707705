#pragma once

// What is odd about a kernel, though it is no proof of a fault.

#include <variant>

#include "opdiff/facts/evidence.h"

namespace opdiff::fact {

struct UnaskedTf32 {
  double drift;
  double drift_from_tf32;
};

// Against its bound, one element's error is many times any other's.
struct LoneError {
  Element worst;
  double factor;
};

// It is many times what the rounding of so many terms usually adds up to.
struct UnusualError {
  Element worst;
  double factor;
  int64_t terms;
};

// Evidence is a warning where the op's bound is too wide to convict it.
using Warning = std::variant<Evidence, UnaskedTf32, LoneError, UnusualError>;

// A repeat of an op gave another result than its first run.
struct ChangedRepeat {
  int64_t run;
  Shape shape;
  Shape first_shape;
  int64_t count = 0;
  double largest_change = 0;
};

using Variation = std::variant<Text, ChangedRepeat>;

// Of `opdiff doctor`'s products.
struct WrongProducts {
  int64_t count;
  int64_t size;
  bool is_batched;
  int64_t first;  // product, or row
  double got;
  double expected;
};
struct LosesDigits {};

using CheckDetail = std::variant<Text, WrongProducts, LosesDigits>;

}  // namespace opdiff::fact
