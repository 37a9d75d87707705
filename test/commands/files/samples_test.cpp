// Several samples as people keep them, and tensors of a wrong shape.

#include "io/tensors/npy.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

std::string write_npy(const Scratch& scratch, const std::string& name, const Array& array) {
  std::filesystem::create_directories(std::filesystem::path(scratch.path(name)).parent_path());
  return scratch.write(name, io::format_npy(array));
}

TEST_CASE("a folder of nameless .npy files, or a shell's glob, is a series of samples") {
  const Scratch scratch;
  const std::string model = scratch.write(
      "model.onnx", Model().input("x", {"2"}).op("y", "Mul", {"x", "x"}).output("y").bytes());
  const Words files{write_npy(scratch, "all/2.npy", filled({2}, 1)),
                    write_npy(scratch, "all/10.npy", filled({2}, 300))};
  for (const Words& flags : {Words{"--inputs", scratch.path("all")},
                             {"--inputs", "x=" + scratch.path("all")},
                             {"--inputs", files[0], files[1]}}) {
    const Outcome outcome = run_file(model, fp16(flags));
    CHECK(outcome.blame() == "overflow in y");
    CHECK(outcome.report["samples"].size() == 2);
    CHECK(outcome.report["sample"] == 1);
  }
  CHECK(call({"run", "--inputs", files[0], model}).exit == 0);
  CHECK(with_json({"run", "--inputs", files[0], files[1], model}).report["samples"].size() == 2);
  expect(call({"run", model, model}), 2, model);
}

TEST_CASE("a folder whose files are named after the inputs is one sample") {
  const Scratch scratch;
  Model graph;
  graph.input("a", {"2"}).input("b", {"2"}).op("y", "Sub", {"a", "b"}).output("y");
  const std::string model = scratch.write("model.onnx", graph.bytes());
  write_npy(scratch, "one/a.npy", filled({2}, 5));
  write_npy(scratch, "one/b.npy", filled({2}, 3));
  CHECK(run_file(model, {"--inputs", scratch.path("one")}).values("y") ==
        std::vector<double>{2, 2});
}

TEST_CASE("a wrong layout or a missing batch axis gets a hint") {
  const Model model = Model().input("x", {"n", "3", "h", "w"}).op("y", "Abs", {"x"}).output("y");
  const auto given = [&](const Shape& shape) { return run(model, {{"x", filled(shape, 1)}}); };
  expect(given({2, 5, 7, 3}), 2, "x.transpose(0, 3, 1, 2) would fit");
  expect(given({3, 5, 7}), 2, "x[None] would fit");
  expect(given({5, 7, 3}), 2, "x[None].transpose(0, 3, 1, 2) would fit");
  expect(given({4, 2, 3, 5, 7}), 2, "one axis too many");
  CHECK_FALSE(given({2, 4, 5, 7}).says("would fit"));
}

}  // namespace
}  // namespace opdiff::test
