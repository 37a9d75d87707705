#include <onnx.pb.h>

#include <sstream>

#include "import/onnx/writer/writer.h"
#include "io/tensors/npz.h"
#include "test/support/text_graph.h"

namespace opdiff::test {
namespace {

namespace fs = std::filesystem;

// A model and its samples on disk.
struct Patient {
  Patient(const Model& source, const std::vector<Array>& samples, int opset = 18)
      : model(scratch.write("model.onnx", source.bytes(opset))) {
    for (const Array& x : samples)
      data.insert(data.end(), {"--inputs", scratch.write(std::to_string(data.size()),
                                                         io::format_npz({{"x", x}}))});
  }

  Outcome fix(Words flags = {}) const {
    flags.insert(flags.begin(), {"fix", model, "-o", fixed, "--target", "emulated"});
    flags.insert(flags.end(), data.begin(), data.end());
    return with_json(flags);
  }

  Scratch scratch;
  std::string model;
  std::string fixed = scratch.path("fixed.onnx");
  Words data;
};

// y = -|x|, by way of x * x.
Model squaring() {
  Model model;
  model.input("x", {"n"}).op("square", "Mul", {"x", "x"}).op("root", "Sqrt", {"square"});
  return model.op("y", "Neg", {"root"}).output("y");
}

Json kept_by(const Outcome& outcome) {
  CHECK_MESSAGE(outcome.exit == 0, outcome.error);
  return outcome.report["keep_fp32"];
}

TEST_CASE("fix keeps the ops that hold a large value, and the model's types") {
  const Patient patient(squaring(), {floats({2}, {1, 300})});
  const Outcome outcome = patient.fix();
  CHECK(kept_by(outcome) == Words{"square", "root"});
  expect(outcome, 0, "its result reaches 90000");
  expect(outcome, 0, R"(node_block_list=["square", "root"])");
  expect(outcome, 0, "--nodes_to_exclude '^square$' '^root$'");
  CHECK(outcome.report["fix"]["drift_before"] == "inf");
  const Outcome again = run_file(patient.fixed, patient.data);
  CHECK(again.blame() == "agree");
  CHECK(again.values("y") == std::vector<double>{-1, -300});
  CHECK(again.op("y")["precision"] == "fp16");
  const Json seen = with_json({"inspect", patient.fixed}).report;
  CHECK(seen["inputs"][0]["dtype"] == "float32");
  CHECK(seen["outputs"][0]["dtype"] == "float32");
}

TEST_CASE("fix leaves headroom, and uses every sample") {
  // 245 squared is 60025.
  const Patient near(squaring(), {floats({1}, {2}), floats({1}, {245})});
  CHECK(kept_by(near.fix()) == Words{"square", "root"});
  CHECK(kept_by(near.fix({"--headroom", "1"})).empty());
  CHECK(kept_by(Patient(squaring(), {floats({1}, {2})}).fix()).empty());
  expect(near.fix({"--headroom", "0.5"}), 2, "a number of 1 or more");
}

TEST_CASE(
    "a fixed model bears inputs that are larger by its headroom, also where it squares them") {
  // 100 squared is under a quarter of 65504, and 399 squared is past it.
  const Patient patient(squaring(), {floats({1}, {100})});
  REQUIRE(patient.fix().exit == 0);
  const std::string larger =
      patient.scratch.write("larger.npz", io::format_npz({{"x", floats({1}, {399})}}));
  CHECK(run_file(patient.fixed, {"--inputs", larger}).target_max("y") == -399);
}

TEST_CASE("what is too large in one layer stays in FP32 in others, unless it is small there") {
  Model model;
  model.input("x", {"1"}).constant("gain", scalar(20));
  std::string last = "x";
  for (const std::string layer : {"/layers.0/", "/layers.1/"}) {
    model.op(layer + "Pow", "Mul", {last, last}).op(layer + "Sqrt", "Sqrt", {layer + "Pow"});
    model.op(last = layer + "Scale", "Mul", {layer + "Sqrt", "gain"});
  }
  // Only the second layer's square is too large on these samples.
  model.op("y", "Tanh", {"x"}).output("y").output(last);
  const Patient patient(model, {floats({1}, {20})});
  CHECK(kept_by(Patient(model, {floats({1}, {15})}).fix()) ==
        Words{"/layers.1/Pow", "/layers.1/Sqrt"});
  const Outcome outcome = patient.fix({"--headroom", "2"});
  CHECK(kept_by(outcome) ==
        Words{"/layers.0/Pow", "/layers.0/Sqrt", "/layers.1/Pow", "/layers.1/Sqrt"});
  expect(outcome, 0, "too large in another layer, at /layers.1/Pow");
  CHECK(kept_by(patient.fix({"--headroom", "1"})) == Words{"/layers.1/Pow", "/layers.1/Sqrt"});
}

TEST_CASE("the arithmetic behind an index stays in FP32, back to the nearest product") {
  Model model;
  model.input("x", {"1", "1"}).constant("table", filled({8}, 1)).constant("two", scalar(2));
  model.op("product", "MatMul", {"x", "x"}).op("half", "Div", {"product", "two"});
  model.op("floor", "Floor", {"half"}).op("index", "Cast", {"floor"}, {{"to", i64}});
  model.op("y", "Gather", {"table", "index"}).output("y");
  const Outcome outcome = Patient(model, {floats({1, 1}, {3})}).fix();
  CHECK(kept_by(outcome) == Words{"half", "floor", "index"});
  expect(outcome, 0, "it leads to an index or a count");
}

TEST_CASE("ops whose usual FP16 kernels fail stay in FP32") {
  Model model;
  model.input("x", {"1", "1", "2"})
      .constant("one", filled({1}, 1))
      .constant("axis", integers({}, {2}));
  model.op("norm", "InstanceNormalization", {"x", "one", "one"});
  model.op("count", "CumSum", {"norm", "axis"}).output("count");
  CHECK(kept_by(Patient(model, {floats({1, 1, 2}, {-3, 3})}).fix()) == Words{"count"});
  CHECK(kept_by(Patient(model, {floats({1, 1, 2}, {-300, 300})}).fix()) == Words{"norm", "count"});
}

TEST_CASE("fix says when nothing needed fixing, or nothing was converted, and writes the model") {
  const Patient sound(squaring(), {floats({1}, {2}), floats({1}, {3})});
  const Outcome idle = sound.fix();
  expect(idle, 0, "WRITTEN emulated fp16: nothing needed fixing");
  CHECK(idle.report["fix"]["needed"] == false);
  CHECK(!idle.says("One sample"));
  const Patient large(squaring(), {floats({1}, {1e6})});
  expect(large.fix(), 0, "WRITTEN emulated fp16: nothing was converted");
  CHECK((fs::exists(sound.fixed) && fs::exists(large.fixed)));
  const Outcome cured = Patient(squaring(), {floats({1}, {300})}).fix();
  expect(cured, 0, "FIXED");
  expect(cured, 0, "One sample It cannot show");
}

TEST_CASE("fix cures every cause, and leaves a harmless overflow") {
  Model model;
  model.input("x", {"n"}).constant("big", scalar(1000)).constant("tiny", scalar(1e-9));
  model.op("decoy", "Mul", {"x", "big"}).op("gate", "Tanh", {"decoy"});
  model.op("square", "Mul", {"x", "x"}).op("root", "Sqrt", {"square"});
  model.op("small", "Mul", {"gate", "tiny"}).op("logarithm", "Log", {"small"});
  model.op("y", "Add", {"root", "logarithm"}).output("y");
  CHECK(kept_by(Patient(model, {floats({1}, {300})}).fix()) ==
        Words{"square", "root", "small", "logarithm"});
}

TEST_CASE("fix cures rounding that builds up inside a loop") {
  Model body;
  body.input("i", {}, i64).input("go", {}, boolean).input("total", {"1"});
  body.op("more", "Add", {"total", "x"}).output("go").output("more");
  Model model;
  model.input("x", {"1"}).constant("count", integers({}, {3000}));
  model.op("y", "Loop", {"count", "", "x"}, {{"body", body.as_attribute()}}).output("y");
  // In FP16, 2048 + 1 is 2048.
  const Patient patient(model, {floats({1}, {1})});
  CHECK(kept_by(patient.fix()) == Words{"more"});
  CHECK(run_file(patient.fixed, patient.data).target_max("more") == 3001);
}

TEST_CASE("a larger epsilon is advised only where the epsilon matters") {
  Model model;
  model.input("x", {"n"}).constant("epsilon", scalar(1e-12)).op("square", "Mul", {"x", "x"});
  model.op("padded", "Add", {"square", "epsilon"}).op("norm", "Sqrt", {"padded"});
  model.op("y", "Div", {"x", "norm"}).output("y");
  expect(Patient(model, {floats({2}, {0, 1})}).fix(), 0, "Use an epsilon of 1e-4 or more");
  CHECK(!Patient(model, {floats({2}, {300, 1})}).fix().says("Use an epsilon"));
}

TEST_CASE("an op that ONNX does not allow in the type stays in FP32") {
  Model model;
  model.input("x", {"n"}).op("wave", "Sin", {"x"}).op("y", "Neg", {"wave"}).output("y");
  expect(Patient(model, {floats({1}, {1})}).fix({"--precision", "bf16"}), 0,
         "Sin takes no BF16 in opset 18");
  CHECK(kept_by(Patient(model, {floats({1}, {1})}, 22).fix({"--precision", "bf16"})).empty());
}

TEST_CASE("an op that is kept in FP32 loses a narrow stash_type") {
  Model model;
  model.input("x", {"2"}).constant("gain", filled({2}, 1));
  model.op("y", "RMSNormalization", {"x", "gain"}, {{"stash_type", 10}}).output("y");
  CHECK(kept_by(Patient(model, {floats({2}, {300, 400})}, 23).fix()) == Words{"y"});
}

TEST_CASE("where no cast cures it, fix writes nothing and harms no file") {
  const Patient patient(Model().input("x", {"n"}).op("y", "Sqrt", {"x"}).output("y"),
                        {floats({1}, {-1})});
  patient.scratch.write("fixed.onnx", "older");
  expect(patient.fix(), 1, "no cast cures what is NaN even in FP64");
  CHECK(read_file(patient.fixed) == "older");
  CHECK(std::distance(fs::directory_iterator(patient.scratch.path("")), {}) == 3);
  expect(with_json({"fix", project_file("samples/capsules/graph.pb"), "--inputs",
                    project_file("samples/capsules/inputs.npz"), "--recorded",
                    project_file("samples/capsules/recording.npz"), "-o", patient.fixed}),
         1, "no cast cures a wrong kernel");
}

TEST_CASE("fix never overwrites its input") {
  Patient patient(squaring(), {floats({1}, {300})});
  fs::create_symlink(patient.model, patient.scratch.path("link"));
  for (const std::string& path : {patient.model, patient.scratch.path("link"), patient.data[1]}) {
    const std::string before = read_file(path);
    patient.fixed = path;
    CHECK(patient.fix().exit == 2);
    CHECK(read_file(path) == before);
  }
}

TEST_CASE("a fixed model keeps its metadata") {
  const Patient patient(squaring(), {floats({1}, {300})});
  // Field 2 of a model is its producer's name.
  patient.scratch.write("model.onnx", squaring().bytes() + "\x12\x07someone");
  REQUIRE(patient.fix().exit == 0);
  CHECK(read_file(patient.fixed).find("\x12\x07someone") != std::string::npos);
}

TEST_CASE("weights that do not fit in the file go beside it") {
  Model model;
  model.input("x", {"1", "64"})
      .constant("w", filled({64, 64}, 0.5))
      .op("y", "MatMul", {"x", "w"})
      .output("y");
  const Scratch scratch;
  io::ModelFiles files;
  std::ostringstream bytes;
  std::ostringstream data;
  onnx::open_writer(files, scratch.write("model.onnx", model.bytes()))
      ->write({.types = {{0, DType::f16}}},
              {"small.onnx", &bytes, [&]() -> std::ostream& { return data; }, 4096});
  CHECK(bytes.str().size() < 1024);
  CHECK(data.str().size() == 64 * 64 * 2);
  scratch.write("small.onnx.data", data.str());
  CHECK(run_file(scratch.write("small.onnx", bytes.str()), {"--range", "x=1:1"}).values("y") ==
        std::vector<double>(64, 32));
}

TEST_CASE("fix writes a GraphDef of any TensorFlow model") {
  const Scratch scratch;
  const std::string fixed = scratch.path("fixed.pb");
  const Outcome style = with_json({"fix", project_file("samples/style_transfer/model.ckpt.meta"),
                                   "--policy", "tf-amp", "-o", fixed});
  expect(style, 0, "Divide an operand before the product");
  expect(style, 0, "GRAPH_REWRITE_DENYLIST_ADD=");
  for (const std::string name : {"saved_model_1", "saved_model_2"}) {
    const std::string folder = project_file("test/data/tf/" + name);
    const Words data{"--inputs", folder + "/inputs.npz"};
    expect(with_json({"fix", folder, data[0], data[1], "-o", fixed}), 0, "It was read back");
    expect(run_file(fixed, {data[0], data[1], "--reference", folder}), 0, "fp16");
  }
}

}  // namespace
}  // namespace opdiff::test
