// What the conformance data is too small or too old to cover. Expected values are worked by hand,
// or by plain loops.

#include <numbers>
#include <numeric>

#include "test/support/command.h"

namespace opdiff::test {
namespace {

using Values = std::vector<double>;

Values result_of(const std::string& type, const std::vector<Array>& operands,
                 const Model::Attributes& attributes = {}, int opset = 21) {
  Model model;
  Words names;
  for (const Array& operand : operands) {
    model.constant(names.emplace_back("in" + std::to_string(names.size())), operand);
  }
  const Outcome outcome = run(model.op("y", type, names, attributes).output("y"), {}, {}, opset);
  REQUIRE_MESSAGE(outcome.exit == 0, outcome.out, outcome.error);
  return outcome.values("y");
}

void check_close(const Values& got, const Values& expected, double tolerance = 1e-12) {
  REQUIRE(got.size() == expected.size());
  size_t wrong = 0;
  for (size_t at = 0; at < got.size(); ++at)
    wrong += std::abs(got[at] - expected[at]) <= tolerance ? 0 : 1;
  CHECK(wrong == 0);
}

TEST_CASE("a convolution over many tiles equals the plain sum") {
  // With 18 rows a tile has 58,254 columns: two of the small images, or part of a large one.
  for (const int64_t side : {150, 250}) {
    const Array x = noise({3, 2, side, side}, -1, 1);
    const Array w = noise({2, 1, 3, 3}, -1, 1, 2);
    Values expected;
    for (int64_t plane = 0; plane < 6; ++plane) {
      for (int64_t at = 0; at < side * side; ++at) {
        double sum = 0;
        for (int64_t tap = 0; tap < 9; ++tap) {
          const int64_t row = at / side + tap / 3 - 1;
          const int64_t column = at % side + tap % 3 - 1;
          if (std::min(row, column) < 0 || std::max(row, column) >= side) continue;
          sum += x.at<double>((plane * side + row) * side + column) *
                 w.at<double>(plane % 2 * 9 + tap);
        }
        expected.push_back(sum);
      }
    }
    check_close(result_of("Conv", {x, w}, {{"group", 2}, {"pads", Ints{1, 1, 1, 1}}}), expected);
  }
}

TEST_CASE("a product over many tiles equals the plain sum") {
  constexpr int64_t k = 24;
  constexpr int64_t n = 1100;
  const Values a = noise({210, k}, -1, 1).values<double>();
  const Values b = noise({n, k}, -1, 1, 2).values<double>();
  Values expected;
  for (int64_t at = 0; at < 210 * n; ++at) {
    const double* row = &a[at / n * k];
    expected.push_back(std::inner_product(row, row + k, &b[at % n * k], 0.0));
  }
  check_close(result_of("Gemm", {floats({210, k}, a), floats({n, k}, b)}, {{"transB", 1}}),
              expected);
}

TEST_CASE("ops newer than the conformance data follow their definitions") {
  const Array x = floats({1, 2}, {3, -4});
  const double rms = std::sqrt(12.5);
  check_close(result_of("RMSNormalization", {x, floats({2}, {1, 2})}, {{"epsilon", 0.0}}),
              {3 / rms, -8 / rms});
  check_close(result_of("Gelu", {scalar(1)}), {0.8413447460685429});
  check_close(result_of("Gelu", {scalar(1)}, {{"approximate", "tanh"}}), {0.8411919906082768});
  check_close(result_of("Swish", {scalar(1)}), {1 / (1 + std::exp(-1))});
  check_close(result_of("Mish", {scalar(1)}), {std::tanh(std::log1p(std::numbers::e))});
  check_close(result_of("CumProd", {x, integers({}, {1})}), {3, -12});
  check_close(result_of("Gemm", {floats({2}, {3, -4}), floats({2, 1}, {2, 1})}), {2});
  check_close(result_of("GroupNormalization",
                        {floats({1, 4}, {1, 3, 10, 30}), floats({4}, {1, 2, 3, 4}), filled({4}, 1)},
                        {{"num_groups", 2}, {"epsilon", 0.0}}),
              {0, 3, -2, 5});
}

TEST_CASE("Pad wraps, and may crop more than there is") {
  const Array x = floats({3}, {1, 2, 3});
  CHECK(result_of("Pad", {x, integers({2}, {2, 1})}, {{"mode", "wrap"}}) ==
        Values{2, 3, 1, 2, 3, 1});
  CHECK(result_of("Pad", {x, integers({2}, {-4, 2}), scalar(7)}) == Values{7});
}

TEST_CASE("Resize takes the nearest element where a runtime does") {
  const Array x = floats({6}, {0, 1, 2, 3, 4, 5});
  CHECK(result_of("Resize", {x, floats({0}, {}), floats({1}, {0.6})},
                  {{"nearest_mode", "floor"}}) == Values{0, 2, 3});
}

TEST_CASE("Softmax before opset 13 spans the trailing axes") {
  CHECK(result_of("Softmax", {filled({1, 2, 2}, 1)}, {}, 11) == Values(4, 0.25));
  CHECK(result_of("Softmax", {filled({1, 2, 2}, 1)}, {}, 13) == Values(4, 0.5));
}

TEST_CASE("integers stay exact, and wrap in their own type") {
  const Array small = make_array<int8_t>({1}, {100});
  CHECK(result_of("Add", {small, small}) == Values{-56});
  CHECK(result_of("Sub", {integers({}, {INT64_MAX}), integers({}, {INT64_MAX - 1})}) == Values{1});
  CHECK(result_of("Div", {integers({}, {-7}), integers({}, {2})}) == Values{-3});
}

TEST_CASE("a reverse RNN starts at each sequence's own end") {
  Model model;
  model.constant("x", floats({3, 1, 1}, {0.1, 0.2, 9}))
      .constant("w", filled({1, 1, 1}, 1))
      .constant("lengths", integers({1}, {2}))
      .op("y", "RNN", {"x", "w", "w", "", "lengths"}, {{"direction", "reverse"}})
      .output("y");
  check_close(run(model, {}).values("y"), {std::tanh(0.1 + std::tanh(0.2)), std::tanh(0.2), 0},
              1e-7);
}

TEST_CASE("empty tensors pass through") {
  CHECK(result_of("MatMul", {filled({2, 0}, 1), filled({0, 1}, 1)}) == Values{0, 0});
  CHECK(result_of("Conv", {filled({0, 1, 4}, 1), filled({1, 1, 2}, 1)}).empty());
  CHECK(result_of("Softmax", {filled({2, 0}, 1)}).empty());
}

}  // namespace
}  // namespace opdiff::test
