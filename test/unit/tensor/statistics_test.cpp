#include "tensor/statistics.h"

#include <doctest/doctest.h>

namespace opdiff {
namespace {

constexpr double inf = INFINITY;

template <class T = double>
Comparison compared(const std::vector<T>& reference, const std::vector<T>& target,
                    Masks masks = Masks::count) {
  ThreadPool threads(2);
  return compare(threads, make_array({std::ssize(reference)}, reference),
                 make_array({std::ssize(target)}, target), masks);
}

TEST_CASE("statistics count the special values and average the finite ones") {
  const Statistics x = compared({0, -2, 8, NAN, inf, -inf}, {1}).reference;
  CHECK(std::vector{x.min, x.max, x.mean} == std::vector<double>{-2, 8, 2});
  CHECK(Ints{x.nan, x.inf, x.zero} == Ints{1, 2, 1});
}

TEST_CASE("drift is relative at any scale") {
  for (const double unit : {1e-250, 1.0, 1e250}) {
    CHECK(compared({3 * unit, 4 * unit}, {3 * unit, 5 * unit}).drift == doctest::Approx(0.2));
  }
}

TEST_CASE("drift follows the contract at its edges") {
  CHECK(compared({0, 0}, {3, 4}).drift == 5);
  CHECK(compared({NAN, -inf, 2}, {NAN, -inf, 3}).drift == 0.5);
  CHECK(std::isinf(compared({inf}, {-inf}).drift));
  CHECK(std::isinf(compared({1}, {NAN}).drift));
  CHECK(std::isinf(compared({1}, {1, 1}).drift));
  CHECK(compared<int64_t>({1, 2, 3, INT64_MAX}, {1, 2, 3, INT64_MAX - 1}).drift == 0.25);
  CHECK(compared({}, {}).drift == 0);
}

TEST_CASE("a mask's constant neither raises nor hides a drift") {
  CHECK(compared({-1e9, 2}, {-inf, 3}, Masks::exempt).drift == 0.5);
  CHECK(compared({-1e9, 2}, {-65504, 3}, Masks::exempt).drift == 0.5);
  CHECK(compared({-1e9, 2}, {-1e4, 2}, Masks::exempt).drift > 0.9);
}

TEST_CASE("a large tensor's figures cover every block") {
  std::vector<double> reference(200'001, 1);
  std::vector<double> target = reference;
  reference[70'000] = target[70'000] = NAN;
  target.back() = 0;
  const Comparison result = compared(reference, target);
  CHECK(result.drift == doctest::Approx(std::sqrt(1 / 2e5)).epsilon(1e-12));
  CHECK(Ints{result.target.finite, result.target.nan, result.target.zero} == Ints{200'000, 1, 1});
}

}  // namespace
}  // namespace opdiff
