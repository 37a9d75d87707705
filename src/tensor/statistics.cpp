#include "tensor/statistics.h"

#include <algorithm>
#include <cmath>

#include "core/vectorised.h"
#include "number/halves.h"

namespace opdiff {
namespace {

constexpr int64_t block_size = 4096;
constexpr int64_t task_size = 16 * block_size;

// Sums are long doubles, so that the square of any double fits.
struct Tally {
  int64_t finite = 0;
  int64_t nan = 0;
  int64_t inf = 0;
  int64_t zero = 0;
  double min = infinite_drift;
  double max = -infinite_drift;
  long double sum = 0;

  void add(double x) {
    if (!std::isfinite(x)) return void(++(std::isnan(x) ? nan : inf));
    add({1, 0, 0, x == 0 ? 1 : 0, x, x, x});
  }

  void add(const Tally& other) {
    finite += other.finite;
    nan += other.nan;
    inf += other.inf;
    zero += other.zero;
    min = std::min(min, other.min);
    max = std::max(max, other.max);
    sum += other.sum;
  }

  Statistics statistics() const {
    if (finite == 0) return {0, nan, inf, 0};
    return {finite, nan, inf, zero, min, max, static_cast<double>(sum / finite)};
  }
};

struct PairTally {
  Tally reference;
  Tally target;
  long double squared_norm = 0;
  long double squared_error = 0;
  int64_t differing = 0;  // integers, or elements that are not finite on both sides
  int64_t masked = 0;

  void add(const PairTally& other) {
    reference.add(other.reference);
    target.add(other.target);
    squared_norm += other.squared_norm;
    squared_error += other.squared_error;
    differing += other.differing;
    masked += other.masked;
  }
};

// Right only if every element is finite and of moderate size, which the caller can tell afterwards.
template <class R, class T>
OPDIFF_VECTORISED PairTally quick_tally(const R* reference, const T* target, int64_t size) {
  double r_min = infinite_drift;
  double t_min = infinite_drift;
  double r_max = -infinite_drift;
  double t_max = -infinite_drift;
  double r_sum = 0;
  double t_sum = 0;
  double norm = 0;
  double error = 0;
  int64_t r_zero = 0;
  int64_t t_zero = 0;
#pragma omp simd reduction(min : r_min, t_min) reduction(max : r_max, t_max) \
    reduction(+ : r_sum, t_sum, norm, error, r_zero, t_zero)
  for (int64_t i = 0; i < size; ++i) {
    const double r = reference[i];
    const double t = target[i];
    r_min = r < r_min ? r : r_min;
    t_min = t < t_min ? t : t_min;
    r_max = r > r_max ? r : r_max;
    t_max = t > t_max ? t : t_max;
    r_sum += r;
    t_sum += t;
    norm += r * r;
    error += (t - r) * (t - r);
    r_zero += r == 0 ? 1 : 0;
    t_zero += t == 0 ? 1 : 0;
  }
  return {{size, 0, 0, r_zero, r_min, r_max, r_sum},
          {size, 0, 0, t_zero, t_min, t_max, t_sum},
          norm,
          error};
}

template <class T>
Tally guarded_tally(const T* values, int64_t size) {
  double min = infinite_drift;
  double max = -infinite_drift;
  double sum = 0;
  int64_t finite = 0;
  int64_t nan = 0;
  int64_t zero = 0;
#pragma omp simd reduction(min : min) reduction(max : max) reduction(+ : sum, finite, nan, zero)
  for (int64_t i = 0; i < size; ++i) {
    const double x = values[i];
    const bool is_finite = std::abs(x) < HUGE_VAL;
    const double low = is_finite ? x : HUGE_VAL;
    const double high = is_finite ? x : -HUGE_VAL;
    min = low < min ? low : min;
    max = high > max ? high : max;
    sum += is_finite ? x : 0;
    finite += is_finite ? 1 : 0;
    nan += std::isnan(x) ? 1 : 0;
    zero += x == 0 ? 1 : 0;
  }
  return {finite, nan, size - finite - nan, zero, min, max, sum};
}

// As quick_tally, with infinities, NaN and masks, whose constants are `mask_from` or less.
template <class R, class T>
OPDIFF_VECTORISED std::optional<PairTally> guarded_tally(const R* reference, const T* target,
                                                         int64_t size, double mask_from) {
  double norm = 0;
  double error = 0;
  int64_t counted = 0;
  int64_t differing = 0;
  int64_t masked = 0;
#pragma omp simd reduction(+ : norm, error, counted, differing, masked)
  for (int64_t i = 0; i < size; ++i) {
    const double r = reference[i];
    const double t = target[i];
    const int64_t is_mask = int64_t{r <= mask_from} & int64_t{t <= target_mask};
    const int64_t finite = int64_t{std::abs(r) < HUGE_VAL} & int64_t{std::abs(t) < HUGE_VAL};
    const int64_t same = int64_t{r == t} | (int64_t{std::isnan(r)} & int64_t{std::isnan(t)});
    const int64_t counts = finite & (is_mask ^ 1);
    norm += counts != 0 ? r * r : 0;
    error += counts != 0 ? (t - r) * (t - r) : 0;
    counted += counts & int64_t{r != 0};
    differing += (finite | same | is_mask) ^ 1;
    masked += is_mask;
  }
  const PairTally tally{
      guarded_tally(reference, size), guarded_tally(target, size), norm, error, differing, masked};
  const bool fits = std::isfinite(norm + error) && std::isfinite(tally.reference.sum) &&
                    std::isfinite(tally.target.sum) && (norm >= 1e-200 || counted == 0);
  return fits ? std::optional(tally) : std::nullopt;
}

template <class R, class T>
PairTally careful_tally(const R* reference, const T* target, int64_t size, Masks masks) {
  PairTally tally;
  for (int64_t i = 0; i < size; ++i) {
    const auto r = static_cast<double>(reference[i]);
    const auto t = static_cast<double>(target[i]);
    tally.reference.add(r);
    tally.target.add(t);
    if constexpr (std::is_integral_v<R> && std::is_integral_v<T>) {
      tally.differing += int64_t{reference[i]} != int64_t{target[i]} ? 1 : 0;
    } else if (masks == Masks::exempt && holds_mask(r, t)) {
      ++tally.masked;
    } else if (std::isfinite(r) && std::isfinite(t)) {
      const long double wide = r;
      tally.squared_norm += wide * wide;
      tally.squared_error += (t - wide) * (t - wide);
    } else if (r != t && !(std::isnan(r) && std::isnan(t))) {
      ++tally.differing;
    }
  }
  return tally;
}

template <class R, class T>
PairTally tally_block(const R* reference, const T* target, int64_t size, Masks masks) {
  if constexpr (std::is_floating_point_v<R> && std::is_floating_point_v<T>) {
    const PairTally quick = quick_tally(reference, target, size);
    const bool finite =
        std::isfinite(static_cast<double>(quick.squared_norm + quick.squared_error));
    const bool tiny = quick.squared_norm < 1e-200 && quick.reference.zero < size;
    const bool has_masks = masks == Masks::exempt && quick.reference.min <= reference_mask;
    if (finite && !tiny && !has_masks) return quick;
    const double mask_from = masks == Masks::exempt ? reference_mask : NAN;
    if (const auto guarded = guarded_tally(reference, target, size, mask_from)) return *guarded;
  }
  return careful_tally(reference, target, size, masks);
}

template <class Word>
OPDIFF_VECTORISED void unpack_words(const uint16_t* x, int64_t size, float* out) {
#pragma omp simd
  for (int64_t i = 0; i < size; ++i) out[i] = unpack_word(Word{x[i]});
}

using Staged = std::array<float, block_size>;

template <class Function>
void visit_block(const Array& array, int64_t first, int64_t size, Staged& stage,
                 Function function) {
  const std::byte* data = array.data.get() + first * size_of(array.dtype);
  const auto* words = reinterpret_cast<const uint16_t*>(data);
  switch (array.dtype) {
    case DType::boolean: return function(reinterpret_cast<const bool*>(data));
    case DType::i64: return function(reinterpret_cast<const int64_t*>(data));
    case DType::f32: return function(reinterpret_cast<const float*>(data));
    case DType::f64: return function(reinterpret_cast<const double*>(data));
    case DType::f16: unpack_words<Half>(words, size, stage.data()); break;
    case DType::bf16: unpack_words<BFloat16>(words, size, stage.data()); break;
    default: throw std::logic_error("statistics of a storage type");
  }
  function(std::as_const(stage).data());
}

double drift_of(const PairTally& tally, bool floats) {
  if (!floats) {
    const auto size = static_cast<double>(std::max<int64_t>(tally.reference.finite, 1));
    return static_cast<double>(tally.differing) / size;
  }
  if (tally.differing > 0) return infinite_drift;
  const long double scale = tally.squared_norm > 0 ? tally.squared_norm : 1;
  return static_cast<double>(std::sqrt(tally.squared_error / scale));
}

}  // namespace

Comparison compare(ThreadPool& threads, const Array& reference, const Array& target, Masks masks) {
  if (reference.shape != target.shape) {
    return {summarise(threads, reference), summarise(threads, target), infinite_drift};
  }
  std::vector<PairTally> parts(ceil_div(reference.size(), task_size));
  threads.split(reference.size(), task_size, [&](int64_t begin, int64_t end) {
    std::array<Staged, 2> stages;
    PairTally part;
    for (int64_t at = begin; at < end; at += block_size) {
      const int64_t size = std::min(block_size, end - at);
      visit_block(reference, at, size, stages[0], [&](const auto* r) {
        visit_block(target, at, size, stages[1],
                    [&](const auto* t) { part.add(tally_block(r, t, size, masks)); });
      });
    }
    parts[begin / task_size] = part;
  });
  PairTally total;
  for (const PairTally& part : parts) total.add(part);
  return {total.reference.statistics(), total.target.statistics(),
          drift_of(total, is_float(reference.dtype) || is_float(target.dtype)), total.masked};
}

Statistics summarise(ThreadPool& threads, const Array& array) {
  return compare(threads, array, array).reference;
}

Statistics merged(const Statistics& a, const Statistics& b) {
  Tally total;
  for (const Statistics& x : {a, b}) {
    Tally part{x.finite, x.nan, x.inf, x.zero};
    if (x.finite > 0) {
      part.min = x.min;
      part.max = x.max;
      part.sum = static_cast<long double>(x.mean) * x.finite;
    }
    total.add(part);
  }
  return total.statistics();
}

}  // namespace opdiff
