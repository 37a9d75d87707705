// --kernels, and the warning that names it. Expected values follow from FP16's 11 bits and its
// largest number, 65504.

#include <onnx.pb.h>

#include "io/tensors/npz.h"
#include "policy/kernels.h"
#include "test/support/command.h"
#include "test/support/targets.h"

namespace opdiff::test {
namespace {

Words following(const char* runtime, const Words& more = {}) {
  Words flags = fp16(more);
  flags.insert(flags.end(), {"--kernels", runtime});
  return flags;
}

Model counting(const Shape& shape, int axis) {
  Model model;
  model.constant("ones", filled(shape, 1)).constant("axis", integers({}, {axis}));
  return model.op("count", "CumSum", {"ones", "axis"}).output("count");
}

Model instance_norm(int64_t batch, double size) {
  Model model;
  model.constant("x", noise({batch, 2, 64}, -size, size)).constant("half", filled({2}, 0.5));
  return model.op("norm", "InstanceNormalization", {"x", "half", "half"}).output("norm");
}

// Each score is 16 * size^2 before it is scaled by a quarter.
Model attention(double size, bool masked) {
  Model model;
  model.constant("q", filled({1, 4, 16}, size)).constant("v", noise({1, 4, 16}, 1, 2));
  model.constant("mask", integers({1, 4}, {1, 1, 1, 0}));
  model.op("attend", "MultiHeadAttention", {"q", "q", "v", "", masked ? "mask" : ""},
           {{"num_heads", 1}});
  model.last_node().set_domain("com.microsoft");
  return model.output("attend");
}

TEST_CASE("a count stops at 2048 where the runtime adds in FP16") {
  const Outcome outcome = run(counting({2, 4096}, 1), {}, following("onnxruntime-cuda"));
  CHECK(outcome.blame() == "rounding in count");
  CHECK(outcome.target_max("count") == 2048);
  CHECK(outcome.report["target"]["kernels"] == "onnxruntime-cuda");
  expect(outcome, 1, "rounding as ONNX Runtime's CUDA kernels do");
  expect(outcome, 1, "--keep-fp32");

  CHECK(run(counting({2, 4096}, 1), {}, following("pytorch-cuda")).blame() == "agree");
  CHECK(run(counting({4096, 2}, 0), {}, following("pytorch-cuda")).target_max("count") == 2048);
  const Words bf16{"--precision", "bf16", "--kernels", "pytorch-cuda"};
  CHECK(run(counting({600, 2}, 0), {}, bf16).target_max("count") == 256);
}

TEST_CASE("updates that meet in one element stop counting too") {
  Model model;
  model.constant("zeros", filled({2}, 0)).constant("ones", filled({3000}, 1));
  model.constant("places", integers({3000}, Ints(3000, 1)));
  model.op("sum", "ScatterElements", {"zeros", "places", "ones"}, {{"reduction", "add"}})
      .output("sum");
  CHECK(run(model, {}, following("pytorch-cuda")).target_max("sum") == 2048);
  expect(run(model, {}, fp16()), 0, "--kernels pytorch-cuda");
}

TEST_CASE("an instance norm loses its variance past 65504, at a batch above 1") {
  const Words flags = following("onnxruntime-cuda");
  const Outcome outcome = run(instance_norm(2, 1000), {}, flags);
  CHECK(outcome.blame() == "overflow in norm");
  CHECK(outcome.target_max("norm") == 0.5);
  CHECK(run(instance_norm(1, 1000), {}, flags).blame() == "agree");
  CHECK(run(instance_norm(2, 100), {}, flags).blame() == "agree");
}

TEST_CASE("unfused attention overflows its scores, and sooner with a mask") {
  const Words flags = following("onnxruntime-cuda");
  CHECK(run(attention(200, false), {}, flags).blame() == "overflow in attend");
  CHECK(run(attention(100, false), {}, flags).blame() == "agree");
  CHECK(run(attention(100, true), {}, flags).blame() == "overflow in attend");
}

TEST_CASE("a kernel that subtracts 1 from a rounded power loses small values") {
  Model model;
  model.constant("x", filled({8}, -1e-4)).op("elu", "Elu", {"x"}).output("elu");
  const Outcome outcome = run(model, {}, following("onnxruntime-cuda"));
  CHECK(outcome.exit == 1);
  CHECK(outcome.target_max("elu") == 0);
}

TEST_CASE("a convolution's sums are rounded before the bias") {
  Model model;
  model.constant("x", floats({1, 2, 1}, {2048, 0.75})).constant("w", filled({1, 2, 1}, 1));
  model.constant("b", filled({1}, -2048)).op("conv", "Conv", {"x", "w", "b"}).output("conv");
  CHECK(run(model, {}, following("pytorch-cuda")).target_max("conv") == 0);
  const Outcome plain = run(model, {}, fp16());
  CHECK(plain.target_max("conv") == 0.75);
  expect(plain, 0, "kernel for conv (Conv)");
}

TEST_CASE("without the flag, a report warns only where it would change the verdict") {
  const std::string flag = "--kernels onnxruntime-cuda";
  expect(run(counting({2, 4096}, 1), {}, fp16()), 0, flag);
  expect(run(instance_norm(2, 1000), {}, fp16()), 0, flag);
  expect(run(attention(200, false), {}, fp16()), 0, flag);
  CHECK_FALSE(run(counting({2, 2100}, 1), {}, fp16()).says("--kernels"));
  CHECK_FALSE(run(counting({2, 4096}, 1), {}, {}).says("--kernels"));
  CHECK_FALSE(run(attention(100, false), {}, fp16()).says("--kernels"));
}

TEST_CASE("the warning is not lost where only a later sample has it") {
  Model model;
  model.input("x", {"4096"}).constant("axis", integers({}, {0}));
  model.op("count", "CumSum", {"x", "axis"}).output("count");
  const Scratch scratch;
  const std::string first = scratch.write("a.npz", io::format_npz({{"x", noise({4096}, -1, 1)}}));
  const std::string second = scratch.write("b.npz", io::format_npz({{"x", filled({4096}, 1)}}));
  expect(run_file(scratch.write("model.onnx", model.bytes()),
                  fp16({"--inputs", first, "--inputs", second})),
         0, "--kernels onnxruntime-cuda");
}

TEST_CASE("the CUDA target follows the same table") {
  const StandIn stand_in;
  const Words flags = following("onnxruntime-cuda", {"--target", "cuda"});
  CHECK(run(counting({2, 2600}, 1), {}, flags).blame() == "rounding in count");
  CHECK(run(instance_norm(2, 1000), {}, flags).blame() == "overflow in norm");
}

TEST_CASE("fix leaves attention in FP32 if its scores are near the limit") {
  const auto kept = [](double size) {
    const Scratch scratch;
    return with_json({"fix", scratch.write("model.onnx", attention(size, false).bytes()),
                      "--precision", "fp16", "--target", "emulated", "-o",
                      scratch.path("fixed.onnx")})
        .report["keep_fp32"];
  };
  CHECK(kept(100) == Json{"attend"});
  CHECK(kept(10).empty());
}

TEST_CASE("the manual gives the source of each row") {
  const std::string page = read_file(project_file("docs/reference/kernels.md"));
  for (const KernelRow& row : kernel_rows())
    CHECK_MESSAGE(page.find(row.source) != std::string::npos, row.source);
}

}  // namespace
}  // namespace opdiff::test
