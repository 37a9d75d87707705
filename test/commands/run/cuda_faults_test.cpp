// Faults that are put into the stand-in must surface through the commands.

#include "test/support/command.h"
#include "test/support/targets.h"

namespace opdiff::test {
namespace {

// The product lies between two sound ops.
Outcome run_product(const Shape& a, const Shape& b, Words flags = {}) {
  Model model;
  model.constant("a", noise(a, -1, 1)).constant("b", noise(b, -1, 1, 2)).op("before", "Neg", {"a"});
  model.op("product", "MatMul", {"before", "b"}).op("after", "Tanh", {"product"}).output("after");
  flags.insert(flags.begin(), {"--target", "cuda"});
  return run(model, {}, flags);
}

Outcome run_small(const Words& flags = {}) { return run_product({32, 64}, {64, 32}, flags); }

TEST_CASE("a sound GPU run records the device, and each op's error over its bound") {
  const StandIn stand_in;
  const Variable tf32("NVIDIA_TF32_OVERRIDE", "0");
  const Outcome outcome = run_small({"--target", "auto", "--device", "1"});
  expect(outcome, 0, "AGREE cuda fp32");
  expect(outcome, 0, "test stand-in 1, no real GPU");
  const Json& gpu = outcome.report.at("target").at("gpu");
  CHECK(gpu["driver"] == "13.0");
  CHECK(gpu["cublas"] == "13.0.1");
  CHECK(gpu["environment"]["NVIDIA_TF32_OVERRIDE"] == "0");
  CHECK(outcome.op("before")["error_over_bound"] == 0);
  CHECK(outcome.op("product")["error_over_bound"] > 0);
  CHECK(outcome.op("product")["error_over_bound"] < 1);
}

TEST_CASE("products left unwritten from 65,535 on are a wrong result") {
  const StandIn stand_in("unwritten");
  for (const char* precision : {"fp32", "fp16"}) {
    const Outcome outcome =
        run_product({70, 1000, 2, 3}, {70, 1000, 3, 1}, {"--precision", precision});
    CHECK(outcome.findings() == Words{"harmful wrong-result in product"});
    CHECK(outcome.blame() == "wrong-result in product");
    expect(outcome, 1, "all from product 65535 on. They are NaN, as if never written");
  }
}

TEST_CASE("TF32 used unasked is a wrong result, though the output is within the tolerance") {
  const StandIn stand_in("tf32");
  const Outcome outcome = run_small();
  CHECK(outcome.blame() == "wrong-result in product");
  CHECK(outcome.report["outputs"][0]["drift"] < 1e-3);
  expect(outcome, 1, "It fits TF32 operands");
  CHECK(run_small({"--precision", "tf32"}).blame() == "agree");
}

TEST_CASE("TF32 that a long product's bound hides is still pointed out") {
  const Words flags{"--outputs", "product"};
  const std::string warning = "product (MatMul): its operands seem to be cut to FP16's digits";
  const StandIn sound;
  CHECK_FALSE(run_product({4, 4096}, {4096, 4}, flags).says(warning));
  const StandIn faulty("tf32");
  expect(run_product({4, 4096}, {4096, 4}, flags), 0, warning);
}

TEST_CASE(
    "a 16-bit sum that was not asked for is a warning, and a wrong result once it does harm") {
  const StandIn stand_in("half-sum");
  const std::string fits = "It fits a 16-bit accumulator";
  expect(run_small(fp16()), 0, fits);
  CHECK_FALSE(run_small(fp16({"--accumulate", "fp16"})).says(fits));
  const Outcome harmful = run_small(fp16({"--tolerance", "7e-4"}));
  CHECK(harmful.blame() == "wrong-result in product");
  expect(harmful, 1, fits);
}

TEST_CASE("an overflow ahead of a wrong kernel is the culprit") {
  const StandIn stand_in("lost-bias");
  Model model;
  model.constant("x", scalar(300))
      .constant("a", noise({32, 32}, -1, 1))
      .op("square", "Mul", {"x", "x"});
  model.constant("bias", filled({32}, 1));
  model.op("product", "Gemm", {"a", "a", "bias"}).output("square").output("product");
  const Outcome outcome = run(model, {}, fp16({"--target", "cuda"}));
  CHECK(outcome.blame() == "overflow in square");
  CHECK(outcome.findings().back() == "unknown wrong-result in product");
}

TEST_CASE("an op whose bound has grown too wide is listed as not judged") {
  // Over many steps, the worst case grows though the real error does not.
  const StandIn stand_in;
  Model model;
  model.constant("x", noise({200, 1, 8}, -1, 1)).constant("w", noise({1, 32, 8}, -2, 2, 2));
  model.op("y", "LSTM", {"x", "w", "w"}).output("y");
  const Outcome outcome = run(model, {}, {"--target", "cuda"});
  expect(outcome, 0, "1 op (too wide a bound");
}

TEST_CASE("--repeat finds the op whose results vary") {
  const StandIn sound;
  expect(run_small({"--repeat", "3"}), 0, "every result was the same");
  const StandIn unsteady("unsteady");
  const Outcome outcome = run_small({"--repeat", "3"});
  expect(outcome, 0, "product (MatMul) varies: in run 2");
  CHECK(outcome.op("product").contains("varies"));
  CHECK_FALSE(outcome.op("after").contains("varies"));
}

TEST_CASE("a GPU that is missing or fails is exit 3, with the cause and the op") {
  const auto with_fault = [](const char* fault, const Words& flags = {}) {
    const StandIn stand_in(fault);
    return run_product({600, 8}, {8, 600}, flags);
  };
  {
    const Variable memory("OPDIFF_STANDIN_MEGABYTES", "1");
    expect(with_fault(""), 3, "product (MatMul): the GPU is out of memory");
  }
  expect(with_fault("launch"), 3,
         "before (Neg): the GPU failed while running a kernel: unspecified launch");
  expect(with_fault("no-driver"), 3, "no NVIDIA driver is installed");
  expect(with_fault("old-driver", {"--target", "auto"}), 3, "too old: it serves CUDA 11.4");
  expect(with_fault("", {"--device", "2"}), 3, "there is no GPU 2");
  CHECK(with_fault("launch").report["verdict"] == "incomplete");

  const Outcome fallback = with_fault("no-device", {"--target", "auto"});
  expect(fallback, 0, "CPU emulation of FP32 with FP32 sums; the NVIDIA driver sees no GPU");
  CHECK(fallback.report["target"]["kind"] == "emulated");

  const Variable missing("OPDIFF_CUDA_MODULE", "/nowhere/module.so");
  expect(run_small(), 3, "the CUDA module does not load");
}

// The largest shapes are skipped for lack of memory, which keeps these quick.
Outcome doctor(const char* fault) {
  const StandIn stand_in(fault);
  const Variable memory("OPDIFF_STANDIN_MEGABYTES", "64");
  Outcome outcome = call({"doctor", "--max-memory", "64M", "--json", "-"});
  outcome.report = Json::parse(outcome.out);
  return outcome;
}

TEST_CASE("doctor passes a sound GPU, and tells when TF32 is in use") {
  const Outcome outcome = doctor("");
  expect(outcome, 0, "passed on the CPU and the GPU");
  CHECK(outcome.report["tf32"] == Json{{"when_asked", true}, {"unasked", false}});
  CHECK(outcome.report["checks"][0]["outcome"] == "skipped");
}

TEST_CASE("doctor finds each fault") {
  expect(doctor("unwritten"), 1, "from product 65535 on");
  expect(doctor("tf32"), 1, "IN USE for FP32 products");
  expect(doctor("half-sum"), 1, "GPU fp16, a sum of 100,003 terms");
  expect(doctor("old-driver"), 3, "the NVIDIA driver is too old");
}

TEST_CASE("without a GPU, doctor tests the CPU at full size and says so") {
  const StandIn stand_in("no-driver");
  expect(call({"doctor", "--device", "0", "--max-memory", "1M"}), 3,
         "INCOMPLETE no GPU was tested: no NVIDIA driver");
  const Outcome outcome = call({"doctor"});
  expect(outcome, 0, "No GPU was tested");
  expect(outcome, 0, "passed CPU 1,474,560 products of 16x8 by 8x1 fp32");
}

}  // namespace
}  // namespace opdiff::test
