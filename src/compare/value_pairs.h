#pragma once

// Pairs the tensors of two graphs that share no names, by their values in FP64.

#include <map>

#include "observe/run_context.h"

namespace opdiff {

// What a transpose or a reshape leaves as it is. A mask's constants do not count.
struct Fingerprint {
  int64_t size = 0;
  Statistics values;
  double mean_size = 0;
  double root_mean_square = 0;

  // A tensor of one repeated value would pair with anything like it.
  bool is_telling() const { return values.min < values.max || (size == 1 && mean_size > 0); }
};

// Relative to their size; infinite unless they have as many elements.
double distance_between(const Fingerprint& a, const Fingerprint& b);

// One run on the reference.
struct Fingerprints {
  std::map<ValueId, Fingerprint> of_results;
  std::map<ValueId, Shape> shapes;
  std::vector<std::optional<Array>> outputs;  // in the program's order
};

// Throws OpError if an op fails.
Fingerprints take_fingerprints(const RunContext& context, const Program& program);

struct ValuePairs {
  Fingerprints model;
  Fingerprints original;
  std::map<ValueId, ValueId> pairs;  // from the model's results to the original's
  // For each output, the drift that the rounding of the original's constants could cause.
  std::vector<double> tolerances;
};

// The model is the context's program. `constants` is the format that they were rounded to, and
// tensors that are `negligible` apart pair in any case.
ValuePairs pair_by_value(const RunContext& context, const Program& original, Format constants,
                         double negligible = 0);

}  // namespace opdiff
