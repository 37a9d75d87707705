#include "io/tensors/npz.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

void expect_headroom(const Outcome& outcome, const std::string& op, double magnitude) {
  INFO(outcome.out, outcome.error);
  const Json& headroom = outcome.report.at("headroom");
  CHECK(headroom.at("op") == op);
  CHECK(headroom.at("factor") == doctest::Approx(65504 / magnitude).epsilon(1e-6));
}

// "large" is 1000 times x, and "y" is small again.
Model swelling() {
  Model model;
  model.input("x", {"4"}).constant("up", scalar(1000)).constant("down", scalar(0.0009765625));
  return model.op("large", "Mul", {"x", "up"}).op("y", "Mul", {"large", "down"}).output("y");
}

NamedArrays x_up_to(double most) { return {{"x", floats({4}, {1, -2, most, 3})}}; }

TEST_CASE("the headroom is the format's end over the largest value, on either side of zero") {
  const Outcome outcome = run(swelling(), x_up_to(26), fp16());
  expect_headroom(outcome, "large", 26000);
  expect(outcome, 0, "2.52× before a harmful overflow: large (Mul) reaches 26000");
  CHECK(outcome.op("y")["headroom"] == doctest::Approx(65504 * 1024 / 26000.0));
  expect_headroom(run(swelling(), x_up_to(-26), fp16()), "large", 26000);
  CHECK(run(swelling(), x_up_to(26 * 2.5), fp16()).blame() == "agree");
  CHECK(run(swelling(), x_up_to(26 * 2.53), fp16()).blame() == "overflow in large");
}

TEST_CASE("a harmful overflow leaves a headroom under 1, and a wide format's goes unsaid") {
  expect_headroom(run(swelling(), x_up_to(100), fp16()), "large", 100000);
  const Outcome wide = run(swelling(), x_up_to(100), {"--precision", "bf16"});
  CHECK(wide.report["headroom"]["factor"] > 1e33);
  CHECK_FALSE(wide.says("Headroom"));
}

TEST_CASE("a value that is kept in FP32 counts where an FP16 op reads it") {
  expect_headroom(run(swelling(), x_up_to(26), fp16({"--keep-fp32", "large"})), "y", 26000);
  const Words both{"--keep-fp32", "large", "--keep-fp32", "y", "--outputs", "z"};
  const Model model = swelling().op("z", "Neg", {"y"});
  expect_headroom(run(model, x_up_to(26), fp16(both)), "z", 26000 / 1024.0);
}

TEST_CASE("an input that is larger than any result has the least headroom") {
  Model model;
  model.input("x", {"4"}).constant("down", scalar(0.25)).op("y", "Mul", {"x", "down"}).output("y");
  expect_headroom(run(model, x_up_to(4096), fp16()), "y", 4096);
}

TEST_CASE("a mask takes no headroom, whatever its constant") {
  for (const double constant : {-1e4, -65504.0, -1e9, -3.4e38}) {
    Model model;
    model.input("x", {"4"}).input("hidden", {"4"}).constant("fill", scalar(constant));
    model.constant("two", scalar(2)).op("scores", "Mul", {"x", "two"});
    model.op("hides", "Cast", {"hidden"}, {{"to", boolean}}).constant("zero", scalar(0));
    model.op("mask", "Where", {"hides", "fill", "zero"}).op("masked", "Add", {"scores", "mask"});
    model.op("y", "Softmax", {"masked"}).output("y");
    const NamedArrays inputs{{"x", floats({4}, {1, -2, 4, 3})},
                             {"hidden", floats({4}, {0, 1, 0, 0})}};
    INFO(constant);
    expect_headroom(run(model, inputs, fp16()), "scores", 8);
  }
}

TEST_CASE("an overflow that would be absorbed takes no headroom") {
  Model model;
  model.input("x", {"4"}).constant("up", scalar(1000)).op("large", "Mul", {"x", "up"});
  model.op("squashed", "Tanh", {"large"}).op("y", "Mul", {"squashed", "x"}).output("y");
  expect_headroom(run(model, x_up_to(26), fp16()), "y", 26);
}

TEST_CASE("a trial tells the divisor of a sigmoid from that of a norm") {
  Model sigmoid;
  sigmoid.input("x", {"4"}).constant("one", scalar(1)).op("power", "Exp", {"x"});
  sigmoid.op("sum", "Add", {"power", "one"}).op("share", "Div", {"one", "sum"});
  sigmoid.constant("gain", scalar(200)).op("y", "Mul", {"share", "gain"}).output("y");
  const NamedArrays inputs{{"x", floats({4}, {0, 0, 10, 0})}};
  expect_headroom(run(sigmoid, inputs, fp16()), "y", 100);

  Model norm;
  norm.input("x", {"4"})
      .op("square", "Mul", {"x", "x"})
      .op("y", "Div", {"x", "square"})
      .output("y");
  expect_headroom(run(norm, {{"x", floats({4}, {100, 110, 128, 90})}}, fp16()), "square", 16384);
}

TEST_CASE("of several samples, the headroom is the least") {
  const Scratch scratch;
  Words flags = fp16();
  for (const int most : {5, 26, 8}) {
    const std::string name = std::to_string(most) + ".npz";
    flags.insert(flags.end(), {"--inputs", scratch.write(name, io::format_npz(x_up_to(most)))});
  }
  const Outcome outcome = run(swelling(), {}, flags);
  expect_headroom(outcome, "large", 26000);
  CHECK(outcome.report["headroom"]["sample"] == 1);
  CHECK(outcome.report["samples"][2]["headroom"] == doctest::Approx(65504 / 8000.0));
}

}  // namespace
}  // namespace opdiff::test
