#include <cmath>

#include "io/tensors/npz.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

// The squares of the features overflow in FP16, so that every score becomes 0.
Model scoring() {
  Model model;
  model.input("boxes", {"1", "4", "32"}).input("features", {"1", "1", "32"});
  model.op("square", "Mul", {"features", "features"}).op("size", "Sqrt", {"square"});
  return model.op("scores", "Div", {"features", "size"});
}

Model detector() { return scoring().op("all", "Concat", {"boxes", "scores"}, {{"axis", 1}}); }

NamedArrays picture() {
  return {{"boxes", noise({1, 4, 32}, 100, 600)}, {"features", noise({1, 1, 32}, 300, 400)}};
}

// "small" is 0 in FP16, and 1e-9 times the other operand's values in truth.
Model with_vanishing(const std::string& input, const Model::Names& sizes) {
  Model model;
  model.input(input, sizes).constant("tiny", scalar(1e-9));
  return model.op("small", "Mul", {input, "tiny"});
}

// A model that ends in "y", with a recording of that alone.
Outcome recorded_as(const Model& model, const Array& x, const Array& y) {
  const Scratch scratch;
  return with_json({"run", scratch.write("model.onnx", model.bytes()), "--precision", "fp16",
                    "--inputs", scratch.write("x.npz", io::format_npz({{"x", x}})), "--recorded",
                    scratch.write("y.npz", io::format_npz({{"y", y}}))});
}

TEST_CASE("a dead part is found beside a large one, and is named") {
  const Outcome outcome = run(detector().output("all"), picture(), fp16());
  CHECK(outcome.blame() == "overflow in square");
  expect(outcome, 1, "all, whose part scores is finite and wrong: drift 1,");
  CHECK(outcome.report["outputs"][0]["part"] == Json{{"tensor", "scores"}, {"size", 32}});
  CHECK(run(detector().output("all"), picture(), {"--precision", "bf16"}).blame() == "agree");
}

TEST_CASE("parts are followed through ops that move, pad, cast and quantise") {
  Model model = detector();
  model.constant("shape", integers({2}, {32, 5})).constant("pads", integers({4}, {0, 1, 0, 1}));
  model.constant("order", integers({3}, {5, 1, 0})).constant("step", scalar(1));
  model.op("turned", "Transpose", {"all"}, {{"perm", Ints{0, 2, 1}}});
  model.op("rows", "Reshape", {"turned", "shape"}).op("padded", "Pad", {"rows", "pads", "step"});
  model.op("some", "Gather", {"padded", "order"}, {{"axis", 1}});
  model.op("wide", "Cast", {"some"}, {{"to", f32}})
      .op("levels", "QuantizeLinear", {"wide", "step"});
  model.op("y", "DequantizeLinear", {"levels", "step"}).output("y");
  const Outcome outcome = run(model, picture(), fp16());
  CHECK(outcome.blame() == "overflow in square");
  CHECK(outcome.report["outputs"][0]["part"]["tensor"] == "scores");
}

TEST_CASE("parts are followed out of the branch that is taken") {
  Model joined;
  joined.op("both", "Concat", {"boxes", "scores"}, {{"axis", 1}}).output("both");
  const Model plain = Model().op("alone", "Identity", {"boxes"}).output("alone");
  Model model = scoring().constant("one", integers({}, {1}));
  model.op("yes", "Cast", {"one"}, {{"to", boolean}});
  model.op("y", "If", {"yes"},
           {{"then_branch", joined.as_attribute()}, {"else_branch", plain.as_attribute()}});
  CHECK(run(model.output("y"), picture(), fp16()).blame() == "overflow in square");
}

TEST_CASE("fix and reduce see a dead part") {
  const Scratch scratch;
  const std::string model = scratch.write("model.onnx", detector().output("all").bytes());
  const std::string inputs = scratch.write("inputs.npz", io::format_npz(picture()));
  const Words flags{model, "--inputs", inputs, "--target", "emulated", "--precision", "fp16", "-o"};
  const auto command = [&](const std::string& name, const std::string& written) {
    Words words = flags;
    words.insert(words.begin(), name);
    words.push_back(scratch.path(written));
    return with_json(words);
  };
  CHECK(command("fix", "fixed.onnx").report["keep_fp32"] == Words{"square", "size"});
  expect(command("reduce", "reduced"), 0, "overflow in square");
}

TEST_CASE("a part of under 16 elements is judged with its neighbours") {
  const auto verdict = [](int64_t count) {
    Model model = with_vanishing("x", {"n"});
    model.op("large", "Neg", {"x"}).op("y", "Concat", {"large", "small"}, {{"axis", 0}});
    return run(model.output("y"), {{"x", noise({count}, 1, 2)}}, fp16()).blame();
  };
  CHECK(verdict(15) == "agree");
  CHECK(verdict(16) == "underflow in small");
}

TEST_CASE("a few large values do not hide the part beside them") {
  Model model = with_vanishing("x", {"16"}).input("box", {"4"});
  model.op("y", "Concat", {"box", "small"}, {{"axis", 0}}).output("y");
  CHECK(run(model, {{"x", noise({16}, 1, 2)}, {"box", noise({4}, 100, 600)}}, fp16()).blame() ==
        "underflow in small");
}

TEST_CASE("a cache's old and new entries are no parts") {
  const auto verdict = [](const std::string& name, const Model::Names& sizes) {
    Model model = with_vanishing("x", {"1", "1", "16"}).input(name, sizes);
    model.op("y", "Concat", {name, "small"}, {{"axis", 1}}).output("y");
    return run(model, {{"x", noise({1, 1, 16}, 1, 2)}, {name, noise({1, 4, 16}, 1, 2)}}, fp16())
        .blame();
  };
  CHECK(verdict("past_key", {"1", "4", "16"}) == "agree");
  CHECK(verdict("old", {"1", "length", "16"}) == "agree");
  CHECK(verdict("boxes", {"1", "4", "16"}) == "underflow in small");
}

TEST_CASE("the steps of an unrolled loop are no parts") {
  Model model;
  model.input("x", {"16"}).constant("decay", scalar(1e-3)).op("first", "Mul", {"x", "decay"});
  model.op("second", "Mul", {"first", "decay"}).op("third", "Mul", {"second", "decay"});
  model.op("y", "Concat", {"first", "second", "third"}, {{"axis", 0}}).output("y");
  CHECK(run(model, {{"x", noise({16}, 1, 2)}}, fp16()).blame() == "agree");
}

TEST_CASE("padding is no part, and hides none") {
  const auto verdict = [](const std::string& data, double padding) {
    Model model = with_vanishing("x", {"16"}).constant("padding", filled({16}, padding));
    model.op("y", "Concat", {data, "padding"}, {{"axis", 0}}).output("y");
    return run(model, {{"x", noise({16}, 1, 2)}}, fp16()).blame();
  };
  CHECK(verdict("x", 1e-9) == "agree");
  CHECK(verdict("small", -1e4) == "underflow in small");
}

TEST_CASE("a part that has cancelled need only be finite") {
  Model model;
  model.input("x", {"50", "16"}).constant("axis", integers({1}, {0}));
  model.op("mean", "ReduceMean", {"x", "axis"}).op("centred", "Sub", {"x", "mean"});
  model.op("total", "ReduceSum", {"centred", "axis"});
  model.op("y", "Concat", {"mean", "total"}, {{"axis", 0}}).output("y");
  expect(run(model, {}, fp16()), 0, "16 elements in a part that is zero but for rounding");
}

TEST_CASE("a gradient is judged whole") {
  Model model = with_vanishing("seed", {"16"});
  model.op("y", "Concat", {"seed", "small"}, {{"axis", 0}}).output("y");
  const NamedArrays inputs{{"seed", noise({16}, 1, 2)}};
  CHECK(run(model, inputs, fp16()).blame() == "underflow in small");
  CHECK(run(model, inputs, fp16({"--gradient-seed", "seed"})).blame() == "agree");
}

TEST_CASE("a Sigmoid's result may be off by a hundredth of the tolerance") {
  // In FP16 the constant is 0, and so the logit is too low by 1.
  const auto judged = [](double logit) {
    Model model = with_vanishing("x", {"1"})
                      .constant("gain", scalar(1e4 * 10 / 3))
                      .constant("logit", scalar(logit));
    model.op("one", "Mul", {"small", "gain"}).op("sum", "Add", {"logit", "one"});
    model.op("p", "Sigmoid", {"sum"}).op("y", "Identity", {"p"}).output("y");
    return run(model, {{"x", floats({1}, {3e4})}}, fp16());
  };
  // The errors are 1.92e-4 and 2.12e-4.
  expect(judged(-9.1), 0, "not counting probabilities that are right to 0.0002");
  CHECK(judged(-9).blame() == "underflow in small");
}

TEST_CASE("a Softmax's errors are summed over its row") {
  // Every probability is 1e-4, and an output shows only some of each row.
  const auto verdict = [](int64_t rows, int64_t columns, int axis) {
    Model model;
    model.input("x", {"a", "b"})
        .constant("from", integers({2}, {0, 0}))
        .constant("to", integers({2}, {rows, columns}));
    model.op("p", "Softmax", {"x"}, {{"axis", axis}})
        .op("y", "Slice", {"p", "from", "to"})
        .output("y");
    const Array x = filled(axis == 0 ? Shape{10'000, 4} : Shape{4, 10'000}, 0);
    return recorded_as(model, x, filled({rows, columns}, 0)).report["outputs"][0]["drift"];
  };
  CHECK(verdict(4, 1, 1) == 0);
  CHECK(verdict(1, 4, 1) == 1);
  CHECK(verdict(4, 1, 0) == 1);
  CHECK(verdict(1, 4, 0) == 0);
}

}  // namespace
}  // namespace opdiff::test
