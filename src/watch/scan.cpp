#include "watch/scan.h"

#include <bit>
#include <cmath>
#include <vector>

#include "core/error.h"
#include "core/vectorised.h"
#include "number/convert.h"

namespace opdiff::watch {
namespace {

// Floats are compared as integers: that needs no conversion, and NaN sorts beyond infinity.
template <class T>
struct Bits;
template <>
struct Bits<Half> {
  using Type = int16_t;
  static constexpr Type infinity = 0x7c00;
};
template <>
struct Bits<BFloat16> {
  using Type = int16_t;
  static constexpr Type infinity = 0x7f80;
};
template <>
struct Bits<float> {
  using Type = int32_t;
  static constexpr Type infinity = 0x7f800000;
};
template <>
struct Bits<double> {
  using Type = int64_t;
  static constexpr Type infinity = 0x7ff0000000000000;
};

// Its own inverse.
template <class Word>
Word ordered(Word bits) {
  constexpr Word size_bits = std::numeric_limits<Word>::max();
  return static_cast<Word>(bits ^ ((bits >> std::numeric_limits<Word>::digits) & size_bits));
}

template <class Word>
struct Extremes {
  Word low = std::numeric_limits<Word>::max();
  Word high = std::numeric_limits<Word>::min();
  Word nan = 0;
  Word inf = 0;
};

template <class T, class Word = typename Bits<T>::Type>
OPDIFF_VECTORISED void extend(const T* values, int64_t count, Extremes<Word>& extremes) {
  const auto* words = reinterpret_cast<const Word*>(values);
  Word low = extremes.low;
  Word high = extremes.high;
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    const Word key = ordered(words[i]);
    low = std::min(low, key);
    high = std::max(high, key);
  }
  extremes.low = low;
  extremes.high = high;
}

template <class T, class Word = typename Bits<T>::Type>
OPDIFF_VECTORISED void extend_finite(const T* values, int64_t count, Extremes<Word>& extremes) {
  const auto* words = reinterpret_cast<const Word*>(values);
  constexpr Extremes<Word> none;
  auto [low, high, nan, inf] = extremes;
  for (int64_t i = 0; i < count; ++i) {
    const auto size = static_cast<Word>(words[i] & std::numeric_limits<Word>::max());
    const auto finite = static_cast<Word>(size < Bits<T>::infinity ? -1 : 0);
    const auto key = static_cast<Word>(ordered(words[i]) & finite);
    low = std::min(low, static_cast<Word>(key | (none.low & ~finite)));
    high = std::max(high, static_cast<Word>(key | (none.high & ~finite)));
    nan |= static_cast<Word>(size > Bits<T>::infinity);
    inf |= static_cast<Word>(size == Bits<T>::infinity);
  }
  extremes = {low, high, nan, inf};
}

template <class T, class Word = typename Bits<T>::Type>
OPDIFF_VECTORISED void add_counts(const T* values, int64_t count, NonFiniteCounts& counts) {
  const auto* words = reinterpret_cast<const Word*>(values);
  auto [nan, inf] = counts;
  for (int64_t i = 0; i < count; ++i) {
    const auto size = static_cast<Word>(words[i] & std::numeric_limits<Word>::max());
    nan += size > Bits<T>::infinity ? 1 : 0;
    inf += size == Bits<T>::infinity ? 1 : 0;
  }
  counts = {nan, inf};
}

struct Axis {
  int64_t size;
  int64_t stride;
};

template <class T, class Visit>
void visit_runs(const T* first, std::span<const Axis> outer, int64_t run, Visit& visit) {
  if (outer.empty()) return visit(first, run);
  for (int64_t i = 0; i < outer.back().size; ++i)
    visit_runs(first + i * outer.back().stride, outer.first(outer.size() - 1), run, visit);
}

// In the order of memory, so that a transposed tensor is one run.
template <class T, class Visit>
void for_each_run(const TensorView& tensor, Visit visit) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    if (tensor.shape[i] == 0) return;
    if (tensor.shape[i] > 1) axes.push_back({tensor.shape[i], tensor.strides[i]});
  }
  std::ranges::sort(axes, {}, [](const Axis& axis) {
    return axis.stride == 0 ? std::numeric_limits<int64_t>::max() : axis.stride;
  });
  int64_t run = 1;
  size_t dense = 0;
  while (dense < axes.size() && axes[dense].stride == run) run *= axes[dense++].size;
  visit_runs(static_cast<const T*>(tensor.data), std::span(axes).subspan(dense), run, visit);
}

template <class T>
Range scan_as(const TensorView& tensor) {
  using Word = typename Bits<T>::Type;
  const auto value_of = [](Word key) { return convert<double>(std::bit_cast<T>(ordered(key))); };
  Extremes<Word> all;
  for_each_run<T>(tensor, [&](const T* run, int64_t count) { extend(run, count, all); });
  if (all.low > all.high) return {};
  const Range range{value_of(all.low), value_of(all.high)};
  if (std::isfinite(range.low) && std::isfinite(range.high)) return range;

  Extremes<Word> finite;
  for_each_run<T>(tensor, [&](const T* run, int64_t count) { extend_finite(run, count, finite); });
  if (finite.low > finite.high) return {0, 0, finite.nan != 0, finite.inf != 0};
  return {value_of(finite.low), value_of(finite.high), finite.nan != 0, finite.inf != 0};
}

template <class T>
Statistics summarise_as(const TensorView& tensor) {
  Statistics all;
  long double sum = 0;
  double low = infinite_drift;
  double high = -infinite_drift;
  for_each_run<T>(tensor, [&](const T* run, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const auto x = convert<double>(run[i]);
      if (!std::isfinite(x)) {
        ++(std::isnan(x) ? all.nan : all.inf);
        continue;
      }
      ++all.finite;
      all.zero += x == 0 ? 1 : 0;
      low = std::min(low, x);
      high = std::max(high, x);
      sum += x;
    }
  });
  if (all.finite == 0) return all;
  all.min = low;
  all.max = high;
  all.mean = static_cast<double>(sum / all.finite);
  return all;
}

template <class Function>
auto visit_float(DType type, Function function) {
  switch (type) {
    case DType::f16: return function(Half{});
    case DType::bf16: return function(BFloat16{});
    case DType::f32: return function(float{});
    case DType::f64: return function(double{});
    default: throw InputError("expected floats, but found {}", name_of(type));
  }
}

}  // namespace

Range scan(const TensorView& tensor) {
  return visit_float(tensor.dtype, [&]<class T>(T) { return scan_as<T>(tensor); });
}

NonFiniteCounts count_non_finite(const TensorView& tensor) {
  NonFiniteCounts counts;
  visit_float(tensor.dtype, [&]<class T>(T) {
    for_each_run<T>(tensor, [&](const T* run, int64_t count) { add_counts(run, count, counts); });
  });
  return counts;
}

Range united(const Range& a, const Range& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.has_nan || b.has_nan,
          a.has_inf || b.has_inf};
}

Statistics summarise(const TensorView& tensor) {
  return visit_float(tensor.dtype, [&]<class T>(T) { return summarise_as<T>(tensor); });
}

Statistics summarise(std::span<const double> values) {
  const std::array<int64_t, 1> shape{std::ssize(values)};
  const std::array<int64_t, 1> strides{1};
  return summarise_as<double>({values.data(), DType::f64, shape, strides});
}

}  // namespace opdiff::watch
