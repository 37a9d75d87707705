// What counts in an output, and so what is no cause for alarm.

#include "test/support/command.h"

namespace opdiff::test {
namespace {

TEST_CASE("a mask that becomes -inf raises no alarm, in a Softmax or in an output") {
  Model model;
  model.input("x", {"3"})
      .constant("mask", floats({3}, {0, 0, -1e9}))
      .op("masked", "Add", {"x", "mask"});
  const Outcome outcome =
      run(model.op("y", "Softmax", {"masked"}).output("y").output("masked"), {}, fp16());
  expect(outcome, 0, "not counting a mask's constant in 1 element");
  CHECK(outcome.findings() == Words{"harmless overflow in masked"});
}

TEST_CASE("a value that is whole but for a constant's digits truncates as in FP32") {
  Model model;
  model.input("x", {"3"}).constant("unit", scalar(std::log(16) / 8)).op("log", "Log", {"x"});
  model.op("scaled", "Div", {"log", "unit"}).op("y", "Cast", {"scaled"}, {{"to", i64}}).output("y");
  const Outcome buckets = run(model, {{"x", floats({3}, {2, 3, 4})}});
  CHECK(buckets.values("y") == std::vector<double>{2, 3, 4});
  CHECK(buckets.exit == 0);

  const Model floor = Model().input("x", {}).op("y", "Floor", {"x"}).output("y");
  CHECK(run(floor, {{"x", scalar(2 - 0x1p-23)}}).values("y") == std::vector<double>{1});
}

TEST_CASE("--tolerance moves the verdict") {
  const Model model = Model().input("x", {}).op("y", "Abs", {"x"}).output("y");
  const NamedArrays inputs{{"x", scalar(2049)}};  // off by 1 / 2049 = 0.000488
  CHECK(run(model, inputs, fp16({"--tolerance", "0.00049"})).exit == 0);
  CHECK(run(model, inputs, fp16({"--tolerance", "0.00048"})).exit == 1);
}

TEST_CASE("a near tie may flip, with the label that is looked up from it") {
  Model model;
  model.input("x", {"2"}).constant("labels", integers({2}, {70, 80})).op("best", "ArgMax", {"x"});
  model.op("y", "Gather", {"labels", "best"}).output("y");
  expect(run(model, {{"x", floats({2}, {1, 1.0001})}}, fp16()), 0,
         "flip between nearly equal values");
}

TEST_CASE("a flip between distant values counts") {
  const Model model = Model().input("x", {"2"}).op("y", "ArgMax", {"x"}).output("y");
  CHECK(run(model, {{"x", floats({2}, {1e5, 2e5})}}, fp16()).blame() == "overflow in y");
}

TEST_CASE("near ties may change a TopK's order") {
  Model model;
  model.input("x", {"2", "3"}).constant("k", integers({1}, {2}));
  model.op("values", "TopK", {"x", "k"}, {}, {"indices"}).output("values").output("indices");
  CHECK(run(model, {{"x", floats({2, 3}, {3, 2, 1, 5, 0, 5.001})}}, fp16()).blame() == "agree");
}

TEST_CASE("an output that is zero but for rounding need only be finite") {
  Model model;
  model.input("x", {"999"}).op("mean", "ReduceMean", {"x"}).op("centred", "Sub", {"x", "mean"});
  model.op("total", "ReduceSum", {"centred"}).op("y", "Neg", {"total"}).output("y");
  expect(run(model, {}, fp16()), 0, "zero but for rounding");
}

TEST_CASE("an output that is merely small still counts") {
  Model model;
  model.input("x", {"1", "2"})
      .constant("w", floats({2, 1}, {0, 1e-9}))
      .op("y", "MatMul", {"x", "w"});
  CHECK(run(model.output("y"), {{"x", floats({1, 2}, {1e4, 1})}}, fp16()).blame() ==
        "underflow in y");
}

TEST_CASE("unsupported ops are all named, and the ops before them are judged") {
  Model model;
  model.input("x", {}).op("square", "Mul", {"x", "x"}).op("warp", "Warp", {"square"});
  model.op("after", "Abs", {"warp"}).op("odd", "Abs", {"after"}, {{"shiny", 1}}).output("odd");
  const Outcome sound = run(model, {{"x", scalar(3)}}, fp16());
  expect(sound, 3, "Abs is unsupported (attribute \"shiny\"): odd");
  CHECK(sound.report["unsupported"][0]["ops"] == Words{"warp"});
  CHECK(sound.report["not_judged"][1]["ops"] == Words{"after"});
  CHECK(run(model, {{"x", scalar(300)}}, fp16()).blame() == "overflow in square");
  CHECK(run(model, {{"x", scalar(3)}}, {"--outputs", "square"}).blame() == "agree");
}

TEST_CASE("NaN that only an unsupported op reads does not make the model invalid") {
  Model model = Model().input("x", {}).op("log", "Log", {"x"}).op("y", "NanToNum", {"log"});
  CHECK(run(model.output("y"), {{"x", scalar(-1)}}).blame() == "incomplete");
}

TEST_CASE("an op beyond --max-memory is named, and the rest runs") {
  Model model;
  model.input("x", {})
      .constant("size", integers({1}, {1'000'000}))
      .op("huge", "Expand", {"x", "size"});
  model.op("small", "Abs", {"x"}).output("huge").output("small");
  const Outcome outcome = run(model, {}, {"--max-memory", "1M"});
  expect(outcome, 3, "huge (Expand): it needs 7.63 MiB of memory");
  CHECK(outcome.report["outputs"][0]["name"] == "small");
}

}  // namespace
}  // namespace opdiff::test
