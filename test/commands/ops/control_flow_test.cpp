#include "test/support/command.h"

namespace opdiff::test {
namespace {

using Values = std::vector<double>;

// The start of a body that carries one value.
Model body(const std::string& carried) {
  return Model()
      .input(carried + "_turn", {}, i64)
      .input(carried + "_go", {}, boolean)
      .input(carried, {});
}

Model branch(const std::string& name, const std::string& type) {
  return Model().op(name, type, {"x"}).output(name);
}

Model choice() {
  Model model;
  model.input("x", {}).constant("limit", scalar(2048)).op("large", "Greater", {"x", "limit"});
  return model
      .op("y", "If", {"large"},
          {{"then_branch", branch("negate", "Neg").as_attribute()},
           {"else_branch", branch("exponential", "Exp").as_attribute()}})
      .output("y");
}

// Adds 1 until the value reaches the limit.
Model counting_to(double limit) {
  Model step = body("v").op("next", "Add", {"v", "one"}).op("more", "Less", {"next", "limit"});
  step.output("more").output("next");
  Model model;
  model.input("x", {}).constant("one", scalar(1)).constant("limit", scalar(limit));
  model.constant("yes", convert_array(scalar(1), DType::boolean));
  return model.op("y", "Loop", {"", "yes", "x"}, {{"body", step.as_attribute()}}).output("y");
}

TEST_CASE("an If runs one branch, and lists the other as not judged") {
  const Outcome outcome = run(choice(), {{"x", scalar(4000)}}, fp16());
  CHECK(outcome.values("y") == Values{-4000});
  CHECK(outcome.report["not_judged"][0]["ops"] == Words{"exponential"});
  CHECK(outcome.exit == 0);
}

TEST_CASE("a culprit inside a branch is named") {
  CHECK(run(choice(), {{"x", scalar(20)}}, fp16()).blame() == "overflow in exponential");
}

TEST_CASE("a flipped predicate blames the rounding, not the branch that was taken") {
  const Outcome outcome = run(choice(), {{"x", scalar(2048.5)}}, fp16());
  CHECK(outcome.blame() == "rounding in large");
  CHECK(outcome.says("the target takes the other branch"));
  CHECK(outcome.op("negate")["outputs"][0]["target"].is_null());
}

TEST_CASE("a Loop carries and stacks its values, even for no iterations") {
  const Model step =
      body("v").op("twice", "Add", {"v", "v"}).output("v_go").output("twice").output("v");
  Model model;
  model.input("n", {}, i64).constant("one", scalar(1));
  model.op("y", "Loop", {"n", "", "one"}, {{"body", step.as_attribute()}}, {"all"})
      .output("y")
      .output("all");
  const Outcome three = run(model, {{"n", integers({}, {3})}});
  CHECK(three.values("y") == Values{8});
  CHECK(three.values("all") == Values{1, 2, 4});
  CHECK(three.op("twice")["outputs"][0]["target"]["mean"] == doctest::Approx(14.0 / 3));
  const Outcome none = run(model, {{"n", integers({}, {0})}});
  CHECK(none.values("y") == Values{1});
  CHECK(none.saved.at("all").shape == Shape{0});

  // The replays stack the target's early values with the reference's later ones.
  const Outcome overflowing = run(model, {{"n", integers({}, {20})}}, fp16());
  CHECK(overflowing.report["culprit"]["iterations"] == Ints{15});
}

TEST_CASE("a culprit in nested loops has an iteration for each") {
  const Model inner = body("w").op("twice", "Add", {"w", "w"}).output("w_go").output("twice");
  Model outer = body("v").op("inner", "Loop", {"six", "", "v"}, {{"body", inner.as_attribute()}});
  outer.output("v_go").output("inner");
  Model model;
  model.input("x", {}).constant("six", integers({}, {6}));
  model.op("y", "Loop", {"six", "", "x"}, {{"body", outer.as_attribute()}}).output("y");
  // The 16th doubling of 1 overflows: 16 = 2 * 6 + 4.
  const Outcome outcome = run(model, {{"x", scalar(1)}}, fp16());
  CHECK(outcome.report["culprit"]["iterations"] == Ints{2, 3});
  expect(outcome, 1, "overflow in twice (Add) in iteration 2, inner iteration 3");
}

TEST_CASE("a loop that never ends on the target alone is a divergence") {
  // FP16 has no 2049, so the count sticks at 2048.
  const Outcome outcome = run(counting_to(2060), {{"x", scalar(2040)}}, fp16());
  CHECK(outcome.exit == 1);
  CHECK(outcome.says("fails on the target alone: it has not ended after"));
  CHECK(outcome.says("the target stays in the loop after the reference has left"));
  CHECK(outcome.blame() == "rounding in next");
}

TEST_CASE("a loop that never ends on the reference is a limit") {
  expect(run(counting_to(1e9), {{"x", scalar(0)}}, {"--max-iterations", "50"}), 3,
         "y (Loop): it has not ended after 50 iterations, which is --max-iterations");
}

TEST_CASE("a loop that must pass the limit is refused before it runs") {
  const auto repeating = [](int64_t count) {
    Model body;
    body.input("turn", {}, i64).input("go", {}, boolean).input("value", {});
    body.op("on", "Identity", {"go"}).op("next", "Neg", {"value"}).output("on").output("next");
    Model model;
    model.input("x", {}).constant("count", integers({}, {count}));
    model.op("y", "Loop", {"count", "", "x"}, {{"body", body.as_attribute()}}).output("y");
    return run(model, {}, {"--max-iterations", "50"});
  };
  CHECK(repeating(50).exit == 0);
  expect(repeating(51), 3, "y (Loop): it would not end within 50 iterations");
}

TEST_CASE("an unsupported op matters only in the branch that is taken") {
  Model model;
  model.input("x", {}).input("c", {}, boolean);
  model.op("y", "If", {"c"},
           {{"then_branch", branch("plain", "Abs").as_attribute()},
            {"else_branch", branch("warp", "Warp").as_attribute()}});
  CHECK(run(model.output("y"), {}, {"--range", "c=1:1"}).blame() == "agree");
  CHECK(run(model, {}, {"--range", "c=0:0"}).blame() == "incomplete");
}

}  // namespace
}  // namespace opdiff::test
