#include "import/aten/foreign.h"

#include <algorithm>
#include <cmath>

#include "core/hash.h"
#include "tensor/borrowing.h"
#include "tensor/bounding.h"
#include "tensor/primitives.h"

namespace opdiff::aten {
namespace {

using Arrays = std::vector<Array>;

constexpr uint64_t trials = 3;
// A kernel rounds many times, and a trial only once.
constexpr double times_the_movement = 8;
// FP32 kernels have long sums, and functions that are off by several units.
constexpr double least_nudge = 0x1p-19;

Arrays computed(const ForeignOp& compute, int64_t number, const Arrays& operands) {
  std::vector<TensorRef> lent;
  for (const Array& x : operands) lent.push_back(lend_array(x));
  Arrays results;
  for (const TensorRef& y : compute(number, lent)) results.push_back(borrow_array(y));
  return results;
}

// Half the elements go up and half down. The first trial moves all one way, which a sum needs.
Arrays nudged(Arrays operands, double nudge, uint64_t trial) {
  uint64_t key = trial;
  for (Array& x : operands) {
    key = mix(key, 1);
    if (!is_float(x.dtype)) continue;
    x = generate_array(DType::f64, x.shape, [&](int64_t at) {
      return x.at<double>(at) * (trial == 0 || (mix(key, at) & 1) == 0 ? 1 - nudge : 1 + nudge);
    });
  }
  return operands;
}

double typical_size(const std::vector<double>& values) {
  double squares = 0;
  for (const double x : values) squares += std::isfinite(x) ? x * x : 0;
  return std::sqrt(squares / static_cast<double>(std::max<size_t>(values.size(), 1)));
}

Array radii_from(const Array& result, const Arrays& others, double nudge) {
  const std::vector<double> values = result.values<double>();
  std::vector<double> moved(values.size());
  for (const Array& other : others) {
    for (int64_t at = 0; at < result.size(); ++at) {
      const double y = other.shape == result.shape ? other.at<double>(at) : HUGE_VAL;
      const double distance = y == values[at] ? 0 : std::abs(y - values[at]);
      moved[at] = std::isnan(distance) ? HUGE_VAL : std::max(moved[at], distance);
    }
  }
  const double floor =
      is_float(result.dtype) ? typical_size(moved) + nudge * typical_size(values) : 0;
  return generate_array(result.dtype, result.shape, [&](int64_t at) {
    // An index that may move at all may be any.
    if (!is_float(result.dtype)) return moved[at] > 0 ? HUGE_VAL : 0;
    const double own = std::isfinite(values[at]) ? nudge * std::abs(values[at]) : 0;
    return times_the_movement * moved[at] + 2 * (own + floor);
  });
}

}  // namespace

Lowering foreign_lowering(ForeignOp compute, int64_t number, Format format) {
  return [compute = std::move(compute), number, format](const Operands& in) -> Results {
    Backend& backend = in[0].backend();
    Arrays operands;
    for (const Tensor& x : in.all()) {
      const Array array = x.download();
      operands.push_back(is_float(array.dtype) ? convert_array(array, DType::f64) : array);
    }
    const Arrays results = computed(compute, number, operands);
    if (results.empty()) throw OpError("PyTorch refuses these operands in FP64");
    Tensors tensors;
    auto* bounds = dynamic_cast<BoundingBackend*>(&backend);
    if (bounds == nullptr) {
      for (const Array& y : results) tensors.emplace_back(backend, y);
      return tensors;
    }
    const double nudge = std::max(traits(format).unit_roundoff(), least_nudge);
    std::vector<Arrays> others(results.size());
    for (uint64_t trial = 0; trial < trials; ++trial) {
      // An op such as a Cholesky factorisation may refuse operands that have moved.
      const Arrays again = computed(compute, number, nudged(operands, nudge, trial));
      for (size_t at = 0; at < std::min(again.size(), others.size()); ++at)
        others[at].push_back(again[at]);
    }
    for (size_t at = 0; at < results.size(); ++at)
      tensors.push_back(
          bounds->with_radii(results[at], radii_from(results[at], others[at], nudge)));
    return tensors;
  };
}

Lowering expectation_lowering(double tolerance) {
  return [tolerance](const Operands& in) -> Results {
    auto* bounds = dynamic_cast<BoundingBackend*>(&in[0].backend());
    if (bounds == nullptr || tolerance == 0) return in[0];
    const std::vector<double> values = in[0].download().values<double>();
    const double typical = typical_size(values);
    const Shape& shape = in[0].shape();
    return bounds->with_radii(
        make_array(shape, values), generate_array(DType::f64, shape, [&](int64_t at) {
          return std::isfinite(values[at]) ? tolerance * (std::abs(values[at]) + typical)
                                           : HUGE_VAL;
        }));
  };
}

}  // namespace opdiff::aten
