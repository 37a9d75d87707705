// Each graph has one planted fault, or one that comes first.

#include "test/support/command.h"

namespace opdiff::test {
namespace {

Model with_input() { return Model().input("x", {"n"}); }

NamedArrays x_is(const std::vector<double>& values) {
  return {{"x", floats({std::ssize(values)}, values)}};
}

TEST_CASE("an overflow that leaves the output finite is found") {
  Model model = with_input();
  model.op("square", "Mul", {"x", "x"})
      .op("norm", "Sqrt", {"square"})
      .op("y", "Div", {"x", "norm"});
  const Outcome outcome = run(model.output("y"), x_is({1, 300}), fp16());
  CHECK(outcome.blame() == "overflow in square");
  expect(outcome, 1, "1 of 2 results becomes infinite in FP16; the largest is 90000 at [1]");
  expect(outcome, 1, "y, which is finite and wrong: drift 0.707");
  CHECK(outcome.report["cure"]["flags"] == Words{"--keep-fp32", "square", "--keep-fp32", "norm"});
}

TEST_CASE("a harmless overflow ahead of the fault is not blamed, and one behind it is unknown") {
  Model model = with_input();
  model.constant("big", scalar(1000))
      .op("decoy", "Mul", {"x", "big"})
      .op("gate", "Tanh", {"decoy"})
      .op("gated", "Mul", {"gate", "x"})
      .op("fault", "Mul", {"gated", "gated"})
      .op("later", "Mul", {"x", "big"})
      .op("y", "Add", {"fault", "later"});
  const Outcome outcome = run(model.output("y"), x_is({300}), fp16());
  CHECK(outcome.blame() == "overflow in fault");
  CHECK(outcome.findings() == Words{"harmless overflow in decoy", "harmful overflow in fault",
                                    "unknown overflow in later"});
}

TEST_CASE("a drift that creeps over the tolerance names the finding that made most of it") {
  Model model = with_input();
  // The overflow loses 0.0195 of the result's norm, and rounding 1 + 2^-11 the rest.
  model.constant("divisors", floats({2}, {1, 1e5})).op("first", "Div", {"x", "divisors"});
  model.constant("tie", floats({2}, {0x1p-11, 0})).op("y", "Add", {"first", "tie"}).output("y");
  const Outcome outcome = run(model, x_is({1, 1950}), fp16({"--tolerance", "0.01949"}));
  CHECK(outcome.blame() == "rounding in y");
  expect(outcome, 1, "But 0.0195 of it comes from the overflow in first (Div)");
}

TEST_CASE("a small harmful finding comes before a larger fault") {
  Model model = with_input();
  model.constant("divisors", floats({2}, {1, 1e5}))
      .op("first", "Div", {"x", "divisors"})
      .constant("big", scalar(1e5))
      .op("second", "Mul", {"first", "big"});
  const Outcome outcome = run(model.output("second"), x_is({1, 1e4}), fp16());
  CHECK(outcome.blame() == "overflow in first");
  CHECK(outcome.report["culprit"]["drift_after"].get<double>() ==
        doctest::Approx(0.1 / std::sqrt(1.01)));
}

TEST_CASE("what a constant loses is the doing of the op that reads it") {
  Model model = with_input();
  model.constant("epsilon", scalar(1e-12))
      .op("guard", "Add", {"x", "epsilon"})
      .op("y", "Log", {"guard"});
  const Outcome outcome = run(model.output("y"), x_is({0, 1}), fp16());
  CHECK(outcome.blame() == "underflow in guard");
  expect(outcome, 1, "constant \"epsilon\" is 1e-12, which becomes 0 in FP16");
}

TEST_CASE("coarse subnormals are an underflow") {
  Model model = with_input();
  model.constant("small", scalar(1e-4)).op("y", "Mul", {"x", "small"}).output("y");
  const Outcome outcome = run(model, x_is({1e-3, 2e-3}), fp16());
  CHECK(outcome.blame() == "underflow in y");
  CHECK(outcome.says("subnormal and coarse"));
}

TEST_CASE("a stray subnormal does not make a rounding fault an underflow") {
  const Model model = with_input().op("angle", "Neg", {"x"}).op("y", "Sin", {"angle"}).output("y");
  const Outcome outcome = run(model, x_is({1e-9, 4001, 5002}), fp16());
  CHECK(outcome.blame() == "rounding in angle");
  CHECK(outcome.report["culprit"]["magnifier"]["op"] == "y");
}

TEST_CASE("FP32's own range can be the cause") {
  const Model exponential = with_input().op("y", "Exp", {"x"}).output("y");
  CHECK(run(exponential, x_is({1, 100})).findings() == Words{"harmful overflow in y"});
  CHECK(run(exponential, x_is({-200})).findings() == Words{"harmful underflow in y"});

  Model norm = with_input().constant("one", filled({2}, 1));
  norm.op("y", "LayerNormalization", {"x", "one"}).output("y");
  CHECK(run(norm, x_is({1e25, -1e25})).blame() == "overflow in y");
}

TEST_CASE("the logarithm of zero is no overflow") {
  const Outcome outcome = run(with_input().op("y", "Log", {"x"}).output("y"), x_is({0, 2}), fp16());
  CHECK(outcome.blame() == "agree");
  CHECK(outcome.findings().empty());
}

TEST_CASE("cancellation blames the rounding and names the subtraction") {
  Model model = with_input().constant("offset", scalar(1024));
  model.op("raise", "Add", {"x", "offset"}).op("copy", "Identity", {"raise"});
  model.op("lower", "Sub", {"copy", "offset"}).output("lower");
  const Outcome outcome = run(model, x_is({0.3, 0.4}), fp16());
  CHECK(outcome.blame() == "cancellation in raise");
  CHECK(outcome.report["culprit"]["magnifier"]["op"] == "lower");
  CHECK(outcome.report["cure"]["drift"] < 1e-3);
}

TEST_CASE("an op can cancel the inputs that it rounded itself") {
  Model model = with_input().constant("offset", scalar(1024)).op("y", "Sub", {"x", "offset"});
  CHECK(run(model.output("y"), x_is({1024.3}), fp16()).blame() == "cancellation in y");
}

TEST_CASE("one cancelled element that turns into NaN is a cancellation") {
  Model model = with_input().constant("edge", floats({2}, {1.0006, 0}));
  // 1.0004 squared is just above the edge, but in FP16 it is 1.
  model.op("square", "Mul", {"x", "x"})
      .op("gap", "Sub", {"square", "edge"})
      .op("y", "Sqrt", {"gap"});
  const Outcome outcome = run(model.output("y"), x_is({1.0004, 10}), fp16());
  CHECK(outcome.blame() == "cancellation in square");
  CHECK(outcome.report["culprit"]["magnifier"]["op"] == "gap");
}

TEST_CASE("a flipped comparison is rounding") {
  Model model = with_input().constant("limit", scalar(2048));
  model.op("copy", "Abs", {"x"}).op("y", "Greater", {"copy", "limit"}).output("y");
  const Outcome outcome = run(model, x_is({2048.5}), fp16());
  CHECK(outcome.blame() == "rounding in copy");
  CHECK(outcome.says("flips results of y (Greater)"));
}

TEST_CASE("where the drift builds up, the report says that no one op dominates") {
  // Each step adds less than half a unit in the last place, and so is lost: 0.044% a step.
  Model model = with_input().constant("step", scalar(0.9));
  std::string last = "x";
  for (int count = 1; count <= 60; ++count) {
    model.op("add" + std::to_string(count), "Add", {last, "step"});
    last = "add" + std::to_string(count);
  }
  const Outcome outcome = run(model.output(last), x_is({2048}), fp16());
  // 0.9 k / 2102 passes 0.02 at k = 47.
  CHECK(outcome.blame() == "rounding in add47");
  CHECK(outcome.says("No one op dominates"));
}

TEST_CASE("an index that only the target puts out of range blames its source") {
  Model model = with_input().constant("table", filled({2052}, 1));
  model.op("position", "Abs", {"x"}).op("index", "Cast", {"position"}, {{"to", i64}});
  model.op("y", "Gather", {"table", "index"}).output("y");
  const Outcome outcome = run(model, x_is({2051}), fp16());
  CHECK(outcome.blame() == "rounding in position");
  CHECK(outcome.report["outputs"][0]["drift"] == "inf");
  CHECK(outcome.says("index 2052 is out of range"));
}

TEST_CASE("only NaN that reaches an output makes a model invalid") {
  Model model = with_input().constant("zero", scalar(0));
  model.op("dropped", "Log", {"x"}).op("positive", "Greater", {"x", "zero"});
  model.op("safe", "Where", {"positive", "dropped", "x"});
  CHECK(run(Model(model).output("safe"), x_is({-1, 2})).blame() == "agree");
  CHECK(run(model.op("root", "Sqrt", {"safe"}).output("root"), x_is({-1, 2})).blame() ==
        "invalid in root");
}

TEST_CASE("of two NaNs that meet, the earlier is blamed") {
  for (const Words& operands : {Words{"first", "second"}, Words{"second", "first"}}) {
    Model model = with_input().op("first", "Log", {"x"}).op("second", "Sqrt", {"x"});
    CHECK(run(model.op("y", "Add", operands).output("y"), x_is({-1})).blame() ==
          "invalid in first");
  }
}

TEST_CASE("NaN that reaches only an output's padding is not blamed") {
  Model model;
  model.input("x", {"2"}).input("mask", {"2"}).op("padded", "Sqrt", {"x"});
  model.op("minus", "Neg", {"x"}).op("real", "Log", {"minus"}).op("y", "Add", {"padded", "real"});
  const NamedArrays inputs{{"x", floats({2}, {-1, 1})}, {"mask", floats({2}, {0, 1})}};
  CHECK(run(model.output("y"), inputs, {"--output-mask", "y=mask"}).blame() == "invalid in real");
}

TEST_CASE("NaN in an input blames the input") {
  const Outcome outcome = run(with_input().op("y", "Exp", {"x"}).output("y"), x_is({1, NAN}));
  CHECK(outcome.blame() == "invalid in x");
  expect(outcome, 1, "1 of 2 values is NaN, the first at [1]");
}

TEST_CASE("an overflow ahead of the reference's NaN is the culprit, and the NaN is noted") {
  Model model = with_input().op("square", "Mul", {"x", "x"}).op("root", "Sqrt", {"x"});
  const Outcome outcome = run(model.output("square").output("root"), x_is({-300}), fp16());
  CHECK(outcome.blame() == "overflow in square");
  CHECK(outcome.says("The reference has NaN too, from root (Sqrt)"));
}

TEST_CASE("a long cure is shortened by globs over the layer numbers") {
  Model model = with_input();
  std::string last = "x";
  for (const std::string layer : {"l1", "l2", "l3", "l10"}) {
    model.op(layer + "/square", "Mul", {last, last})
        .op(layer + "/root", "Sqrt", {layer + "/square"});
    last = layer + "/root";
  }
  expect(run(model.output(last), x_is({300}), fp16()), 1,
         "--keep-fp32 'l*/square' --keep-fp32 'l*/root'");
}

}  // namespace
}  // namespace opdiff::test
