#pragma once

// Whether marked values that have reached a sink make the program diverge.

#include "watch/taint.h"

namespace opdiff::watch {

struct SinkValues {
  Sink sink = Sink::result;
  std::string name;
  int64_t step = 0;
  DType dtype = DType::f32;
  std::span<const double> real;
  std::span<const double> shadow;  // empty if there is none
  std::span<const double> before;  // a weight before its update, if that is known
  bool may_be_a_cache = false;
};

// Empty if they do no harm there.
std::optional<Arrival> harmful_arrival(const Taint& taint, const SinkValues& values);

}  // namespace opdiff::watch
