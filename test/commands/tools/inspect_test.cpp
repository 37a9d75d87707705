// `opdiff inspect`, and `opdiff diff` of graphs.

#include "test/support/text_graph.h"

namespace opdiff::test {
namespace {

Outcome diff_graphs(const std::string& first, const std::string& second) {
  const Scratch scratch;
  return with_json({"diff", scratch.write("a", first), scratch.write("b", second)});
}

struct Layer {
  std::string prefix;
  double weight = 2;
  std::string activation = "Softmax";
  int axis = 0;

  std::string bytes() const {
    Model model;
    model.input("x", {"2", "2"}).constant(prefix + "w", filled({2, 2}, weight));
    model.op(prefix + "dense", "MatMul", {"x", prefix + "w"});
    model.op(prefix + "act", activation, {prefix + "dense"}, {{"axis", axis}});
    return model.op("y", "Neg", {prefix + "act"}).output("y").bytes();
  }
};

TEST_CASE("inspect lists every unsupported type and every malformed node at once") {
  TextGraph graph;
  graph.input("x", {2}).op("a", "Warp", {"x"}).op("b", "Warp", {"a"}).op("c", "Weft", {"b"});
  graph.node("untyped", "Relu", {"x"}, {}).op("lost", "Neg", {"nowhere"});
  const Scratch scratch;
  const Outcome outcome = with_json({"inspect", scratch.write("graph", graph.text())});
  CHECK(outcome.exit == 0);
  CHECK(outcome.report["unsupported"][0]["ops"] == Json{"a", "b"});
  CHECK(outcome.report["unsupported"][1]["type"] == "Weft");
  REQUIRE(outcome.report["malformed"].size() == 2);
  CHECK(outcome.report["malformed"][0]["op"] == "untyped");
  CHECK(outcome.says("nowhere"));
}

TEST_CASE("inspect tells why an op is or is not converted") {
  TextGraph graph;
  graph.input("x", {2, 2}).op("exp", "Exp", {"x"}).op("sum", "AddV2", {"exp", "x"});
  graph.op("dense", "MatMul", {"sum", "x"}).op("y", "Neg", {"dense"});
  const Scratch scratch;
  const Outcome outcome =
      call({"inspect", scratch.write("graph", graph.text()), "--policy", "tf-amp", "--why", "sum"});
  expect(outcome, 0, "1 of 4 nodes");
  expect(outcome, 0, "follows exp (Exp), which is denied");
}

TEST_CASE("inspect and diff keep the keys of their stored reports") {
  const std::string dump = project_file("samples/amp_crash/graphdef_preop_1.pb.txt");
  check_keeps_keys("inspect-schema-1.json",
                   with_json({"inspect", dump, "--policy", "tf-amp"}).report);
  const std::string layout = project_file("samples/layout/");
  check_keeps_keys("diff-graphs-schema-1.json",
                   with_json({"diff", layout + "nhwc.pb", layout + "nchw.pb"}).report);
  const std::string results = project_file("test/data/dumps/polygraphy-results.json");
  check_keeps_keys("diff-values-schema-1.json",
                   with_json({"diff", "onnxrt=" + results, "trt=" + results}).report);
}

TEST_CASE("diff pairs ops whatever their names, and finds each kind of change") {
  const std::string base = Layer().bytes();
  CHECK(diff_graphs(base, base).exit == 0);
  const Json renamed = diff_graphs(base, Layer{"block/"}.bytes()).report;
  CHECK(renamed["renamed"].size() == 2);
  CHECK(renamed["changed"].empty());
  CHECK(diff_graphs(base, Layer{"block/", 3}.bytes()).report["changed"] == Json{"block/dense"});
  for (const Layer& other : {Layer{"", 2, "LogSoftmax"}, Layer{"", 2, "Softmax", 1}}) {
    const Outcome outcome = diff_graphs(base, other.bytes());
    CHECK(outcome.exit == 1);
    CHECK(outcome.report["changed"] == Json{"act"});
  }
}

TEST_CASE("diff sees through AMP's Casts, and says which ops changed precision") {
  TextGraph before;
  before.input("x", {2, 2}).op("dense", "MatMul", {"x", "x"}).op("y", "Exp", {"dense"});
  const std::string down = "x-0-CastToFp16-AutoMixedPrecision";
  const std::string up = "dense-0-CastToFp32-AutoMixedPrecision";
  TextGraph after;
  after.input("x", {2, 2});
  after.node(down, "Cast", {"x"}, {{"SrcT", "type: DT_FLOAT"}, {"DstT", "type: DT_HALF"}});
  after.node("dense", "MatMul", {down, down}, {{"T", "type: DT_HALF"}});
  after.node(up, "Cast", {"dense"}, {{"SrcT", "type: DT_HALF"}, {"DstT", "type: DT_FLOAT"}});
  const Json report = diff_graphs(before.text(), after.op("y", "Exp", {up}).text()).report;
  CHECK(report["added"].empty());
  CHECK(report["changed"] == Json{"dense"});
  CHECK(report["changes"][0]["precision"] == Json{{"from", "fp32"}, {"to", "fp16"}});
}

}  // namespace
}  // namespace opdiff::test
