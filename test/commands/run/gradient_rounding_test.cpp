#include <fmt/format.h>

#include "test/support/command.h"

namespace opdiff::test {
namespace {

// Each step adds 0.0004 to 1, which FP16 rounds away.
Model many_small_losses(int steps) {
  Model model;
  model.input("seed", {}).constant("speck", scalar(0.0004));
  std::string sum = "seed";
  for (int step = 0; step < steps; ++step) {
    const std::string name = fmt::format("add_{}", step);
    model.op(name + "_term", "Mul", {"seed", "speck"}).op(name, "Add", {sum, name + "_term"});
    sum = name;
  }
  return model.op("gradient", "Identity", {sum}).output("gradient");
}

Outcome judged(const Model& model, Words flags = {"--gradient-seed", "seed"}) {
  return run(model, {{"seed", scalar(1)}}, fp16(std::move(flags)));
}

TEST_CASE("in a gradient, rounding that no one op dominates is a note until it passes 0.5") {
  const Model model = many_small_losses(625);
  const Outcome outcome = judged(model);
  expect(outcome, 0, "A gradient drifts by 0.2, past the usual 0.1");
  CHECK(outcome.report["outputs"][0]["tolerance"] == 0.5);
  CHECK(!outcome.says("No loss scale makes"));
  CHECK(judged(model, {}).exit == 1);
  CHECK(judged(model, {"--gradient-seed", "seed", "--tolerance", "0.1"}).exit == 1);
  CHECK(judged(many_small_losses(2600)).exit == 1);
}

TEST_CASE("in a gradient, one op's rounding counts from the usual tolerance on") {
  // FP16 rounds 4097 to 4096, whose cosine is 0.804 for 0.935.
  Model model;
  model.input("seed", {}).constant("angle", scalar(4097)).op("cosine", "Cos", {"angle"});
  model.op("gradient", "Mul", {"seed", "cosine"}).output("gradient");
  CHECK(judged(model).blame() == "rounding in cosine");
}

TEST_CASE("in a gradient, one comparison that flips counts from the usual tolerance on") {
  // FP16 rounds the first value down to the threshold, and one of 16 equal gradients is lost.
  std::vector<double> values(16, 2);
  values[0] = 1.0001;
  Model model;
  model.input("seed", {}).constant("x", floats({16}, values)).constant("one", scalar(1));
  model.op("same", "Mul", {"x", "one"}).op("passes", "Greater", {"same", "one"});
  model.op("mask", "Cast", {"passes"}, {{"to", f32}});
  model.op("gradient", "Mul", {"seed", "mask"}).output("gradient");
  CHECK(judged(model).blame() == "rounding in same");
}

}  // namespace
}  // namespace opdiff::test
