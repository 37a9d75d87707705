#include <cmath>

#include "io/tensors/npz.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

// FP16 has steps of 1 from 1024 on, so "raised" rounds each score to a whole number.
Model coarse_scores(const std::string& output = "logits") {
  Model model;
  model.input("x", {"1", "n", "2"}).constant("offset", scalar(1024)).op("copy", "Identity", {"x"});
  return model.op("raised", "Add", {"copy", "offset"})
      .op(output, "Identity", {"raised"})
      .output(output);
}

// The second position's scores tie in FP16, and the first then wins.
NamedArrays one_flip_in_four() { return {{"x", floats({1, 4, 2}, {3, 0, 0, 0.25, 0, 2, 5, 1})}}; }

// From [p, 1 - p] to [1/2, 1/2].
double kl_of_flip() {
  const double p = 1 / (1 + std::exp(0.25));
  return p * std::log(2 * p) + (1 - p) * std::log(2 * (1 - p));
}

TEST_CASE("logits get their top-1 agreement, their KL and their worst position") {
  const Outcome outcome = run(coarse_scores(), one_flip_in_four(), fp16());
  const Json& output = outcome.report["outputs"][0];
  CHECK(output["top1"] == 0.75);
  CHECK(output["kl"] == doctest::Approx(kl_of_flip() / 4).epsilon(1e-9).scale(0));
  CHECK(output["worst_position"]["index"] == Json{0, 1});
  expect(outcome, 0, "changes at 1 of 4 positions (top-1 agreement 0.75)");
  expect(outcome, 0, "it picks 0 in place of 1");
}

TEST_CASE("--logits chooses other outputs, and must match one") {
  const Model model = coarse_scores("scores");
  CHECK_FALSE(run(model, one_flip_in_four(), fp16()).report["outputs"][0].contains("top1"));
  CHECK(run(model, one_flip_in_four(), fp16({"--logits", "sc*"})).report["outputs"][0]["top1"] ==
        0.75);
  expect(run(model, one_flip_in_four(), fp16({"--logits", "y"})), 2,
         "--logits y matches no output");
  expect(run(model, one_flip_in_four(), fp16({"--max-kl", "1"})), 2, "--max-kl needs logits");
  expect(run(model, one_flip_in_four(), fp16({"--min-top1", "99"})), 2, "a share from 0 to 1");
}

TEST_CASE("the result of a softmax is read as probabilities") {
  const Model model = coarse_scores().op("p", "Softmax", {"logits"});
  const Words flags = fp16({"--outputs", "p", "--logits", "p", "--tolerance", "1"});
  const Json output = run(model, one_flip_in_four(), flags).report["outputs"][0];
  CHECK(output["kl"] == doctest::Approx(kl_of_flip() / 4).epsilon(1e-2).scale(0));
}

TEST_CASE("a limit on logits is part of the verdict, and has a culprit and a cure") {
  for (const Words& limit : {Words{"--min-top1", "0.8"}, Words{"--max-kl", "0.001"}}) {
    const Outcome outcome = run(coarse_scores(), one_flip_in_four(), fp16(limit));
    CHECK(outcome.report["culprit"]["op"] == "raised");
    CHECK(outcome.report["outputs"][0]["tolerance"] == 0.02);
    expect(outcome, 1, "the limit of " + limit[1]);
  }
  const Words met = fp16({"--min-top1", "0.75", "--max-kl", "0.002"});
  CHECK(run(coarse_scores(), one_flip_in_four(), met).blame() == "agree");
}

TEST_CASE("positions that a mask hides do not count") {
  NamedArrays inputs = one_flip_in_four();
  inputs.push_back({"mask", integers({1, 4}, {1, 0, 1, 1})});
  const Model model = coarse_scores().input("mask", {"1", "n"}, i64);
  const Outcome outcome =
      run(model, inputs, fp16({"--output-mask", "logits=mask", "--min-top1", "1"}));
  CHECK(outcome.blame() == "agree");
  CHECK(outcome.report["outputs"][0]["positions"] == 3);
}

TEST_CASE("the limits hold for all samples together") {
  const Scratch scratch;
  const std::string sure = io::format_npz({{"x", floats({1, 1, 2}, {3, 0})}});
  const std::string close = io::format_npz({{"x", floats({1, 1, 2}, {0, 0.25})}});
  const auto with_limit = [&](const char* limit) {
    return run(coarse_scores(), {},
               fp16({"--min-top1", limit, "--inputs", scratch.write("a.npz", sure), "--inputs",
                     scratch.write("b.npz", close), "--inputs", scratch.write("c.npz", sure)}));
  };
  const Outcome loose = with_limit("0.6");
  CHECK(loose.blame() == "agree");
  CHECK(loose.report["outputs"][0]["top1"] == doctest::Approx(2 / 3.0));
  CHECK(loose.report["outputs"][0]["worst_position"]["sample"] == 1);
  const Outcome strict = with_limit("0.7");
  expect(strict, 1, "top-1 agreement is 0.667, under the limit of 0.7");
  CHECK(strict.report["sample"] == 1);
  CHECK(strict.report["culprit"]["op"] == "raised");
}

TEST_CASE("fix, reduce and a trace keep to the limits on logits") {
  const Scratch scratch;
  const auto with = [&](const std::string& command, const Words& more) {
    Words words =
        fp16({command, scratch.write("model.onnx", coarse_scores().bytes()), "--inputs",
              scratch.write("x.npz", io::format_npz(one_flip_in_four())), "--min-top1", "1"});
    words.insert(words.end(), more.begin(), more.end());
    return with_json(words);
  };
  const Outcome fixed = with("fix", {"-o", scratch.path("fixed.onnx")});
  CHECK(fixed.exit == 0);
  CHECK(fixed.report["outputs"][0]["top1"] == 1);
  const Outcome reduced = with("reduce", {"-o", scratch.path("repro")});
  INFO(reduced.error);
  CHECK(reduced.exit == 0);
  CHECK(with("run", {"--trace", scratch.path("case.h5")}).exit == 1);
  expect(call({"run", scratch.path("case.h5")}), 1, "under the limit of 1");
}

TEST_CASE("logits come first, and a cache is one row") {
  Model model;
  model.input("x", {"1", "4", "2"});
  for (int layer = 0; layer < 12; ++layer) {
    const std::string name = "present." + std::to_string(layer) + ".key";
    model.op(name, "Sin", {"x"}).output(name);
  }
  const Outcome outcome =
      run(model.op("logits", "Neg", {"x"}).output("logits"), one_flip_in_four(), fp16());
  expect(outcome, 0, "output shape drift logits [1,4,2] 0 the cache (12 tensors) [1,4,2]");
  CHECK(outcome.report["outputs"].size() == 13);
}

}  // namespace
}  // namespace opdiff::test
