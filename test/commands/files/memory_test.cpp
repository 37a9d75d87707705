#include "io/tensors/npz.h"
#include "test/support/command.h"
#include "test/support/targets.h"

namespace opdiff::test {
namespace {

// Rows of masked scores, in which a few overflow, repeated so many times.
Model repeated_scores(int64_t repeats) {
  Model model;
  model.constant("rows", noise({1, 4, 256}, -300, 300))
      .constant("repeats", integers({3}, {repeats, 1, 1}))
      .constant("scale", scalar(230))
      .constant("mask", noise({4, 1}, -1, 1, 2))
      .op("scores", "Tile", {"rows", "repeats"})
      .op("masked", "Add", {"scores", "mask"})
      .op("scaled", "Mul", {"masked", "scale"})
      .op("weights", "Softmax", {"scaled"})
      .constant("axes", integers({2}, {0, 1}))
      .op("top", "ReduceMax", {"weights", "axes"})
      .output("top");
  return model;
}

TEST_CASE("tensors that are made in slabs and kept in 16 bits have the figures of small ones") {
  constexpr int64_t repeats = 4100;
  const Outcome small = run(repeated_scores(1), {}, fp16());
  // Its tensors would take 112 MiB in the first pass alone, if each were made and kept whole.
  const Outcome large = run(repeated_scores(repeats), {}, fp16({"--max-memory", "100M"}));
  CHECK(small.blame() == "overflow in scaled");
  CHECK(large.findings() == small.findings());
  CHECK(!large.says("temporary file"));
  const int64_t lost = small.op("scaled")["outputs"][0]["target"]["inf"];
  expect(large, 1, std::to_string(lost * repeats));
  for (const char* op : {"masked", "scaled", "weights"}) {
    const Json& few = small.op(op)["outputs"][0]["target"];
    const Json& many = large.op(op)["outputs"][0]["target"];
    CHECK(many["max"] == few["max"]);
    CHECK(many["min"] == few["min"]);
    for (const char* count : {"inf", "nan", "zero"})
      CHECK(many[count] == few[count].get<int64_t>() * repeats);
  }
}

TEST_CASE("a large weight is never converted whole, and what it loses is still found") {
  constexpr int64_t side = 1024;
  std::vector<float> weights(side * side, 0.5);
  weights[700 * side + 3] = 1e5;
  Model model;
  model.input("x", {"2", "1024"})
      .constant("w", make_array({side, side}, weights))
      .op("product", "MatMul", {"x", "w"})
      .output("product");
  const NamedArrays inputs{{"x", filled({2, side}, 0.25)}};
  const Outcome sound = run(model, inputs, {"--precision", "bf16", "--max-memory", "3M"});
  CHECK(sound.exit == 0);
  CHECK(sound.values("product")[3] == 0.25 * (1e5 + 0.5 * 1023));
  CHECK(sound.values("product")[4] == 128);
  const Outcome faulty = run(model, inputs, fp16());
  CHECK(faulty.blame() == "overflow in product");
  expect(faulty, 1, "[700,3]");
}

TEST_CASE("near --max-memory tensors wait on disk, which changes no figure") {
  Model model;
  model.input("t0", {"65536"});
  Model::Names all;
  for (int at = 1; at <= 8; ++at)
    model.op(all.emplace_back("t" + std::to_string(at)), "Cos", {"t" + std::to_string(at - 1)});
  model.op("total", "Sum", all).output("total");
  const Outcome roomy = run(model, {}, fp16());
  const Scratch scratch;
  const Variable folder("TMPDIR", scratch.path(""));
  const Outcome tight = run(model, {}, fp16({"--max-memory", "3M"}));
  expect(tight, 0, "waited in a temporary file");
  CHECK(!roomy.says("temporary file"));
  CHECK(tight.report["ops"] == roomy.report["ops"]);
  expect(run(model, {}, fp16({"--max-memory", "1M"})), 3, "--max-memory is 1 MiB");
}

TEST_CASE("a large entry of a .npz file is read in place, and its checksum still counts") {
  const Scratch scratch;
  std::string file = io::format_npz(
      {{"a", scalar(1)}, {"odd", make_array({1 << 19}, std::vector<float>(1 << 19, 2))}});
  const std::string sound = scratch.write("sound.npz", file);
  CHECK(call({"diff", sound, sound, "--max-memory", "1M"}).exit == 0);
  expect(call({"diff", sound, sound, "--max-memory", "100"}), 2, "--max-memory");
  file[file.size() / 2] ^= 1;
  expect(call({"diff", sound, scratch.write("damaged.npz", file)}), 2, "it is damaged");
}

}  // namespace
}  // namespace opdiff::test
