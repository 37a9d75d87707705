// How the emulated target computes. Each expected value follows from the format's digits.

#include "test/support/command.h"

namespace opdiff::test {
namespace {

Model product() {
  return Model()
      .input("a", {"1", "k"})
      .input("b", {"k", "1"})
      .op("y", "MatMul", {"a", "b"})
      .output("y");
}

TEST_CASE("each precision rounds a product's operands to its own digits") {
  const NamedArrays inputs{{"a", filled({1, 1}, 1 + 0x1p-9 + 0x1p-12)}, {"b", filled({1, 1}, 1)}};
  const auto result = [&](const char* precision) {
    return run(product(), inputs, {"--precision", precision}).target_max("y");
  };
  CHECK(result("fp32") == 1 + 0x1p-9 + 0x1p-12);
  CHECK(result("tf32") == 1 + 0x1p-9);
  CHECK(result("fp16") == 1 + 0x1p-9);
  CHECK(result("bf16") == 1);
}

TEST_CASE("TF32 stores FP32, and leaves other ops alone") {
  const Model model = product().op("z", "Neg", {"y"}).output("z");
  const Outcome outcome =
      run(model, {{"a", floats({1, 2}, {1, 0x1p-20})}, {"b", filled({2, 1}, 1)}},
          {"--precision", "tf32"});
  CHECK(outcome.target_max("z") == -1 - 0x1p-20);
  CHECK(outcome.op("y")["precision"] == "tf32");
  CHECK(outcome.op("z")["precision"] == "fp32");
}

TEST_CASE("an op computes in FP32 and rounds once") {
  const NamedArrays inputs{{"a", floats({1, 3}, {6e4, 6e4, -6e4})}, {"b", filled({3, 1}, 1)}};
  CHECK(run(product(), inputs, fp16()).target_max("y") == 6e4);
}

TEST_CASE("an FP16 accumulator stalls where its steps outgrow the terms") {
  const Model sum = Model().input("x", {"4096"}).op("y", "ReduceSum", {"x"}).output("y");
  const NamedArrays ones{{"x", filled({4096}, 1)}};
  CHECK(run(sum, ones, fp16()).target_max("y") == 4096);
  const Outcome stalled = run(sum, ones, fp16({"--accumulate", "fp16"}));
  CHECK(stalled.target_max("y") == 2048);
  CHECK(stalled.blame() == "rounding in y");
  CHECK(stalled.report["cure"]["flags"] == Words{"--accumulate", "fp32"});

  // A product adds eight terms at a time.
  const NamedArrays rows{{"a", filled({1, 20000}, 1)}, {"b", filled({20000, 1}, 1)}};
  CHECK(run(product(), rows, fp16({"--accumulate", "fp16"})).target_max("y") == 16384);
}

TEST_CASE("the file's Casts bind the target under --precision graph alone") {
  Model model;
  model.input("x", {})
      .op("half", "Cast", {"x"}, {{"to", f16}})
      .op("y", "Cast", {"half"}, {{"to", f32}});
  const NamedArrays inputs{{"x", scalar(2049)}};
  const Outcome declared = run(model.output("y"), inputs);
  CHECK(declared.target_max("y") == 2048);
  CHECK(declared.values("y") == std::vector{2049.0});
  CHECK(declared.report["outputs"][0]["tolerance"] == 2e-2);
  const Outcome single = run(model, inputs, {"--precision", "fp32"});
  CHECK(single.target_max("y") == 2049);
  CHECK(single.report["outputs"][0]["tolerance"] == 1e-3);
}

TEST_CASE("a graph of doubles runs in FP64") {
  const Model model = Model().input("x", {}, f64).op("y", "Mul", {"x", "x"}).output("y");
  const NamedArrays inputs{{"x", make_array<double>({}, {0x1p100})}};
  CHECK(run(model, inputs).target_max("y") == 0x1p200);
  CHECK(run(model, inputs, {"--precision", "fp32"}).blame() == "overflow in y");
}

TEST_CASE("a Gather converts only the rows that it takes") {
  Model model;
  model.constant("table", floats({2}, {1, 1e9}))
      .input("i", {}, i64)
      .op("y", "Gather", {"table", "i"});
  CHECK(run(model.output("y"), {{"i", integers({}, {0})}}, fp16()).findings().empty());
  CHECK(run(model, {{"i", integers({}, {1})}}, fp16()).blame() == "overflow in y");
}

TEST_CASE("Resize's scales and the ops behind them are never narrowed") {
  Model model;
  model.input("x", {"1000"})
      .constant("half", floats({1}, {0.5015}))
      .op("scales", "Add", {"half", "half"})
      .op("y", "Resize", {"x", "", "scales"})
      .output("y");
  const Outcome outcome = run(model, {}, {"--precision", "bf16"});
  CHECK(outcome.blame() == "agree");
  CHECK(outcome.op("scales")["precision"] == "fp32");
}

TEST_CASE("--keep-fp32 matches names, modules and types") {
  Model model;
  model.input("x", {"4"})
      .op("/block.1/norm/Abs", "Abs", {"x"})
      .op("/block.10/Neg", "Neg", {"/block.1/norm/Abs"})
      .op("last[0]", "Shape", {"/block.10/Neg"})
      .output("/block.10/Neg")
      .output("last[0]");
  const auto precisions = [&](const char* pattern) {
    const Outcome outcome = run(model, {}, fp16({"--keep-fp32", pattern}));
    Json list;
    for (const Json& op : outcome.report.at("ops")) list.push_back(op["precision"]);
    return list.dump();
  };
  CHECK(precisions("*norm*") == R"(["fp32","fp16",null])");
  CHECK(precisions("block.1") == R"(["fp32","fp16",null])");
  CHECK(precisions("type:Neg") == R"(["fp16","fp32",null])");
  CHECK(precisions("last[0]") == R"(["fp16","fp16",null])");
  expect(run(model, {}, {"--keep-fp32", "type:Conv"}), 2, "type:Conv matches no op");
}

TEST_CASE("the report does not depend on the number of threads") {
  const NamedArrays inputs{{"a", noise({600, 300}, -1, 1)}, {"b", noise({300, 500}, -1, 1, 2)}};
  Model model;
  model.input("a", {"m", "k"}).input("b", {"k", "n"}).op("p", "MatMul", {"a", "b"});
  model.op("y", "Softmax", {"p"}, {{"axis", 0}}).output("y");
  CHECK(run(model, inputs, fp16({"--threads", "1"})).report.at("ops") ==
        run(model, inputs, fp16({"--threads", "5"})).report.at("ops"));
}

TEST_CASE("a norm's inner steps have its stash_type on the target, and not on the reference") {
  const auto norm = [](const std::string& type, int stash, const Words& flags = {}) {
    Model model;
    model.input("x", {"2"}).constant("gain", filled({2}, 1));
    model.op("y", type, {"x", "gain"}, {{"stash_type", stash}}).output("y");
    return run(model, {{"x", floats({2}, {-300, 300})}}, flags, 23);
  };
  for (const std::string type : {"LayerNormalization", "RMSNormalization"}) {
    CAPTURE(type);
    CHECK(norm(type, f32).blame() == "agree");
    // 300 squared is past FP16's range, and a finite value over an infinite one is zero.
    const Outcome narrow = norm(type, f16);
    CHECK(narrow.blame() == "overflow in y");
    CHECK(narrow.target_max("y") == 0);
    CHECK(narrow.values("y")[1] == doctest::Approx(1));
    CHECK(norm(type, f16, {"--keep-fp32", "y"}).blame() == "agree");
  }
}

TEST_CASE("an integer that was cast from FP16 need not fit FP16") {
  Model model;
  model.input("x", {"1"}, f16).op("whole", "Cast", {"x"}, {{"to", i32}});
  model.op("y", "Cast", {"whole"}, {{"to", f16}}).output("y");
  // The largest int32 is past FP16's range.
  const Outcome outcome = run(model, {{"x", floats({1}, {HUGE_VAL})}});
  CHECK(outcome.target_max("whole") == INT32_MAX);
  CHECK(outcome.op("y")["outputs"][0]["target"]["inf"] == 1);
}

}  // namespace
}  // namespace opdiff::test
