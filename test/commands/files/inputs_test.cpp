#include "io/tensors/npy.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

using Values = std::vector<double>;

Model difference() {
  return Model()
      .input("a:0", {"n"})
      .input("b", {"n"})
      .op("d", "Sub", {"a:0", "b"})
      .op("y", "Neg", {"d"})
      .output("y");
}

TEST_CASE("tensors go by name, or else by position") {
  const Array five = filled({1}, 5);
  const Array two = filled({1}, 2);
  CHECK(run(difference(), {{"b", two}, {"a", five}}).values("y") == Values{-3});
  CHECK(run(difference(), {{"arr_0", five}, {"arr_1", two}}).values("y") == Values{-3});

  const Scratch scratch;
  const std::string first = scratch.write("lr=1.npy", io::format_npy(five));
  const std::string second = scratch.write("b.npy", io::format_npy(two));
  CHECK(run(difference(), {}, {"--inputs", second, "--inputs", "a=" + first}).values("y") ==
        Values{-3});
  expect(run(difference(), {}, {"--inputs", first, "--inputs", first, "--inputs", first}), 2,
         "more unnamed tensors");
  expect(run(difference(), {{"b", two}}, {"--inputs", "b=" + first}), 2, "is given twice");
}

TEST_CASE("feeding an inner tensor cuts the graph there") {
  const Scratch scratch;
  const Outcome outcome =
      run(difference(), {}, {"--inputs", "d=" + scratch.write("d.npy", io::format_npy(scalar(4)))});
  CHECK(outcome.values("y") == Values{-4});
  CHECK(outcome.report["ops"].size() == 1);
  CHECK(outcome.report["notes"].empty());
}

TEST_CASE("a name that matches nothing is an error only while an input has no data") {
  const Array x = filled({1}, 1);
  expect(run(difference(), {{"a", x}, {"c", x}}), 2,
         R"(input "b" has no data, and no input is called "c")");
  expect(run(difference(), {{"a", x}, {"b", x}, {"y", x}}), 0, "Ignored");
}

TEST_CASE("inputs take the declared type before either side sees them") {
  const Model model = Model().input("x", {"2"}, i32).op("y", "Abs", {"x"}).output("y");
  const Outcome outcome = run(model, {{"x", floats({2}, {1, 2.5})}});
  CHECK(outcome.values("y") == Values{1, 2});
  expect(outcome, 0, "from float32 to int32 changed 1 value");
  expect(run(model, {{"x", filled({3}, 1)}}), 2, "has shape [3], but the model expects [2]");
}

TEST_CASE("generated integers are valid ids, masks of ones and counted positions") {
  Model model;
  model.input("ids", {"1", "500"}, i64)
      .input("attention_mask", {"3"}, i64)
      .input("position_ids", {"2", "2"}, i64);
  model.constant("table", filled({7, 2}, 1))
      .op("flat", "Flatten", {"ids"})
      .op("y", "Gather", {"table", "flat"});
  const Outcome outcome =
      run(model.output("y").output("attention_mask").output("position_ids"), {});
  CHECK(outcome.target_max("flat") == 6);
  CHECK(outcome.op("flat")["outputs"][0]["target"]["min"] == 0);
  CHECK(outcome.values("attention_mask") == Values{1, 1, 1});
  CHECK(outcome.values("position_ids") == Values{0, 1, 0, 1});
  expect(outcome, 0, "Random data can hide or invent an overflow");
}

TEST_CASE("flags set a generated input's shape, range and seed") {
  const auto shape = [](const Words& flags) {
    return run(difference(), {}, flags).saved.at("y").shape;
  };
  CHECK(shape({"--dim", "n=3"}) == Shape{3});
  CHECK(shape({"--shape", "b=4"}) == Shape{4});
  CHECK(shape({"--shape", "a:0:[5]"}) == Shape{5});
  CHECK(run(difference(), {{"b", filled({6}, 1)}}).saved.at("y").shape == Shape{6});

  const Values ranged =
      run(difference(), {}, {"--range", "a=-9:-8", "--range", "b:[0,0]"}).values("y");
  CHECK(std::ranges::min(ranged) >= 8);
  CHECK(std::ranges::max(ranged) <= 9);
  CHECK(run(difference(), {}).values("y") == run(difference(), {}, {"--seed", "0"}).values("y"));
  CHECK(run(difference(), {}).values("y") != run(difference(), {}, {"--seed", "1"}).values("y"));
}

TEST_CASE("when a guessed size fails, the error lists the guesses as flags") {
  Model model;
  model.input("x", {"batch", "width"}).input("z", {"?"}).constant("w", filled({5, 1}, 1));
  const Outcome outcome = run(model.op("y", "MatMul", {"x", "w"}).output("y").output("z"), {});
  expect(outcome, 2, "node \"y\" (MatMul) on [1,224], [5,1]: cannot multiply");
  expect(outcome, 2, "--dim batch=1 --dim width=224 --shape z=16");
}

TEST_CASE("bad flags for generated inputs are refused") {
  const auto with = [](const Words& flags) { return run(difference(), {}, flags); };
  expect(with({"--dim", "m=3"}), 2, "no input has a dimension \"m\"");
  expect(with({"--dim", "n=3", "--shape", "b=4"}), 2, "--dim n=3 contradicts input \"b\"");
  expect(with({"--shape", "b=2x"}), 2, "--shape takes NAME=1x3x224x224");
  expect(with({"--shape", "b=2x2"}), 2, "but the model expects [n]");
  expect(with({"--range", "b=2:1"}), 2, "LO no more than HI");
  expect(with({"--range", "d=0:1"}), 2, "\"d\" is no input");
  expect(with({"--dim", "n=4000000000000"}), 3, "of memory");
}

}  // namespace
}  // namespace opdiff::test
