#include "exec/quantised/probe.h"

#include <algorithm>

#include "tensor/primitives.h"

namespace opdiff {
namespace {

// A channel is an outlier if it is so many times the typical one, and few are.
constexpr double outlier_factor = 4;
constexpr size_t channels_for_each_outlier = 16;

// Goes through the values of an operand, channel by channel.
class ChannelWalk {
 public:
  ChannelWalk(const Matrices& x, ChannelLayout layout)
      : x_(x), by_row_(x.sums_down != layout.across_rows), span_(layout.span) {}

  int64_t channels() const { return ceil_div(by_row_ ? x_.height : x_.width, span_); }

  // Folds each value's term into its channel's total.
  template <class Total, class Term, class Fold>
  std::vector<Total> totals(Term term, Fold fold) const {
    std::vector<Total> columns(x_.width);
    std::vector<Total> result(channels());
    for (int64_t row = 0; row < x_.count * x_.height; ++row) {
      const int64_t first = row * x_.width;
      if (by_row_) {
        Total& total = result[row % x_.height / span_];
        for (int64_t at = 0; at < x_.width; ++at) total = fold(total, term(first + at));
      } else {
#pragma omp simd
        for (int64_t at = 0; at < x_.width; ++at) columns[at] = fold(columns[at], term(first + at));
      }
    }
    for (int64_t at = 0; !by_row_ && at < x_.width; ++at)
      result[at / span_] = fold(result[at / span_], columns[at]);
    return result;
  }

  std::vector<float> without(const Ints& channels) const {
    std::vector<float> kept(this->channels(), 1);
    for (const int64_t channel : channels) kept[channel] = 0;
    std::vector<float> values(x_.data, x_.data + x_.count * x_.height * x_.width);
    for (int64_t row = 0; row < x_.count * x_.height; ++row) {
      for (int64_t at = 0; at < x_.width; ++at)
        values[row * x_.width + at] *= kept[(by_row_ ? row % x_.height : at) / span_];
    }
    return values;
  }

 private:
  Matrices x_;
  bool by_row_;
  int64_t span_;
};

double typical_of(std::vector<float> peaks) {
  std::erase(peaks, 0);
  if (peaks.empty()) return 0;
  const auto upper_quartile = peaks.begin() + (std::ssize(peaks) - 1) * 3 / 4;
  std::ranges::nth_element(peaks, upper_quartile);
  return *upper_quartile;
}

Ints outliers_among(const std::vector<float>& peaks) {
  const double least = outlier_factor * typical_of(peaks);
  Ints found;
  for (int64_t channel = 0; channel < std::ssize(peaks); ++channel) {
    if (peaks[channel] > least) found.push_back(channel);
  }
  std::ranges::stable_sort(found, std::greater(), [&](int64_t channel) { return peaks[channel]; });
  found.resize(std::min(found.size(), peaks.size() / channels_for_each_outlier + 1));
  return found;
}

}  // namespace

void OperandProbe::look_at(const ProductOperand& x, const ProductOperand& after,
                           const Scheme& applied, ChannelLayout layout) {
  scheme = applied;
  channels = layout;
  range.include(x.range());
  const float* before = x.matrices().data;
  const ChannelWalk walk(x.matrices(), layout);
  const auto larger = [](float a, float b) { return b > a ? b : a; };
  const auto now = walk.totals<float>([&](int64_t at) { return std::abs(before[at]); }, larger);
  // The weights of one op may differ in size, and then only the first have their channels told.
  if (peaks.empty()) peaks = now;
  if (peaks.size() == now.size()) std::ranges::transform(peaks, now, peaks.begin(), larger);

  const Ints outliers = outliers_among(now);
  if (outliers.empty()) return;
  const float* values = after.matrices().data;
  auto noises = walk.totals<double>(
      [&](int64_t at) { return double{values[at] - before[at]} * (values[at] - before[at]); },
      std::plus());
  for (const int64_t channel : outliers) noises[channel] = 0;
  for (const double noise : noises) noise_beside_outliers += noise;

  const std::vector<float> rest = walk.without(outliers);
  Matrices others = x.matrices();
  others.data = rest.data();
  ScalingLoss without;
  quantise_matrices(applied, others, interval_of(rest), {.loss = &without}, x.parallel());
  noise_without_outliers += without.noise;
}

Ints OperandProbe::outliers() const { return outliers_among(peaks); }

double OperandProbe::typical_peak() const { return typical_of(peaks); }

void probe_rows(const Tensor& x, const Scheme& scheme, std::optional<Interval> fixed,
                OperandProbe& probe) {
  if (x.size() == 0) return;
  const int64_t length = x.rank() == 0 ? 1 : x.size(-1);
  const ProductOperand rows(reshape(x, {x.size() / length, length}), true);
  const Tensor after = rows.quantised(scheme, fixed ? *fixed : rows.range(), &probe.loss);
  probe.fixed = fixed;
  probe.look_at(rows, {after, true}, scheme, {});
}

}  // namespace opdiff
