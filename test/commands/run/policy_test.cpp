#include <set>

#include "core/text.h"
#include "test/support/targets.h"
#include "test/support/text_graph.h"

namespace opdiff::test {
namespace {

using OpSet = std::set<std::string>;

OpSet converted_in(const std::string& model, Words flags) {
  flags.insert(flags.begin(), {"inspect", model, "--json", "-"});
  const Outcome outcome = call(flags);
  INFO(outcome.error);
  REQUIRE(outcome.exit == 0);
  return Json::parse(outcome.out)["converted"];
}

OpSet converted_in(const Model& model, const Words& flags) {
  const Scratch scratch;
  return converted_in(scratch.write("model.onnx", model.bytes()), flags);
}

Model two_products() {
  Model model;
  model.input("x", {"2", "2"}).op("first", "MatMul", {"x", "x"}).op("squash", "Tanh", {"first"});
  model.op("second", "MatMul", {"squash", "x"}).op("relu", "Relu", {"second"});
  return model.op("exp", "Exp", {"relu"}).op("y", "Neg", {"exp"}).output("y");
}

TEST_CASE("tf-amp-2.22 converts the ops that the pass of that TensorFlow did") {
  const auto lines = [](const std::string& name) {
    const std::string text = read_file(project_file("test/data/tf/" + name));
    const std::vector<std::string_view> words = words_of(text, "\n");
    return OpSet(words.begin(), words.end());
  };
  Words flags{"--policy", "tf-amp-2.22"};
  for (const std::string& name : lines("amp_outputs.txt"))
    flags.insert(flags.end(), {"--outputs", name});
  const OpSet ours = converted_in(project_file("test/data/tf/amp.pb"), flags);
  const OpSet theirs = lines("amp_converted.txt");
  Words differing;
  std::ranges::set_symmetric_difference(ours, theirs, std::back_inserter(differing));
  CHECK(listed(differing, 50) == "");
}

TEST_CASE("tf-amp paints an ONNX graph, less what is kept or moved to another list") {
  const Words amp{"--policy", "tf-amp"};
  CHECK(converted_in(two_products(), amp) == OpSet{"first", "squash", "second", "relu"});
  CHECK(converted_in(two_products(), {"--policy", "tf-amp", "--keep-fp32", "first"}) ==
        OpSet{"squash", "second", "relu"});
  const Variable added("TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_DENYLIST_ADD", "Tanh");
  const Variable removed("TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_INFERLIST_REMOVE", "Tanh");
  CHECK(converted_in(two_products(), amp) == OpSet{"first", "second", "relu"});
}

TEST_CASE("only the newer pass converts an infer op that no allowed op follows") {
  Model model;
  model.input("x", {"2", "2"}).op("dense", "MatMul", {"x", "x"}).op("squash", "Tanh", {"dense"});
  model.op("y", "Exp", {"squash"}).output("y");
  CHECK(converted_in(model, {"--policy", "tf-amp"}) == OpSet{"dense"});
  CHECK(converted_in(model, {"--policy", "tf-amp-2.22"}) == OpSet{"dense", "squash"});
}

TEST_CASE("an op on two of TensorFlow's lists is an error") {
  const Variable added("TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_DENYLIST_ADD", "MatMul");
  expect(run(two_products(), {}, {"--policy", "tf-amp"}), 2, "MatMul");
}

TEST_CASE("torch-amp gives an op its widest input's type, which a number does not widen") {
  Model model = two_products();
  model.constant("half", scalar(0.5)).op("scaled", "Mul", {"second", "half"}).output("scaled");
  model.op("residual", "Add", {"second", "x"}).output("residual");
  CHECK(converted_in(model, {"--policy", "torch-amp"}) ==
        OpSet{"first", "squash", "second", "relu", "scaled"});
}

TEST_CASE("torch-amp paints a TensorFlow graph") {
  TextGraph graph;
  graph.input("x", {2, 2}).op("dense", "MatMul", {"x", "x"}).op("y", "Softmax", {"dense"});
  const Outcome outcome = run(graph, {}, {"--policy", "torch-amp", "--precision", "bf16"});
  CHECK(outcome.op("dense")["precision"] == "bf16");
  CHECK(outcome.op("y")["precision"] == "fp32");
}

TEST_CASE("a graph that TensorFlow has rewritten runs as it stands") {
  const std::string cast = "x-0-CastToFp16-AutoMixedPrecision";
  TextGraph graph;
  graph.input("x", {2, 2}).op("wide", "MatMul", {"x", "x"}).op("y", "Neg", {"wide"});
  graph.node(cast, "Cast", {"x"}, {{"SrcT", "type: DT_FLOAT"}, {"DstT", "type: DT_HALF"}});
  graph.node("narrow", "MatMul", {cast, cast}, {{"T", "type: DT_HALF"}});
  const Outcome outcome = run(graph, {}, {"--policy", "tf-amp"});
  expect(outcome, 0, "runs as it stands");
  CHECK(outcome.op("wide")["precision"] == "fp32");
  CHECK(outcome.op("narrow")["precision"] == "fp16");
}

}  // namespace
}  // namespace opdiff::test
