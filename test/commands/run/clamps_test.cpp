#include "io/tensors/npz.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

// The root of a square that is clamped on the way.
Model guarded(double bound, const std::string& type = "Min") {
  Model model;
  model.input("x", {"2"}).constant("most", scalar(bound)).op("square", "Mul", {"x", "x"});
  model.op("clamp", type,
           type == "Min" ? Model::Names{"most", "square"} : Model::Names{"square", "", "most"});
  return model.op("y", "Sqrt", {"clamp"}).output("y");
}

NamedArrays both(double value) { return {{"x", filled({2}, value)}}; }

// Its second position is masked, by a constant that FP16 cannot hold.
Model masking(double score) {
  Model model;
  model.input("x", {"2"})
      .constant("lowest", scalar(-3.4e38))
      .constant("scores", floats({2}, {1, score}));
  model.op("mask", "Mul", {"x", "lowest"}).op("sum", "Add", {"scores", "mask"});
  return model.op("y", "Softmax", {"sum"}).output("y");
}

TEST_CASE("what a clamp to FP16's range costs is measured, as an overflow") {
  for (const std::string type : {"Min", "Clip"}) {
    const Outcome outcome = run(guarded(64512, type), both(300), fp16());
    CHECK(outcome.blame() == "overflow in square");
    // The root of 64512 is 254.
    CHECK(outcome.report["outputs"][0]["drift"] == doctest::Approx(46.0 / 300).epsilon(1e-3));
    expect(outcome, 1, "clamps values of up to 90000 to FP16's range, in clamp");
  }
}

TEST_CASE("a clamp that cuts finite values is the culprit itself") {
  const Outcome outcome =
      run(guarded(64512), both(300), fp16({"--keep-fp32", "square", "--keep-fp32", "clamp"}));
  CHECK(outcome.blame() == "overflow in clamp");
  expect(outcome, 1, "become clamped to the range of FP16");
  expect(outcome, 1, "without the clamps");
}

TEST_CASE("a clamp that costs little, or is not at FP16's limit, is no failure") {
  CHECK(run(guarded(64512), both(256), fp16()).findings() == Words{"harmless overflow in square"});
  CHECK(run(guarded(64512), both(256), fp16()).blame() == "agree");
  CHECK(run(guarded(10'000), both(300), fp16()).blame() == "agree");
  CHECK(run(guarded(64512), both(300)).blame() == "agree");
}

TEST_CASE("fix finds no cure for the graph's own clamps") {
  const Scratch scratch;
  const Outcome outcome =
      with_json({"fix", scratch.write("model.onnx", guarded(64512).bytes()), "--inputs",
                 scratch.write("inputs.npz", io::format_npz(both(300))), "--target", "emulated",
                 "-o", scratch.path("fixed.onnx")});
  expect(outcome, 1, "without the clamps");
}

TEST_CASE("a mask's constant is tried as converters clamp it, and the verdict stays") {
  const NamedArrays inputs{{"x", floats({2}, {0, 1})}};
  const Outcome outcome = run(masking(2), inputs, fp16());
  CHECK(outcome.blame() == "overflow in mask");
  expect(outcome, 1, "cut to ±65504, as onnxruntime.transformers does, or to ±10000");
  // Both the score and the mask become 10000 in size, and cancel.
  expect(run(masking(2e4), inputs, fp16()), 1, "It diverges when they are cut to ±10000");
}

TEST_CASE("clamping is not said to cure what it does not") {
  Model model;
  model.input("x", {"2"}).constant("large", scalar(1e6)).op("y", "Div", {"x", "large"});
  const Outcome outcome = run(model.output("y"), both(1000), fp16());
  CHECK(outcome.blame() == "overflow in y");
  CHECK(!outcome.says("Clamping"));
}

TEST_CASE("clamping a harmless constant is no cure, though it happens to offset another error") {
  // The difference is 0.0104, and 0.00977 in FP16. A clamp adds 10 / 65504, which leaves 4.7%.
  Model model;
  model.input("x", {"2"}).constant("near", scalar(0.99)).op("d", "Sub", {"x", "near"});
  model.constant("ten", scalar(10)).constant("large", scalar(1e6));
  model.op("tiny", "Div", {"ten", "large"}).op("y", "Add", {"d", "tiny"});
  const Outcome outcome = run(model.output("y"), both(1.0004), fp16({"--tolerance", "0.055"}));
  expect(outcome, 1, "becomes infinite in FP16");
  CHECK(!outcome.says("Clamping"));
}

}  // namespace
}  // namespace opdiff::test
