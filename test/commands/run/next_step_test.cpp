// What a diverging report names, and what it says to do next.

#include <fmt/format.h>

#include "io/tensors/npz.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

TEST_CASE("a fault with no tried cure still has a next step") {
  const Model root = Model().input("x", {"2"}).op("y", "Sqrt", {"x"}).output("y");
  const Outcome invalid = run(root, {{"x", floats({2}, {1, -1})}});
  expect(invalid, 1, "Next opdiff reduce");
  expect(invalid, 1, "-o reproducer");

  // No one of these roundings dominates, and BF16 would be coarser still.
  Model chain = Model().input("x0", {"256"}).constant("step", scalar(0.0004));
  for (int at = 0; at < 200; ++at)
    chain.op(fmt::format("x{}", at + 1), "Add", {fmt::format("x{}", at), "step"});
  const Outcome slow = run(chain.output("x200"), {{"x0", noise({256}, 1, 2)}}, fp16());
  expect(slow, 1, "Next opdiff fix");
  expect(slow, 1, "-o fixed.onnx");
}

TEST_CASE("a span's culprit is its last op that computes") {
  Model model;
  model.input("x", {"1", "2"})
      .op("twice", "Add", {"x", "x"})
      .op("square", "Mul", {"twice", "twice"});
  model.op("y", "Squeeze", {"square"}).output("y");
  const Scratch scratch;
  const std::string wrong =
      scratch.write("wrong.npz", io::format_npz({{"y", floats({2}, {4, 9})}}));
  const std::string inputs =
      scratch.write("x.npz", io::format_npz({{"x", floats({1, 2}, {1, 2})}}));
  const Outcome outcome = with_json(
      {"run", scratch.write("model.onnx", model.bytes()), "--inputs", inputs, "--recorded", wrong});
  CHECK(outcome.blame() == "wrong-result in square");
  CHECK(outcome.findings() == Words{"harmful wrong-result in square"});
  expect(outcome, 1, "op 2 of 3, in the span from twice to y");
}

TEST_CASE("the parts of a model draw the same random numbers as the whole") {
  const auto model_with = [](double factor) {
    Model model;
    model.input("x", {"64"})
        .constant("factor", scalar(factor))
        .op("noise", "RandomNormalLike", {"x"});
    return model.op("y", "Mul", {"noise", "factor"}).output("y");
  };
  const Scratch scratch;
  const std::string original = scratch.write("original.onnx", model_with(2).bytes());
  CHECK(run(model_with(3), {}, {"--reference", original, "--seed", "9"}).blame() ==
        "conversion in y");
}

TEST_CASE("-v shows each stage and replay with its time") {
  const Model model =
      Model().input("x", {}).op("e", "Exp", {"x"}).op("y", "Log", {"e"}).output("y");
  const Outcome outcome = run(model, {{"x", scalar(20)}}, fp16({"-v"}));
  expect(outcome, 1, " s first pass");
  expect(outcome, 1, " s replay 1, with 1 step on the target: drift inf");
  expect(outcome, 1, " s trial of a cure 1");
}

}  // namespace
}  // namespace opdiff::test
