// Raw files, files of other tools, and names that were mistyped.

#include "io/tensors/npy.h"
#include "io/tensors/npz.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

using namespace std::string_literals;

struct Doubling {
  explicit Doubling(const Model::Names& sizes = {"batch", "2"})
      : model(scratch.write("model.onnx", Model()
                                              .input("pixels", sizes)
                                              .op("encoder/twice", "Add", {"pixels", "pixels"})
                                              .output("encoder/twice")
                                              .bytes())) {}

  Outcome on(const std::string& content, Words flags = {}) const {
    flags.insert(flags.end(), {"--inputs", "pixels=" + scratch.write("given", content)});
    return run_file(model, flags);
  }

  Scratch scratch;
  std::string model;
};

std::string bare(const std::vector<float>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

// One entry of that name, by renaming a .npz's.
std::string zip_with(const std::string& name) {
  const std::string placeholder(name.size() - 4, '#');
  std::string bytes = io::format_npz({{placeholder, scalar(1)}});
  for (size_t at = 0; (at = bytes.find(placeholder)) != std::string::npos;)
    bytes.replace(at, name.size(), name);
  return bytes;
}

TEST_CASE("raw elements take the declared type, and the declared or the given shape") {
  const std::vector<double> doubled{2, 4, 6, 8};
  const std::string raw = bare({1, 2, 3, 4});
  CHECK(Doubling().on(raw, {"--shape", "pixels=2x2"}).values("encoder/twice") == doubled);
  const Doubling fixed({"2", "2"});
  CHECK(fixed.on(raw).values("encoder/twice") == doubled);
  CHECK(run_file(fixed.model, {"--inputs", fixed.scratch.write("x.bin", raw)})
            .values("encoder/twice") == doubled);
  expect(Doubling().on(raw), 2, "--shape pixels=2x2");
  expect(fixed.on(raw + raw), 2, "it has 32 bytes, and \"pixels\", float32 [2,2], takes 16");
  expect(fixed.on("1.0,2.0\n3.0,4.0\n"), 2, "numbers as text");
}

TEST_CASE("raw elements may begin like another format") {
  for (const std::string& start : {"\x80\x04"s, "[{"s, "\x08\x02"s, "\xff\xfe"s, "\x1f\x8b\x08"s}) {
    std::string raw = bare({1, 2, 3, 4});
    raw.replace(0, start.size(), start);
    const Outcome outcome = Doubling({"4"}).on(raw);
    REQUIRE(outcome.exit == 0);
    CHECK(outcome.values("encoder/twice").back() == 8);
  }
}

TEST_CASE("a raw recording is judged") {
  const Doubling doubling({"2"});
  const auto judged = [&](const std::vector<float>& result) {
    return call({"run", doubling.model, "--inputs", doubling.scratch.write("x.bin", bare({1, 2})),
                 "--recorded", "encoder/twice=" + doubling.scratch.write("y.bin", bare(result)),
                 "--shape", "encoder/twice=2"})
        .exit;
  };
  CHECK(judged({2, 4}) == 0);
  CHECK(judged({2, 5}) == 1);
}

TEST_CASE("another tool's file is named, with what to do instead") {
  struct Wrong {
    std::string content;
    std::string what;
    std::string as_model;
    std::string as_input;
  };
  const std::vector<Wrong> files{
      {zip_with("archive/data.pkl"), "a PyTorch checkpoint", "torch.onnx.export", "numpy.savez"},
      {"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9", "a PyTorch checkpoint", "opdiff.check",
       "numpy.savez"},
      {zip_with("model/constants.pkl"), "a PyTorch program", "torch.onnx.export", "numpy.savez"},
      {"ftrt\0\0\0\0"s, "a TensorRT engine", "--recorded", "numpy.savez"},
      {zip_with("model.weights.h5"), "a Keras model", "model.export", "numpy.savez"},
      {zip_with("release/model.onnx"), "a zip archive", "Unpack it", "Unpack it"},
      {"\x1f\x8b\x08\0\0\0"s, "a compressed file", "Unpack it", "Unpack it"},
      {"\x80\x04K\x01.", "a pickle", "torch.onnx.export", "numpy.savez"},
      {"\x1c\0\0\0TFL3"s, "TensorFlow Lite", "--recorded", "numpy.savez"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer", "git lfs pull",
       "git lfs pull"},
      {"\n<!DOCTYPE html>\n<html>", "a web page", "Download", "Download"},
  };
  const Doubling doubling;
  for (const Wrong& file : files) {
    const Outcome as_model = call({"run", doubling.scratch.write("wrong", file.content)});
    expect(as_model, 2, file.what);
    expect(as_model, 2, file.as_model);
    expect(doubling.on(file.content), 2, file.what);
    expect(doubling.on(file.content), 2, file.as_input);
  }
  expect(call({"run", doubling.scratch.write("x", io::format_npz({{"x", scalar(1)}}))}), 2,
         "--inputs");
}

TEST_CASE("a mistyped name gets the nearest real ones") {
  const Doubling doubling;
  const auto with = [&](const Words& flags) { return run_file(doubling.model, flags); };
  expect(with({"--outputs", "encoder/twcie"}), 2, "Did you mean \"encoder/twice\"?");
  expect(with({"--outputs", "twice"}), 2, "Did you mean \"encoder/twice\"?");
  expect(with({"--shape", "Pixel=1x2"}), 2, "Did you mean \"pixels\"?");
  expect(with({"--keep-fp32", "type:add"}), 2, "Did you mean \"type:Add\"?");
  expect(with({"--percision", "fp16"}), 2, "Did you mean \"--precision\"?");
  expect(call({"inpsect"}), 2, "Did you mean \"inspect\"?");
  CHECK_FALSE(with({"--outputs", "nothing like it"}).says("Did you mean"));
}

TEST_CASE("a conversion that loses more than rounding is noted") {
  const Doubling doubling({"2"});
  const auto note_on = [&](const Array& array) { return doubling.on(io::format_npy(array)); };
  expect(note_on(make_array<double>({2}, {1, 1e-60})), 0, "changed 1 value");
  expect(note_on(integers({2}, {1, (1 << 24) + 1})), 0, "changed 1 value");
  CHECK_FALSE(note_on(make_array<double>({2}, {1, 0.1})).says("changed"));
}

}  // namespace
}  // namespace opdiff::test
