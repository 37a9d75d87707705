// Whole models on the CUDA target. These also print the figures that a GPU's owner is asked for.

#include <chrono>

#include "core/text.h"
#include "tensor/primitives.h"
#include "tensor/statistics.h"
#include "test/support/command.h"
#include "test/support/targets.h"

namespace opdiff::test {
namespace {

Model convolutional() {
  Model model;
  model.constant("x", noise({2, 3, 32, 32}, -1, 1))
      .constant("w1", noise({16, 3, 3, 3}, -0.3, 0.3, 2))
      .constant("positive", noise({16}, 0.5, 1.5, 3))
      .constant("shift", noise({16}, -0.2, 0.2, 4))
      .constant("w2", noise({16, 1, 3, 3}, -0.3, 0.3, 5))
      .constant("w3", noise({32, 16, 1, 1}, -0.3, 0.3, 6))
      .constant("w4", noise({10, 32}, -0.3, 0.3, 7));
  return model.op("stem", "Conv", {"x", "w1", "shift"}, {{"pads", Ints{1, 1, 1, 1}}})
      .op("norm", "BatchNormalization", {"stem", "positive", "shift", "shift", "positive"})
      .op("relu", "Relu", {"norm"})
      .op("pool", "MaxPool", {"relu"}, {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}})
      .op("depthwise", "Conv", {"pool", "w2"}, {{"group", 16}})
      .op("pointwise", "Conv", {"depthwise", "w3"})
      .op("average", "GlobalAveragePool", {"pointwise"})
      .op("flat", "Flatten", {"average"})
      .op("y", "Gemm", {"flat", "w4"}, {{"transB", 1}})
      .output("y");
}

Model transformer() {
  Model model;
  model.constant("x", noise({4, 32, 128}, -1, 1))
      .constant("one", filled({128}, 1))
      .constant("w", noise({128, 128}, -0.05, 0.05, 2))
      .constant("up", noise({128, 512}, -0.1, 0.1, 3))
      .constant("down", noise({512, 128}, -0.1, 0.1, 4))
      .constant("mask",
                generate_array(DType::f32, {32}, [](int64_t at) { return at < 28 ? 0 : -1e9; }));
  return model.op("norm", "LayerNormalization", {"x", "one"})
      .op("query", "MatMul", {"norm", "w"})
      .op("scores", "Einsum", {"query", "norm"}, {{"equation", "bqd,bkd->bqk"}})
      .op("masked", "Add", {"scores", "mask"})
      .op("weights", "Softmax", {"masked"})
      .op("mixed", "MatMul", {"weights", "norm"})
      .op("wide", "MatMul", {"mixed", "up"})
      .op("gelu", "Gelu", {"wide"})
      .op("narrow", "MatMul", {"gelu", "down"})
      .op("y", "Add", {"narrow", "x"})
      .output("y");
}

Model recurrent() {
  Model model;
  model.constant("x", noise({12, 2, 16}, -1, 1)).constant("w", noise({2, 64, 16}, -0.2, 0.2, 2));
  return model.op("y", "LSTM", {"x", "w", "w"}, {{"direction", "bidirectional"}}).output("y");
}

void check_model(const std::string& name, const Model& model, const Words& flags) {
  const auto start = std::chrono::steady_clock::now();
  Words on_gpu = flags;
  on_gpu.insert(on_gpu.end(), {"--target", "cuda", "--repeat", "2"});
  const Outcome outcome = run(model, {}, on_gpu, 20);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  expect(outcome, 0, "every result was the same");
  double worst = 0;
  for (const Json& op : outcome.report.at("ops"))
    worst = std::max<double>(worst, op.at("error_over_bound"));
  fmt::print("  {:<15}{:<24}{:<15}{:<12}{:<18}{:.2f}\n", name,
             flags[1] + (flags.size() > 2 ? " with fp16 sums" : ""), number(worst),
             number(outcome.report["outputs"][0]["drift"]),
             number(run(model, {}, flags, 20).report["outputs"][0]["drift"]), time.count());
}

// Gives the share of results that are the same, and their drift.
std::pair<double, double> distance_to_emulation(api::Devices& devices, Format format) {
  const auto product = [&](Backend& backend) {
    backend.set_arithmetic({format});
    return matmul(Tensor(backend, noise({64, 512}, -1, 1)),
                  Tensor(backend, noise({512, 64}, -1, 1, 2)))
        .download();
  };
  const Array real = product(*devices.gpu);
  const Array emulated = product(devices.emulated);
  double same = 0;
  for (int64_t at = 0; at < real.size(); ++at)
    same += real.at<float>(at) == emulated.at<float>(at) ? 1 : 0;
  return {same / static_cast<double>(real.size()), compare(devices.threads, real, emulated).drift};
}

TEST_SUITE_BEGIN("gpu");

TEST_CASE("whole models are inside their bounds in every precision, and repeat") {
  on_each_cuda([] {
    fmt::print("\n  {:<15}{:<24}{:<15}{:<12}{:<18}seconds\n", "model", "precision", "error / bound",
               "drift", "emulated drift");
    for (const auto& [name, model] : {std::pair("convolutional", convolutional()),
                                      {"transformer", transformer()},
                                      {"recurrent", recurrent()}}) {
      for (const char* precision : {"fp32", "tf32", "fp16", "bf16"})
        check_model(name, model, {"--precision", precision});
      check_model(name, model, {"--precision", "fp16", "--accumulate", "fp16"});
    }
  });
}

TEST_CASE("the emulation's products are within FP32's rounding of the GPU's") {
  on_each_cuda([] {
    api::Devices devices({});
    devices.open_gpu(true);
    fmt::print("\n  The emulation against {}, on [64,512] by [512,64]\n  {:<10}{:<14}{:<12}drift\n",
               devices.gpu->info().name, "operands", "--gpu-model", "same bits");
    for (const Format format : {Format::tf32, Format::fp16, Format::bf16}) {
      for (const char* model : {"none", "a100", "h100"}) {
        devices.emulated.follow(find_tensor_core(model));
        const auto [same, drift] = distance_to_emulation(devices, format);
        fmt::print("  {:<10}{:<14}{:<12}{}\n", name_of(format), model,
                   fmt::format("{:.1f}%", 100 * same), number(drift));
        // Each of the two may be 3 k u off.
        CHECK(drift < 2 * 3 * 512 * 0x1p-24);
      }
    }
  });
}

TEST_CASE("the demo's overflow is found on the GPU too") {
  on_each_cuda([] {
    const Outcome outcome = run_file(
        project_file("samples/rms_norm/model.onnx"),
        fp16({"--inputs", project_file("samples/rms_norm/inputs.npz"), "--target", "cuda"}));
    CHECK(outcome.blame() == "overflow in node_pow_2");
    expect(outcome, 1, "That was tried, and agrees");
  });
}

TEST_SUITE_END();

}  // namespace
}  // namespace opdiff::test
