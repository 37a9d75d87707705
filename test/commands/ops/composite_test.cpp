// Scan, sequences and a model's own functions.

#include <fmt/format.h>
#include <onnx.pb.h>

#include "io/tensors/npz.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

// The running product of x's columns, from the last to the first.
Model scanning() {
  Model body;
  body.input("product", {"1"}).input("factor", {"1"}).op("more", "Mul", {"product", "factor"});
  body.op("copy", "Identity", {"more"}).output("more").output("copy");
  Model model;
  model.input("x", {"1", "n"}).constant("one", floats({1}, {1}));
  model.op("last", "Scan", {"one", "x"},
           {{"body", body.as_attribute()},
            {"num_scan_inputs", 1},
            {"scan_input_axes", Ints{1}},
            {"scan_input_directions", Ints{1}},
            {"scan_output_axes", Ints{-1}},
            {"scan_output_directions", Ints{1}}},
           {"all"});
  return model.output("all");
}

TEST_CASE("Scan follows its axes and directions, and names the step that fails") {
  const NamedArrays inputs{{"x", floats({1, 4}, {2, 100, 100, 10})}};
  const Outcome outcome = run(scanning(), inputs, fp16());
  CHECK(outcome.saved.at("all").shape == Shape{1, 4});
  CHECK(outcome.values("all") == std::vector<double>{2e5, 1e5, 1000, 10});
  CHECK(outcome.blame() == "overflow in more");
  CHECK(outcome.report["culprit"]["iterations"] == Ints{2});
}

TEST_CASE("a model with Scan can be fixed and reduced") {
  const Scratch scratch;
  const Words data =
      fp16({scratch.write("model.onnx", scanning().bytes()), "--inputs",
            scratch.write("inputs.npz", io::format_npz({{"x", floats({1, 3}, {100, 100, 10})}}))});
  for (const std::string command : {"fix", "reduce"}) {
    Words words{command, "-o", scratch.path(command)};
    words.insert(words.end(), data.begin(), data.end());
    expect(with_json(words), 0, command == "fix" ? "WRITTEN" : "Reduced to 1 op");
  }
}

// It takes a sequence, squares each item, and gives a sequence.
Model mapping() {
  Model body;
  body.input("item", {"n"}).op("square", "Mul", {"item", "item"}).output("square");
  Model model;
  onnx::TypeProto& type = *model.input("items", {"n"}).proto().mutable_input(0)->mutable_type();
  const onnx::TypeProto item = std::exchange(type, {});
  *type.mutable_sequence_type()->mutable_elem_type() = item;
  return model.op("y", "SequenceMap", {"items"}, {{"body", body.as_attribute()}}).output("y");
}

TEST_CASE("a sequence goes in and out by its items, is judged, and survives a trace") {
  const Scratch scratch;
  const Outcome outcome =
      run(mapping(), {{"items[1]", floats({2}, {3, 300})}, {"items[0]", floats({1}, {2})}},
          fp16({"--trace", scratch.path("bug.h5")}));
  CHECK(outcome.blame() == "overflow in square");
  CHECK(outcome.values("y[0]") == std::vector<double>{4});
  CHECK(run_file(scratch.path("bug.h5")).values("y[1]") == std::vector<double>{9, 90000});
  CHECK(run(mapping(), {{"items", floats({2, 1}, {2, 5})}}).values("y[1]") ==
        std::vector<double>{25});
  expect(run(mapping(), {{"items[1]", floats({1}, {2})}}), 2, "lacks its item \"items[0]\"");
}

TEST_CASE("NaN is traced into a sequence and out of it") {
  const NamedArrays items{{"items[0]", floats({1}, {2})}, {"items[1]", floats({2}, {3, NAN})}};
  CHECK(run(mapping(), items).blame() == "invalid in items[1]");
  Model model;
  model.input("x", {"2"}).op("root", "Sqrt", {"x"}).op("y", "SplitToSequence", {"root"});
  CHECK(run(model.output("y"), {{"x", floats({2}, {4, -1})}}).blame() == "invalid in root");
  Model constant;
  constant.constant("c", floats({2}, {4, NAN})).op("y", "SplitToSequence", {"c"});
  CHECK(run(constant.output("y"), {}).blame() == "invalid in y");
}

TEST_CASE("the items of a sequence can be erased and joined") {
  Model model;
  model.input("x", {"5"}).constant("two", integers({}, {2})).constant("middle", integers({}, {-2}));
  model.op("parts", "SplitToSequence", {"x", "two"})
      .op("fewer", "SequenceErase", {"parts", "middle"});
  model.op("y", "ConcatFromSequence", {"fewer"}, {{"axis", 0}}).output("y");
  CHECK(run(model, {{"x", floats({5}, {1, 2, 3, 4, 5})}}).values("y") ==
        std::vector<double>{1, 2, 5});
}

// Its function is a LeakyRelu, or `inner_type`, whose slope is 2 unless a caller gives one.
Outcome with_function(const std::string& inner_type, double x) {
  Model model;
  model.input("x", {"1"})
      .op("first", "Steep", {"x"})
      .op("y", "Steep", {"first"}, {{"slope", 100.0}});
  onnx::ModelProto proto;
  REQUIRE(proto.ParseFromString(model.output("y").bytes()));
  onnx::FunctionProto& function = *proto.add_functions();
  function.set_name("Steep");
  function.add_input("in");
  function.add_output("out");
  Model body;
  *function.add_attribute_proto() =
      body.op("unused", "Elu", {}, {{"slope", 2.0}}).last_node().attribute(0);
  *function.add_node() = body.op("inner", inner_type, {"in"}).last_node();
  onnx::AttributeProto& slope = *function.mutable_node(0)->add_attribute();
  slope.set_name("alpha");
  slope.set_ref_attr_name("slope");
  *function.add_node() = body.op("out", "Identity", {"inner"}).last_node();
  const Scratch scratch;
  return run_file(scratch.write("model.onnx", proto.SerializeAsString()),
                  fp16({"--range", fmt::format("x={0}:{0}", x)}));
}

TEST_CASE("a function takes its caller's attributes, and lends its ops the caller's name") {
  CHECK(with_function("LeakyRelu", -1).values("y") == std::vector<double>{-200});
  CHECK(with_function("LeakyRelu", -1000).blame() == "overflow in y/inner");
  expect(with_function("Steep", 1), 2, "its functions call themselves");
}

TEST_CASE("noise is the same on both sides, and has the mean and scale asked for") {
  Model model;
  model.input("x", {"4096"}).op("y", "RandomNormalLike", {"x"}, {{"mean", 5.0}, {"scale", 0.5}});
  const Outcome outcome = run(model.output("y"), {});
  CHECK(outcome.blame() == "agree");
  double squares = 0;
  for (const double value : outcome.values("y")) squares += (value - 5) * (value - 5) / 4096;
  // Four deviations of the estimate.
  CHECK(std::abs(squares - 0.25) < 0.023);
}

TEST_CASE("a uint64 beyond int64 is refused where its order would matter") {
  Model model;
  model.input("x", {"1"}, i64)
      .op("wide", "Cast", {"x"}, {{"to", 13}})
      .op("y", "Max", {"wide", "wide"});
  CHECK(run(model.output("y"), {{"x", integers({1}, {5})}}).values("y") == std::vector<double>{5});
  expect(run(model, {{"x", integers({1}, {-1})}}), 3, "a uint64 of 2^63 or more");
}

}  // namespace
}  // namespace opdiff::test
