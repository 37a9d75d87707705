#include "test/support/command.h"

namespace opdiff::test {
namespace {

// The gradient is the seed times 2^-15 times 2^-15. FP16 holds the powers of two from 2^-24 to
// 2^15.
Outcome run_tiny_gradient(Words flags) {
  Model model;
  model.input("x", {}).constant("seed", scalar(1)).op("half_way", "Mul", {"seed", "x"});
  model.op("gradient", "Mul", {"half_way", "x"}).output("gradient");
  flags.insert(flags.end(), {"--gradient-seed", "seed"});
  return run(model, {{"x", scalar(0x1p-15)}}, fp16(flags));
}

TEST_CASE(
    "the window of loss scales runs from where nothing vanishes to where the seed overflows") {
  const Outcome outcome = run_tiny_gradient({});
  expect(outcome, 1, "No loss scale is applied. These gradients vanish to 0: all of gradient.");
  CHECK(outcome.blame() == "underflow in gradient");
  CHECK(outcome.report["loss_scale"]["min"] == 0x1p6);
  CHECK(outcome.report["loss_scale"]["max"] == 0x1p15);
}

TEST_CASE("--loss-scale multiplies the seed on both sides") {
  const Outcome scaled = run_tiny_gradient({"--loss-scale", "2^10"});
  CHECK(scaled.exit == 0);
  CHECK(scaled.values("gradient") == std::vector<double>{0x1p-20});
  CHECK(run_tiny_gradient({"--loss-scale", "65536"}).blame() == "overflow in half_way");
}

TEST_CASE("--loss-scale on a graph with no gradients is an error") {
  const Model model = Model().input("x", {}).op("y", "Neg", {"x"}).output("y");
  expect(run(model, {}, {"--loss-scale", "8"}), 2, "no output is a gradient");
}

}  // namespace
}  // namespace opdiff::test
