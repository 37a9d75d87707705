#include <onnx.pb.h>

#include "import/onnx/source.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

// Negates two floats that lie three bytes into another file.
std::string with_external_data(const std::string& location) {
  Model model = Model().constant("w", filled({2}, 0)).op("y", "Neg", {"w"}).output("y");
  onnx::TensorProto& tensor = *model.proto().mutable_initializer(0);
  tensor.clear_raw_data();
  tensor.set_data_location(1);
  for (const auto& [key, value] : {std::pair("location"s, location), {"offset", "3"}}) {
    tensor.add_external_data()->set_key(key);
    tensor.mutable_external_data()->rbegin()->set_value(value);
  }
  return model.bytes();
}

std::string one_and_two() { return "pad\0\0\x80\x3f\0\0\0\x40"s; }

TEST_CASE("external data is read from beside the model, at any alignment") {
  const Scratch scratch;
  const std::string model = scratch.write("model.onnx", with_external_data("weights/w.bin"));
  expect(run_file(model), 2, "weights/w.bin: No such file");
  scratch.write("weights/w.bin", "short");
  expect(run_file(model), 2, "is cut short at 5");
  scratch.write("weights/w.bin", one_and_two());
  CHECK(run_file(model).values("y") == std::vector<double>{-1, -2});
}

TEST_CASE("external data may not lie outside the model's folder") {
  const Scratch scratch;
  const std::string other = scratch.write("other.bin", one_and_two());
  for (const std::string& location : {"../other.bin"s, other, "link.bin"s}) {
    const std::string model = scratch.write("inside/model.onnx", with_external_data(location));
    if (location == "link.bin") fs::create_symlink(other, scratch.path("inside/link.bin"));
    expect(run_file(model), 2, "lies outside the model's folder");
  }
}

TEST_CASE("a Hugging Face cache's links are followed") {
  const Scratch scratch;
  fs::create_directories(scratch.path("snapshot"));
  fs::create_symlink(scratch.write("blobs/1", with_external_data("w.bin")),
                     scratch.path("snapshot/m.onnx"));
  fs::create_symlink(scratch.write("blobs/2", one_and_two()), scratch.path("snapshot/w.bin"));
  CHECK(run_file(scratch.path("snapshot/m.onnx")).exit == 0);
}

TEST_CASE("a link to a model finds the data beside what it leads to, also in a capture") {
  const Scratch scratch;
  fs::create_directories(scratch.path("snapshot"));
  fs::create_symlink(scratch.write("blobs/1", with_external_data("w.bin")),
                     scratch.path("snapshot/m.onnx"));
  fs::create_symlink(scratch.write("blobs/2", one_and_two()), scratch.path("snapshot/w.bin"));
  fs::create_symlink("snapshot/m.onnx", scratch.path("link.onnx"));
  const std::string trace = scratch.path("trace.h5");
  CHECK(run_file(scratch.path("link.onnx"), {"--trace", trace}).values("y") ==
        std::vector<double>{-1, -2});
  fs::remove_all(scratch.path("blobs"));
  CHECK(run_file(trace).values("y") == std::vector<double>{-1, -2});
}

TEST_CASE("DVC's links are followed into its cache, and no further") {
  const Scratch scratch;
  fs::create_directories(scratch.path("project"));
  const std::string model = scratch.path("project/m.onnx");
  const std::string data = scratch.path("project/w.bin");
  fs::create_symlink(
      scratch.write("cache/md5/1f/" + std::string(30, 'a'), with_external_data("w.bin")), model);
  fs::create_symlink(scratch.write("cache/md5/c4/" + std::string(30, 'b'), one_and_two()), data);
  CHECK(run_file(model).values("y") == std::vector<double>{-1, -2});
  fs::remove(data);
  fs::create_symlink(scratch.write("cache/md5/c4/notes", one_and_two()), data);
  expect(run_file(model), 2, "lies outside the model's folder");
}

TEST_CASE("nodes may be unsorted and nameless") {
  Model model = Model().input("x", {}).op("y", "Neg", {"t"}).op("t", "Abs", {"x"}).output("y");
  model.last_node().clear_name();
  const Outcome outcome = run(model, {{"x", scalar(-2)}});
  CHECK(outcome.values("y") == std::vector<double>{-2});
  CHECK(outcome.report["ops"][0]["name"] == "t");
}

TEST_CASE("a malformed graph is refused, with the node at fault") {
  const auto refusal = [](Model model) { return run(model.input("x", {"2"}).output("y"), {}); };
  expect(refusal(Model().op("y", "Abs", {"t"}).op("t", "Abs", {"y"})), 2,
         "cycle, which holds up y, t");
  expect(refusal(Model().op("y", "Abs", {"t"})), 2, R"(node "y" (Abs): nothing defines "t")");
  expect(refusal(Model().op("y", "Abs", {"x"}).op("y", "Neg", {"x"})), 2, "\"y\" is defined twice");
  expect(refusal(Model().op("y", "Concat", {"x"})), 2, "attribute \"axis\" is missing");
  expect(refusal(Model().op("y", "Concat", {"x"}, {{"axis", "last"}})), 2, "must be an integer");
  expect(refusal(Model().op("y", "Add", {"x"})), 2, "its input 1 is missing");
}

TEST_CASE("a file that is no model is refused, with its cause") {
  const Scratch scratch;
  const auto refusal = [&](const std::string& bytes) {
    return run_file(scratch.write("m.onnx", bytes));
  };
  const Model model = Model().input("x", {}).op("y", "Abs", {"x"}).output("y");
  expect(refusal(""), 2, "m.onnx: it is empty");
  expect(refusal("version https://git-lfs.github.com/spec/v1\n"), 2, "Git LFS pointer");
  expect(refusal(model.bytes(6)), 0, "AGREE");
  expect(refusal(Model().input("x", {"2"}).op("y", "PRelu", {"x", "x"}).output("y").bytes(6)), 3,
         "the form of opset 6");
  expect(refusal(model.bytes(99)), 0, "The model uses opset 99");
  expect(run_file(scratch.path("")), 2, "it is a directory, and holds no saved_model.pb");
  const std::string whole = model.bytes();
  for (size_t size = 1; size < whole.size(); ++size)
    expect(refusal(whole.substr(0, size)), 2, "m.onnx");
}

TEST_CASE("a tensor whose size lies is refused") {
  Model model = Model().constant("w", filled({2}, 1)).op("y", "Abs", {"w"}).output("y");
  model.proto().mutable_initializer(0)->set_dims(0, 1'000'000);
  expect(run(model, {}), 2, "takes 4000000 bytes, but it has 8");
}

TEST_CASE("the TorchScript exporter's names and doc strings give the source") {
  onnx::NodeProto node;
  node.set_name("/encoder/blocks/blocks.3/fc/MatMul");
  node.set_doc_string(
      "site/torch/nn/modules/linear.py(125): forward\nnet.py(42): forward\nnet.py(9): main");
  const Source source = onnx::source_of(node);
  CHECK(source.module == "encoder.blocks.3.fc");
  CHECK(source.file == "net.py");
  CHECK(source.line == 42);
}

}  // namespace
}  // namespace opdiff::test
