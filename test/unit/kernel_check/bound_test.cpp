// That the bound is not too wide. That it is wide enough shows in every test that runs on CUDA.

#include "kernel_check/bound_errors.h"

#include <doctest/doctest.h>

#include <algorithm>

#include "api/devices.h"
#include "ops/layers/normalization.h"
#include "ops/math/activation.h"
#include "ops/math/arithmetic.h"
#include "test/support/model.h"

namespace opdiff::test {
namespace {

using namespace ops;
using Values = std::vector<double>;

constexpr double u = 0x1p-24;

struct Bench {
  api::Devices devices{{}};
  BoundBackend& bounds = devices.bounds;

  Tensor exact(const Array& x) { return widened(bounds, Tensor(bounds, x)); }
  double radius(const Tensor& x) { return bounds.radii(x).at<double>(0); }
  BoundErrors fit(const Tensor& expected, const Values& got) {
    return errors_against_bound(devices.threads, bounds, expected,
                                Tensor(devices.reference, make_array(expected.shape(), got)));
  }
};

TEST_CASE_FIXTURE(Bench, "radii follow the documented rules") {
  const Tensor three = exact(scalar(3));
  CHECK(radius(three * three) / u == doctest::Approx(2 * 9));
  CHECK(radius(three * three - three) / u == doctest::Approx(2 * 9 + 2 * 6));
  CHECK(radius(relu(three)) == 0);
  const Tensor row = exact(floats({1, 2}, {3, -4}));
  CHECK(radius(reduce_axis(Reduce::sum, row, 1)) / u == doctest::Approx(3 * 2 * 7));
  CHECK(radius(matmul(row, reshape(row, {2, 1}))) / u == doctest::Approx(3 * 2 * 25));
  bounds.set_arithmetic({Format::fp16, Format::fp16});
  CHECK(radius(matmul(row, reshape(row, {2, 1}))) / 0x1p-11 ==
        doctest::Approx(3 * 2 * 25).epsilon(0.01));
}

TEST_CASE_FIXTURE(Bench, "an error of a thousandth in one element of a fused op is outside") {
  const Tensor x = exact(noise({4, 64}, -3, 3));
  const Tensor masked = select(x > 2, scalar_like(x, -radius::unbounded), x);
  for (const Tensor& y :
       {softmax(masked, 1), gelu(x + 4), standardise(x + 1, Ints{1}, 1e-5).values + 3}) {
    Values got = y.download().values<double>();
    CHECK(fit(y, got).ratio == 0);
    *std::ranges::max_element(got) *= 1.001;
    CHECK(fit(y, got).outside == 1);
  }
}

TEST_CASE_FIXTURE(Bench, "NaN is outside unless expected, and inf is inside only past the range") {
  const Tensor y = round_to({Format::fp16}, exp(exact(floats({3}, {1, 12, NAN})))).tensor;
  CHECK(fit(y, {2.719, INFINITY, NAN}).outside == 0);
  CHECK(fit(y, {NAN, INFINITY, NAN}).nan == 1);
  CHECK(fit(y, {INFINITY, INFINITY, 0}).outside == 2);
}

TEST_CASE_FIXTURE(Bench, "where the radius spans a step, either answer is right") {
  const Tensor x = exact(floats({2}, {1, 1.5})) * 2;
  CHECK(fit(x < 2, {1, 0}).outside == 0);
  CHECK(fit(x < 2, {0, 1}).outside == 1);
  CHECK(fit(unary(Unary::floor, x * 1.5), {2, 4}).outside == 0);
  CHECK(fit(unary(Unary::floor, x * 1.5), {3, 5}).outside == 1);
}

}  // namespace
}  // namespace opdiff::test
