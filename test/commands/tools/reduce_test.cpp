#include <onnx.pb.h>

#include "io/tensors/npz.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

namespace fs = std::filesystem;

struct Reduced {
  Reduced(const std::string& model, Words flags) {
    flags.insert(flags.begin(), {"reduce", model, "-o", folder});
    outcome = with_json(flags);
  }

  Reduced(const Model& model, const Array& x, const Words& flags) {
    Words words{"reduce",   scratch.write("model.onnx", model.bytes()),
                "-o",       folder,
                "--target", "emulated",
                "--inputs", scratch.write("inputs.npz", io::format_npz({{"x", x}}))};
    words.insert(words.end(), flags.begin(), flags.end());
    outcome = with_json(words);
  }

  Outcome run_again() const {
    REQUIRE_MESSAGE(outcome.exit == 0, outcome.error);
    Words command = outcome.report["command"];
    for (std::string& word : command) {
      if (const fs::path path = fs::path(folder) / word; fs::exists(path)) word = path;
    }
    return with_json(command);
  }

  Scratch scratch;
  std::string folder = scratch.path("repro");
  Outcome outcome;
};

// Of 8 x 16 values, one overflows when it is squared.
Array one_large_value() {
  return generate_array(DType::f32, {8, 16}, [](int64_t at) { return at == 77 ? -300 : 1; });
}

Model with_secrets() {
  Model model;
  model.input("x", {"secret_batch", "16"}).constant("secret_weights", filled({16}, 200));
  model.op("secret_size", "Abs", {"x"}).op("secret_gain", "Sqrt", {"secret_size"});
  model.op("secret_more", "Mul", {"secret_size", "secret_gain"});
  model.op("secret_scaled", "Mul", {"secret_more", "secret_weights"});
  model.last_node().set_doc_string("secret doc");
  return model.op("secret_y", "Neg", {"secret_scaled"}).output("secret_y");
}

TEST_CASE("reduce leaves one op, with the one real value that overflows") {
  const Reduced reduced(with_secrets(), one_large_value(), fp16());
  const Outcome again = reduced.run_again();
  CHECK(again.blame() == "overflow in secret_scaled");
  REQUIRE(again.report["ops"].size() == 1);
  const Json& result = again.report["ops"][0]["outputs"][0];
  CHECK(result["shape"] == Ints{1, 1});
  CHECK(result["reference"]["max"].get<double>() ==
        doctest::Approx(200 * std::pow(300, 1.5)).epsilon(2e-3));
  CHECK(
      read_file(reduced.folder + "/README.md").find("opdiff run model.onnx --inputs inputs.npz") !=
      std::string::npos);
}

TEST_CASE("an anonymous reproducer has no name or doc string, and tells what is real") {
  const Reduced reduced(with_secrets(), one_large_value(), fp16({"--anonymize"}));
  CHECK(reduced.run_again().blame() == "overflow in op0");
  expect(reduced.outcome, 0, "1 value of weights");
  for (const auto& file : fs::directory_iterator(reduced.folder)) {
    CHECK(read_file(file).find("secret") == std::string::npos);
    CHECK(read_file(file).find(reduced.scratch.path("")) == std::string::npos);
  }
}

TEST_CASE("a reproducer has the later ops that make the fault harmful") {
  Model model;
  model.input("x", {"n"}).op("flipped", "Neg", {"x"}).op("chances", "Softmax", {"flipped"});
  model.op("logarithms", "Log", {"chances"}).op("y", "Neg", {"logarithms"}).output("y");
  const Outcome again = Reduced(model, floats({4}, {0, 1, 30, 2}), fp16()).run_again();
  CHECK(again.blame() == "underflow in chances");
  CHECK(again.report["ops"].size() == 2);
}

TEST_CASE("the reproducer of a recording keeps its results and its shapes") {
  const Reduced reduced(project_file("samples/capsules/graph.pb"),
                        {"--inputs", project_file("samples/capsules/inputs.npz"), "--recorded",
                         project_file("samples/capsules/recording.npz")});
  const Outcome again = reduced.run_again();
  CHECK(again.report["culprit"]["cause"] == "wrong-result");
  CHECK(again.report["culprit"]["tensor"]["shape"] ==
        reduced.outcome.report["culprit"]["tensor"]["shape"]);
}

TEST_CASE("reduce writes nothing if nothing fails, and never into a folder with files") {
  const Reduced sound(with_secrets(), one_large_value(), {});
  expect(sound.outcome, 2, "no failure to reduce");
  CHECK(!fs::exists(sound.folder));
  CHECK(with_json({"reduce", sound.scratch.path("model.onnx"), "--range", "x=300:300",
                   "--precision", "fp16", "-o", sound.scratch.path("")})
            .exit == 2);
  CHECK(read_file(sound.scratch.path("model.onnx")) == with_secrets().bytes());
}

}  // namespace
}  // namespace opdiff::test
