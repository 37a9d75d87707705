// What a run asks of CUDA and cuBLAS, as the stand-in counts it.

#include <dlfcn.h>

#include "test/standin/counts.h"
#include "test/support/command.h"
#include "test/support/targets.h"

namespace opdiff::test {
namespace {

struct Counted {
  Outcome outcome;
  standin::Counts counts;
};

Counted counted_run(const Model& model, Words flags, const char* fault = "") {
  const StandIn stand_in(fault);
  void* module = dlopen(OPDIFF_STANDIN, RTLD_NOW | RTLD_NODELETE);
  auto& counts = *reinterpret_cast<standin::Counts* (*)()>(dlsym(module, standin::counts_symbol))();
  counts = {};
  flags.insert(flags.begin(), {"--target", "cuda"});
  return {run(model, {}, flags), counts};
}

constexpr int64_t batch_rows = 32;
constexpr int64_t layer_width = 64;

// Layers as PyTorch exports them, of two ops each.
Model layers(int count) {
  Model model;
  model.input("x", {std::to_string(batch_rows), std::to_string(layer_width)});
  std::string x = "x";
  for (int layer = 0; layer < count; ++layer) {
    const auto named = [&](const char* stem) { return stem + std::to_string(layer); };
    model.constant(named("w"), noise({layer_width, layer_width}, -0.2, 0.2, layer + 2));
    model.constant(named("b"), noise({layer_width}, -1, 1));
    model.op(named("linear"), "Gemm", {x, named("w"), named("b")}, {{"transB", 1}});
    model.op(named("act"), "Tanh", {named("linear")});
    x = named("act");
  }
  return model.output(x);
}

TEST_CASE("a run copies each tensor once, in its own size, and allocates from a pool") {
  constexpr int count = 20;
  const auto [outcome, counts] = counted_run(layers(count), fp16());
  CHECK(outcome.blame() == "agree");
  // The pinned buffer, and one piece of the pool.
  CHECK(counts.allocations == 2);
  const int64_t constants = 4 * (batch_rows + count * (layer_width + 1)) * layer_width;
  CHECK(counts.bytes_up == constants);
  // Each rounding gives 32 bytes of counters: the input's, and four for each layer.
  const int64_t roundings = 1 + 4 * count;
  CHECK(counts.bytes_down == int64_t{2} * count * (2 * batch_rows * layer_width) + 32 * roundings);
  CHECK(counts.waits == roundings + int64_t{2} * count + 1);
  CHECK(counts.work_off_main_thread > 0);
}

TEST_CASE("weights stay on the GPU for every repeat, as far as half its memory holds them") {
  const int64_t weight = 4 * layer_width * layer_width;
  const auto extra_uploads = [](int count) {
    return counted_run(layers(count), {"--repeat", "2"}).counts.bytes_up -
           counted_run(layers(count), {}).counts.bytes_up;
  };
  CHECK(extra_uploads(8) < weight);
  const Variable memory("OPDIFF_STANDIN_MEGABYTES", "3");
  const Counted crowded = counted_run(layers(200), {});
  CHECK(crowded.outcome.blame() == "agree");
  CHECK(extra_uploads(200) > 100 * weight);
}

TEST_CASE("a product is called as PyTorch calls it, unless the strict mode is asked for") {
  const standin::Counts usual = counted_run(layers(3), fp16()).counts;
  CHECK(usual.usual_products == 3);
  CHECK(usual.narrow_results == 3);
  CHECK(usual.bias_epilogues == 3);
  CHECK(usual.transposed_operands == 3);
  const auto [outcome, strict] = counted_run(layers(3), fp16({"--cublas", "strict"}));
  CHECK(strict.usual_products + strict.narrow_results + strict.bias_epilogues == 0);
  expect(outcome, 0, "no reduced-precision reductions");
}

TEST_CASE("a fault in the frameworks' call is found, and the strict mode misses it") {
  CHECK(counted_run(layers(2), fp16(), "lost-bias").outcome.blame() == "wrong-result in linear0");
  CHECK(counted_run(layers(2), fp16({"--cublas", "strict"}), "lost-bias").outcome.blame() ==
        "agree");
}

TEST_CASE("parts of a sum that are added in 16 bits are no fault") {
  for (const char* precision : {"fp16", "bf16"})
    CHECK(counted_run(layers(3), {"--precision", precision}, "split-k").outcome.blame() == "agree");
}

TEST_CASE("where cuBLASLt has no kernel, the bias goes in with beta") {
  const auto [outcome, counts] = counted_run(layers(2), fp16(), "no-lt-kernel");
  CHECK(outcome.blame() == "agree");
  CHECK(counts.bias_epilogues == 0);
  CHECK(counts.narrow_results == 2);
}

TEST_CASE("an overflow in a 16-bit result still has its size, and alpha comes before it") {
  const auto product = [](double alpha) {
    Model model;
    model.constant("a", filled({2, 4}, 256)).constant("b", filled({4, 2}, 256));
    return model.op("y", "Gemm", {"a", "b"}, {{"alpha", alpha}}).output("y");
  };
  const Outcome outcome = counted_run(product(1), fp16()).outcome;
  CHECK(outcome.blame() == "overflow in y");
  expect(outcome, 1, "2.62e5");
  CHECK(counted_run(product(0.125), fp16()).outcome.target_max("y") == 32768);
}

TEST_CASE("the fp8 recipes multiply with cuBLASLt, and give what the emulation gives") {
  const auto drift = [](const Outcome& x) { return x.report["outputs"][0]["drift"].get<double>(); };
  for (const char* recipe : {"fp8", "fp8-row"}) {
    const Words flags{"--precision", recipe, "--ranking", "none"};
    const auto [outcome, counts] = counted_run(layers(1), flags);
    CHECK(outcome.report["target"]["kind"] == "cuda");
    CHECK(counts.fp8_products == 1);
    CHECK(drift(outcome) ==
          doctest::Approx(drift(run(layers(1), {}, flags))).epsilon(1e-3).scale(0));
  }
  CHECK(counted_run(layers(1), {"--precision", "fp8", "--recipe", "sums=fast"})
            .counts.fast_fp8_products == 1);
  CHECK(counted_run(layers(1), {"--precision", "fp8"}, "fp8-scale").outcome.blame() ==
        "wrong-result in linear0");
  expect(counted_run(layers(1), {"--precision", "int8"}).outcome, 2, "runs only in the emulation");
}

TEST_CASE("a scatter has a thread for each element that it changes") {
  Model model;
  model.constant("x", filled({4096}, 0)).constant("updates", noise({4096}, -1, 1));
  model.constant("places", integers({4096}, iota(0, 4096)));
  model.op("y", "ScatterElements", {"x", "places", "updates"}).output("y");
  const auto [outcome, counts] = counted_run(model, {});
  CHECK(outcome.report["outputs"][0]["drift"] == 0);
  CHECK(counts.narrowest_launch >= 4096);
}

TEST_CASE("a GPU that lacks a format says what to do") {
  const auto on = [](const char* capability, const Words& flags) {
    const Variable variable("OPDIFF_STANDIN_CAPABILITY", capability);
    return counted_run(layers(1), flags).outcome;
  };
  expect(on("70", {}), 3, "Build opdiff with CUDA 12, or imitate a V100 with --gpu-model v100");
  expect(on("75", {"--precision", "bf16"}), 3, "BF16 products need compute capability 8.0");
  expect(on("86", {"--precision", "fp8"}), 3, "--gpu-model h100");
  expect(on("75", {"--precision", "bf16", "--target", "auto"}), 0, "AGREE emulated bf16");
  expect(on("75", fp16()), 0, "AGREE cuda fp16");
}

TEST_CASE("halves of two releases of cuBLAS are refused") {
  expect(counted_run(layers(1), {}, "other-lt").outcome, 3, "come from different releases");
}

TEST_CASE("a failed kernel keeps the statistics of the ops before it") {
  Model model;
  model.constant("x", floats({2}, {1, 2})).op("first", "Neg", {"x"}).op("second", "Abs", {"first"});
  const Outcome outcome = counted_run(model.output("second"), {}, "second-launch").outcome;
  expect(outcome, 3, "second (Abs): the GPU failed");
  CHECK(outcome.target_max("first") == -1);
}

}  // namespace
}  // namespace opdiff::test
