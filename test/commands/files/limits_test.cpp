#include <onnx.pb.h>
#include <unistd.h>

#include <csignal>

#include "core/error.h"
#include "io/hdf5/helper.h"
#include "test/support/text_graph.h"

namespace opdiff::test {
namespace {

TEST_CASE("an op's own tables count against --max-memory, and the op is named") {
  // The indices are a view of one number until Gather lists them.
  Model model;
  model.input("x", {"4"})
      .constant("zero", integers({1}, {0}))
      .constant("repeats", integers({1}, {400'000}))
      .op("indices", "Expand", {"zero", "repeats"})
      .op("lookup", "Gather", {"x", "indices"})
      .output("lookup");
  const Outcome outcome = run(model, {}, {"--max-memory", "4M"});
  expect(outcome, 3, "lookup");
  expect(outcome, 3, "--max-memory leaves");
  CHECK(run(model, {}, {"--max-memory", "64M"}).exit == 0);
}

TEST_CASE("the number of threads changes no figure of a report") {
  Model model;
  model.input("x", {"2", "8", "70", "70"})
      .constant("filters", noise({16, 8, 3, 3}, -1, 1))
      .constant("each", noise({16, 1, 3, 3}, -1, 1))
      .constant("matrix", noise({66, 300}, -1, 1))
      .op("conv", "Conv", {"x", "filters"})
      .op("depthwise", "Conv", {"conv", "each"}, {{"group", 16}})
      .op("product", "MatMul", {"depthwise", "matrix"})
      .op("softmax", "Softmax", {"product"})
      .op("erf", "Erf", {"softmax"})
      .output("erf");
  const auto ops_with = [&](const char* threads) {
    return run(model, {}, fp16({"--threads", threads})).report.at("ops");
  };
  CHECK(ops_with("1") == ops_with("5"));
}

TEST_CASE("a large constant that repeats its last value has the right elements") {
  TextGraph graph;
  graph
      .node("filled", "Const", {},
            {{"dtype", "type: DT_FLOAT"},
             {"value",
              "tensor { dtype: DT_FLOAT tensor_shape { dim { size: 1500001 } } "
              "float_val: [7, 5, 2] }"}})
      .constant("axis", integers({1}, {0}))
      .op("total", "Sum", {"filled", "axis"}, {{"Tidx", "type: DT_INT32"}});
  CHECK(run(graph, {}).saved.begin()->second.at<double>(0) == 7 + 5 + 2 * 1'499'999);
}

TEST_CASE("calls that double at each level are refused") {
  std::string text = R"(node { name: "y" op: "f0" } library {)";
  for (int level = 0; level < 40; ++level) {
    text += fmt::format(R"( function {{ signature {{ name: "f{0}" }}
        node_def {{ name: "a" op: "f{1}" }} node_def {{ name: "b" op: "f{1}" }} }})",
                        level, level + 1);
  }
  const Scratch scratch;
  expect(call({"inspect", scratch.write("graph.pbtxt", text + '}')}), 2, "over 2000000 nodes");
}

TEST_CASE("nodes may share a name, and the report keeps them apart") {
  Model model;
  model.input("x", {"4"}).constant("large", scalar(1000));
  for (const auto& [result, operand] : {std::pair("once", "x"), {"twice", "once"}}) {
    model.op(result, "Mul", {operand, "large"});
    model.last_node().set_name("same");
  }
  const Outcome outcome = run(model.output("twice"), {{"x", filled({4}, 1)}}, fp16());
  CHECK(outcome.blame() == "overflow in same");
  CHECK(outcome.report["culprit"]["place"] == 2);
  CHECK(outcome.report["culprit"]["tensor"]["name"] == "twice");
}

TEST_CASE("the HDF5 helper gives its error, and its death is bad input") {
  const io::Hdf5Helper helper("it broke");
  const io::Message listing{{"do", "list"}, {"path", "/nonexistent"}, {"size", 0}};
  CHECK_THROWS_WITH_AS(helper.ask(listing), doctest::Contains("cannot read /nonexistent as HDF5"),
                       InputError);
  // No file is open, so this crashes it.
  CHECK_THROWS_WITH_AS(helper.ask({{"do", "close"}}), "it broke", InputError);
  CHECK_THROWS_WITH_AS(helper.ask(listing), "it broke", InputError);
}

}  // namespace
}  // namespace opdiff::test
