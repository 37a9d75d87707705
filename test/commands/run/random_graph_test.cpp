// Seeded properties of the verdict, on graphs that nobody wrote.

#include <fmt/format.h>

#include <random>

#include "test/support/command.h"

namespace opdiff::test {
namespace {

constexpr int random_graphs = 100;

// Every tensor is [rows, width], with values of about 1, and no step is ill-conditioned.
class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed)
      : random_(seed), rows_(1 + below(5)), width_(8 + below(30)), live_{"x"} {
    model.input("x", {std::to_string(rows_), std::to_string(width_)});
    inputs = {{"x", noise({rows_, width_}, -1, 1, seed)}};
  }

  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  void grow(int64_t steps) {
    for (; steps > 0; --steps) live_.push_back(step(live_.back(), live_[below(std::ssize(live_))]));
  }

  // In exact arithmetic it changes little. Gives the op that passes 65504.
  std::string plant_overflow() {
    const std::string positive = add("Add", {add("Abs", {live_.back()}), constant(scalar(1))});
    const std::string large = add("Mul", {positive, constant(scalar(400))});
    std::string culprit =
        below(2) == 0 ? add("Mul", {large, large}) : add("Pow", {large, constant(scalar(2))});
    const std::string back = add("Div", {add("Sqrt", {culprit}), constant(scalar(400))});
    // A product mixes infinities of both signs into NaN, which no later op absorbs.
    live_.push_back(product(back));
    return culprit;
  }

  Outcome run_in(const std::string& precision) {
    return run(model.output(live_.back()), inputs, {"--precision", precision});
  }

  Model model;
  NamedArrays inputs;

 private:
  std::string add(const std::string& type, const Words& operands,
                  const Model::Attributes& attributes = {}) {
    std::string name = fmt::format("{}_{}", type, ++count_);
    model.op(name, type, operands, attributes);
    return name;
  }

  std::string constant(const Array& value) {
    std::string name = fmt::format("constant_{}", ++count_);
    model.constant(name, value);
    return name;
  }

  std::string weights(const Shape& shape, double size) {
    return constant(noise(shape, -size, size, random_()));
  }

  std::string product(const std::string& x) {
    return add("MatMul",
               {x, weights({width_, width_}, std::sqrt(3.0 / static_cast<double>(width_)))});
  }

  std::string convolution(const std::string& x) {
    const std::string image = add("Reshape", {x, constant(integers({4}, {1, 1, rows_, width_}))});
    const std::string y =
        add("Conv", {image, weights({1, 1, 3, 3}, 0.5)}, {{"pads", Ints{1, 1, 1, 1}}});
    return add("Add", {add("Reshape", {y, constant(integers({2}, {rows_, width_}))}),
                       weights({width_}, 1)});
  }

  std::string attention(const std::string& x, const std::string& other) {
    const std::string scores =
        add("MatMul", {add("Tanh", {x}), add("Transpose", {add("Tanh", {other})})});
    const std::string scaled = add("Mul", {scores, constant(scalar(0.2))});
    return add("Add", {add("MatMul", {add("Softmax", {scaled}), x}), weights({width_}, 1)});
  }

  std::string step(const std::string& x, const std::string& other) {
    const Words gentle{"Relu", "Tanh", "Sigmoid", "Erf", "Softplus", "Elu", "Sin", "Neg"};
    switch (below(8)) {
      case 0: return product(x);
      case 1: return add("Add", {add(gentle[below(8)], {x}), weights({width_}, 1)});
      case 2:
        return add("Add", {add("Mul", {x, constant(scalar(0.7))}), add("Tanh", {product(other)})});
      case 3: return add("Mul", {x, add("Sigmoid", {other})});
      case 4:
        return add("LayerNormalization",
                   {add("Add", {x, weights({width_}, 1)}), constant(filled({width_}, 1))});
      case 5: return convolution(x);
      case 6: return attention(x, other);
      default: return add("Add", {x, add("ReduceMean", {other, constant(integers({1}, {1}))})});
    }
  }

  std::mt19937_64 random_;
  int64_t rows_;
  int64_t width_;
  Words live_;
  int count_ = 0;
};

TEST_CASE("FP32 raises no alarm on a well-conditioned graph") {
  for (int seed = 0; seed < random_graphs; ++seed) {
    CAPTURE(seed);
    RandomGraph graph(seed);
    graph.grow(1 + graph.below(25));
    const Outcome outcome = graph.run_in("fp32");
    CHECK(outcome.blame() == "agree");
    CHECK(outcome.findings().empty());
  }
}

TEST_CASE("an overflow planted anywhere in such a graph is the culprit") {
  for (int seed = 0; seed < random_graphs; ++seed) {
    CAPTURE(seed);
    RandomGraph graph(seed);
    graph.grow(graph.below(12));
    const std::string culprit = graph.plant_overflow();
    graph.grow(graph.below(12));
    CHECK(graph.run_in("fp16").blame() == "overflow in " + culprit);
  }
}

}  // namespace
}  // namespace opdiff::test
