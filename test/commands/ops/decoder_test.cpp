// Padding, caches, and the sizes that go with them.

#include "test/support/command.h"

namespace opdiff::test {
namespace {

// The squares overflow where x is 300.
Model squares_with_mask(const Model::Names& sizes, const Model::Names& mask_sizes) {
  Model model;
  model.input("x", sizes).input("attention_mask", mask_sizes, i64);
  return model.op("y", "Mul", {"x", "x"}).output("y");
}

Outcome masked(const Array& x, const Array& mask, const Words& flags) {
  const auto names = [](const Array& array) {
    Model::Names sizes;
    for (const int64_t size : array.shape) sizes.push_back(std::to_string(size));
    return sizes;
  };
  return run(squares_with_mask(names(x), names(mask)), {{"x", x}, {"attention_mask", mask}},
             fp16(flags));
}

TEST_CASE("a run that diverges only at padded positions says so, and agrees with the mask") {
  const Array x = floats({2, 2, 1}, {300, 1, 2, 3});
  const Outcome plain = masked(x, integers({2, 2}, {0, 1, 1, 1}), {});
  expect(plain, 1, "It diverges only at padded positions");
  const Words flags = plain.report["cure"]["flags"];
  CHECK(flags == Words{"--output-mask", "y=attention_mask"});
  expect(masked(x, integers({2, 2}, {0, 1, 1, 1}), flags), 0,
         "1 element where attention_mask is zero");
  CHECK(masked(x, integers({2, 2}, {1, 0, 1, 1}), flags).blame() == "overflow in y");
  CHECK(!masked(x, integers({2, 2}, {1, 0, 1, 1}), {}).says("padded"));
}

TEST_CASE("a mask finds the positions of a cache, of new tokens and of an image") {
  const Words flags{"--output-mask", "*=attention_mask"};
  const auto agrees = [&](const Array& x, const Array& mask) {
    return masked(x, mask, flags).exit == 0;
  };
  // As many heads as positions.
  CHECK(agrees(floats({1, 2, 2, 1}, {300, 1, 300, 1}), integers({1, 2}, {0, 1})));
  CHECK(!agrees(floats({1, 2, 2, 1}, {300, 300, 1, 1}), integers({1, 2}, {0, 1})));
  CHECK(agrees(floats({1, 2, 1}, {300, 1}), integers({1, 4}, {1, 1, 0, 1})));
  CHECK(!agrees(floats({1, 2, 1}, {300, 1}), integers({1, 4}, {0, 0, 1, 1})));
  CHECK(agrees(floats({1, 3, 1, 2}, {1, 300, 1, 300, 1, 300}), integers({1, 1, 2}, {1, 0})));
}

TEST_CASE("a mask that cannot apply is refused") {
  const Array x = floats({2, 2}, {1, 2, 3, 4});
  const Array mask = integers({2}, {1, 0});
  expect(masked(x, integers({3}, {1, 1, 1}), {"--output-mask", "y=attention_mask"}), 2,
         "does not fit output");
  expect(masked(x, integers({2}, {0, 0}), {"--output-mask", "y=attention_mask"}), 2,
         "hides all of output");
  expect(masked(x, mask, {"--output-mask", "z=attention_mask"}), 2, "no output is called \"z\"");
  expect(masked(x, mask, {"--output-mask", "y=y"}), 2, "no input with data");
  expect(masked(x, mask, {"--output-mask", "y"}), 2, "OUTPUT=INPUT");
}

// It fails unless the mask is as long as the cache and the new positions together.
Model cached(const std::string& total, const std::string& past = "past_length",
             const std::string& fresh = "length") {
  Model model;
  model.input("mask", {total}, i64).input("cache", {past}, i64).input("position_ids", {fresh}, i64);
  model.op("all", "Concat", {"cache", "position_ids"}, {{"axis", 0}});
  return model.op("y", "Mul", {"all", "mask"}).output("y");
}

TEST_CASE("the names of dimensions tell how they relate") {
  const Words sizes{"--dim", "past_length=2", "--dim", "length=3"};
  for (const char* total :
       {"past_length + length", "total_length", "past_length + 1", "length*2 - 1"})
    CHECK(run(cached(total), {}, sizes).values("y") == std::vector<double>{1, 1, 2, 3, 4});
  CHECK(run(cached("s1 + s0", "s0", "s1"), {}).values("y").back() == 31);
  const Outcome solved =
      run(cached("total_length"), {{"mask", integers({3}, {1, 1, 1})}}, {"--dim", "length=1"});
  CHECK(solved.values("y") == std::vector<double>{1, 1, 2});
  expect(run(cached("total_length"), {}, {"--dim", "total_length=1", "--dim", "length=2"}), 2,
         "leave -1");
}

TEST_CASE("the op that only tips a value over a step is not said to dominate") {
  // Each 1/2048 is a tie that FP16 drops from 1, and 1/32768 is lost too. Only all three pass the
  // edge.
  Model model;
  model.input("x", {"1"}).constant("tie", scalar(0x1p-11)).constant("speck", scalar(0x1p-15));
  model.op("first", "Add", {"x", "tie"}).op("second", "Add", {"first", "tie"});
  model.op("third", "Add", {"second", "speck"}).constant("edge", scalar(1 + 0x1p-16));
  model.op("y", "Greater", {"third", "edge"}).output("y");
  const Outcome outcome = run(model, {{"x", floats({1}, {1})}}, fp16());
  CHECK(outcome.blame() == "rounding in third");
  CHECK(outcome.report["culprit"]["dominates"] == false);
  expect(outcome, 1, "which tips y (Greater) over a step");
}

}  // namespace
}  // namespace opdiff::test
