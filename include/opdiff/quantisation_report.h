#pragma once

// What quantising costs, op by op, and what would cost less.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "opdiff/facts/quantisation.h"
#include "opdiff/source.h"

namespace opdiff {

// One for each alternative of fact::QuantisationCause, after its Text.
enum class LossKind : uint8_t { rounding, outlier_channel, clipping, small_values, bias, sums };

constexpr std::string_view name_of(LossKind kind) {
  constexpr std::array names{"rounding", "outlier-channel", "clipping", "small-values", "bias",
                             "sums"};
  return names.at(static_cast<size_t>(kind));
}

struct Sensitivity {
  OpName op;
  // Of the outputs when only this op is quantised, as the root mean square over the samples.
  double drift;
  bool is_measured;  // or else it is estimated from trials of groups of ops
  // Signal to quantisation noise, in decibels. None for what is not quantised.
  std::optional<double> weights_sqnr;
  std::optional<double> activations_sqnr;
  double share;  // of the multiplications of all the quantised ops
  LossKind kind;
  fact::QuantisationCause why;
};

// A trial that left the costliest ops unquantised.
struct TradePoint {
  int64_t excluded;
  double share;  // of the multiplications
  double drift;  // of the worst sample
};

struct TriedCure {
  enum class Kind : uint8_t { finer_scale, other_format, wider_sums, exclusion };
  Kind kind;
  std::vector<std::string> flags;  // that ask for it, with their values
  double drift;                    // of the worst sample
  bool works;
};

constexpr std::string_view name_of(TriedCure::Kind kind) {
  constexpr std::array names{"finer-scale", "other-format", "wider-sums", "exclusion"};
  return names.at(static_cast<size_t>(kind));
}

struct QuantisationReport {
  int64_t ops = 0;  // that are quantised
  int64_t samples = 0;
  int64_t trials = 0;
  double tolerance = 0;
  // With --reference, the ranking puts the file's quantisers into the original. This is false if
  // they do not account for the file's drift.
  bool explains_drift = true;
  std::vector<Sensitivity> ranking;  // the costliest first
  std::vector<TradePoint> trade;
  std::vector<TriedCure> cures;
  std::vector<OpName> excluded;  // with these left out the run agrees
};

}  // namespace opdiff
