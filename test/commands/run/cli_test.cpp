#include "test/support/command.h"
#include "test/support/targets.h"

namespace opdiff::test {
namespace {

Words demo(const Words& more = {}) {
  Words words{"run",         project_file("samples/rms_norm/model.onnx"),
              "--inputs",    project_file("samples/rms_norm/inputs.npz"),
              "--precision", "fp16",
              "--target",    "emulated"};
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

TEST_CASE("the demo names the op, its module and its line") {
  const Outcome outcome = call(demo({"--json", "-"}));
  CHECK(outcome.error.starts_with("DIVERGED  emulated fp16: overflow in "));
  expect(outcome, 1, "module final_norm, samples/rms_norm/model.py:20");
  expect(outcome, 1, "harsher than PyTorch's .half()");
  const Json source = Json::parse(outcome.out)["culprit"]["source"];
  CHECK(source ==
        Json{{"module", "final_norm"}, {"file", "samples/rms_norm/model.py"}, {"line", 20}});
}

TEST_CASE("the command that a report suggests agrees") {
  const Json report = Json::parse(call(demo({"--json=-"})).out);
  const Outcome cured = call(report["cure"]["command"]);
  CHECK(cured.exit == 0);
  CHECK(cured.out.starts_with("AGREE  emulated fp16"));
}

TEST_CASE("today's JSON has all that a report of schema 1 had") {
  check_keeps_keys("report-schema-1.json", Json::parse(call(demo({"--json", "-"})).out));
}

TEST_CASE("today's JSON has all that a checkup of schema 1 had") {
  const StandIn stand_in;
  const Variable memory("OPDIFF_STANDIN_MEGABYTES", "8");
  check_keeps_keys("doctor-schema-1.json",
                   Json::parse(call({"doctor", "--max-memory", "8M", "--json", "-"}).out));
}

TEST_CASE("help has examples, and bad usage is exit 2") {
  expect(call({"run", "--help"}), 0, "Examples: opdiff run model.onnx");
  expect(call({"--version"}), 0, "opdiff 0.");
  expect(call({}), 2, "Usage:");
  expect(call({"run"}), 2, "MODEL is required");
  expect(call(demo({"--precision", "fp6"})), 2, "fp6 not in");
  expect(call(demo({"--threads", "0"})), 2, "--threads takes a whole number from 1");
  expect(call(demo({"--tolerance", "0,5"})), 2, "but got \"0,5\"");
  expect(call(demo({"--max-memory", "lots"})), 2, "--max-memory takes a size");
  expect(call(demo({"--outputs", "nowhere"})), 2, "no tensor \"nowhere\"");
}

TEST_CASE("a report that cannot be written is refused before the run") {
  const Scratch scratch;
  const Outcome outcome = call(demo({"--json", scratch.path("absent/report.json")}));
  expect(outcome, 2, "cannot write");
  CHECK(outcome.out.empty());
}

TEST_CASE("a failed run harms no file, and a report never replaces the model") {
  const Scratch scratch;
  const std::string old = scratch.write("old.json", "kept");
  CHECK(call(demo({"--json", old, "--outputs", "nowhere"})).exit == 2);
  expect(call({"run", old, "--json", old}), 2, "would destroy");
  CHECK(read_file(old) == "kept");
}

TEST_CASE("a name with control characters stays text") {
  const std::string name = "a\x1b[2J\xff; b";
  const Model model =
      Model().input("x", {}).op(name, "Mul", {"x", "x"}).op("y", "Sqrt", {name}).output("y");
  const Outcome outcome = run(model, {{"x", scalar(300)}}, fp16());
  CHECK(outcome.out.find('\x1b') == std::string::npos);
  expect(outcome, 1, R"(--keep-fp32 $'a\x1b[2J\xff; b')");
  CHECK(outcome.blame() == "overflow in a\x1b[2J\ufffd; b");
}

}  // namespace
}  // namespace opdiff::test
