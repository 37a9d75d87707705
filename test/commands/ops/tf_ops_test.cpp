// TensorFlow's ops against what TensorFlow computed; see data/tf/make.py.

#include <cmath>

#include "io/tensors/npz.h"
#include "test/support/targets.h"
#include "test/support/text_graph.h"

namespace opdiff::test {
namespace {

std::string fixture(const std::string& name) { return project_file("test/data/tf/" + name); }

bool matches_float32(double ours, double theirs) {
  return ours == theirs || (std::isnan(ours) && std::isnan(theirs)) ||
         std::abs(ours - theirs) <= 1e-5 * (1 + std::abs(theirs));
}

void check_against_tensorflow(const std::string& model, const std::string& values, Words flags) {
  const NamedArrays expected = io::parse_npz(io::map_file(fixture(values)), values, INT64_MAX);
  REQUIRE_FALSE(expected.empty());
  for (const NamedArray& output : expected) flags.insert(flags.end(), {"--outputs", output.name});
  const Outcome outcome = run_file(fixture(model), flags);
  expect(outcome, 0, "AGREE");
  for (const NamedArray& output : expected) {
    INFO(model, ": ", output.name);
    REQUIRE(outcome.saved.contains(output.name));
    CHECK(outcome.saved.at(output.name).shape == output.array.shape);
    CHECK(std::ranges::equal(outcome.values(output.name), output.array.values<double>(),
                             matches_float32));
  }
}

TEST_CASE("each TensorFlow op and gradient gives TensorFlow's values") {
  check_against_tensorflow("ops.pb", "ops.npz", {});
}

TEST_CASE("both kinds of TensorFlow's control flow give TensorFlow's values") {
  for (const std::string stem : {"flow_1", "flow_2"})
    check_against_tensorflow(stem + ".pb", stem + ".npz", {"--inputs", fixture("flow_inputs.npz")});
}

TEST_CASE("TensorFlow's ops are inside their bounds on CUDA" * doctest::test_suite("gpu")) {
  on_each_cuda([] {
    check_against_tensorflow("ops.pb", "ops.npz", {"--target", "cuda"});
    check_against_tensorflow("flow_2.pb", "flow_2.npz",
                             {"--target", "cuda", "--inputs", fixture("flow_inputs.npz")});
  });
}

TEST_CASE("a SavedModel goes by its signature, with its variables") {
  for (const std::string folder : {"saved_model_1", "saved_model_2"}) {
    check_against_tensorflow(folder, folder + "/expected.npz",
                             {"--inputs", fixture(folder + "/inputs.npz")});
  }
}

TEST_CASE("a training step runs as far as its loss and its gradients") {
  const Words inputs{"--inputs", fixture("training/inputs.npz")};
  check_against_tensorflow("training/model.ckpt.meta", "training/expected.npz", inputs);
  const Outcome by_default = run_file(fixture("training/model.ckpt.meta"), inputs);
  CHECK(by_default.saved.size() == 3);
  CHECK(by_default.saved.contains("loss"));
}

TEST_CASE("old Inception's batch norm applies its scale only if told to") {
  for (const bool scales : {false, true}) {
    TextGraph graph;
    graph.constant("x", floats({1, 1, 1, 2}, {5, 9})).constant("mean", floats({2}, {1, 3}));
    graph.constant("variance", floats({2}, {3, 8})).constant("beta", floats({2}, {10, 20}));
    graph.constant("gamma", floats({2}, {2, -1}));
    graph.op("y", "BatchNormWithGlobalNormalization", {"x", "mean", "variance", "beta", "gamma"},
             {{"variance_epsilon", "f: 1"},
              {"scale_after_normalization", scales ? "b: true" : "b: false"}});
    const std::vector<double> expected{scales ? 14.0 : 12.0, scales ? 18.0 : 22.0};
    CHECK(std::ranges::equal(run(graph, {}).values("y"), expected, matches_float32));
  }
}

TEST_CASE("a random op draws the same numbers on both sides, and others for another seed") {
  TextGraph graph;
  graph.constant("shape", integers({1}, {10000}));
  graph.node("y", "RandomStandardNormal", {"shape"},
             {{"T", "type: DT_INT32"}, {"dtype", "type: DT_FLOAT"}});
  const Outcome outcome = run(graph, {});
  CHECK(outcome.report["outputs"][0]["drift"] < 1e-7);
  double sum = 0;
  double squares = 0;
  for (const double x : outcome.values("y")) {
    sum += x;
    squares += x * x;
  }
  // Four standard errors.
  CHECK(std::abs(sum / 10000) < 0.04);
  CHECK(std::abs(squares / 10000 - 1) < 0.057);
  CHECK(run(graph, {}, {"--seed", "1"}).values("y") != outcome.values("y"));
}

}  // namespace
}  // namespace opdiff::test
