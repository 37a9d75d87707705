#include "test/support/command.h"

namespace opdiff::test {
namespace {

// y = -(relu(x) / scale)
Model dividing(const Array& scale, const std::string& activation = "Relu") {
  Model model;
  model.input("x", {"2"}).constant("scale", scale).op("active", activation, {"x"});
  return model.op("share", "Div", {"active", "scale"}).op("y", "Neg", {"share"}).output("y");
}

Outcome against(const Model& converted, const Model& original, Words flags = {}) {
  const Scratch scratch;
  flags.insert(flags.end(), {"--reference", scratch.write("original.onnx", original.bytes())});
  return run(converted, {{"x", floats({2}, {-100, 8000})}}, flags);
}

TEST_CASE("a clamped constant is blamed on the op that reads it") {
  const Model clamped = dividing(floats({2}, {1, 1e4}));
  const Outcome outcome = against(clamped, dividing(floats({2}, {1, 4e4})));
  CHECK(outcome.blame() == "conversion in share");
  expect(outcome, 1, "at [1] it is 10000, and the original's 40000");
  CHECK(outcome.report["conversion"]["paired"] == 3);
  CHECK(outcome.report["outputs"][0]["drift"].get<double>() == doctest::Approx(3));
  CHECK(outcome.values("y")[1] == doctest::Approx(-0.2));
}

TEST_CASE("a constant that was only rounded has not changed") {
  const Outcome outcome =
      against(dividing(scalar(0.333251953125)), dividing(scalar(0.333251953125 + 1e-8)));
  CHECK(outcome.blame() == "agree");
  CHECK(outcome.report["conversion"]["constants"].empty());
}

TEST_CASE("an op that a converter replaced is blamed") {
  CHECK(against(dividing(scalar(2), "Sigmoid"), dividing(scalar(2))).blame() ==
        "conversion in active");
}

TEST_CASE("an overflow of a faithful conversion stays an overflow") {
  CHECK(against(dividing(scalar(0.01)), dividing(scalar(0.01)), fp16()).blame() ==
        "overflow in share");
}

TEST_CASE("constants that only share a name are not compared") {
  Model renumbered;
  renumbered.input("x", {"2"}).constant("scale", scalar(0)).constant("other", scalar(2));
  renumbered.op("active", "Max", {"x", "scale"}).op("share", "Div", {"active", "other"});
  const Outcome outcome =
      against(renumbered.op("y", "Neg", {"share"}).output("y"), dividing(scalar(2)));
  CHECK(outcome.blame() == "agree");
  CHECK(outcome.report["conversion"]["constants"].empty());
}

TEST_CASE("an original that lacks an output is refused by name") {
  expect(against(dividing(scalar(2)), Model().input("x", {"2"}).op("z", "Neg", {"x"}).output("z")),
         2, "has no tensor \"y\"");
}

TEST_CASE("a trace carries the original too") {
  const Scratch scratch;
  const std::string trace = scratch.path("bug.h5");
  REQUIRE(against(dividing(scalar(1)), dividing(scalar(4)), {"--trace", trace}).exit == 1);
  CHECK(run_file(trace).blame() == "conversion in share");
}

}  // namespace
}  // namespace opdiff::test
