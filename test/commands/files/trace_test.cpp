// --trace, running a trace again, and `opdiff diff` of values.

#include "io/hdf5/hdf5.h"
#include "test/support/runtime.h"

namespace opdiff::test {
namespace {

namespace fs = std::filesystem;

// With no trace of the files' paths, or of time.
Json substance_of(const Outcome& outcome) {
  return {outcome.exit, outcome.blame(), outcome.report["outputs"], outcome.report["ops"]};
}

Model overflowing(const std::string& name = "square") {
  Model model;
  model.input("x", {"2"}).op("early", "Neg", {"x"}).op("plain", "Abs", {"early"});
  return model.op(name, "Mul", {"plain", "plain"}).op("y", "Sqrt", {name}).output("y");
}

// The model and its inputs are gone by the time that it returns.
Outcome trace_overflow(const std::string& trace, const Model& model, Words flags = {}) {
  flags.insert(flags.end(), {"--trace", trace});
  return run(model, {{"x", floats({2}, {3, 300})}}, fp16(flags));
}

Words kept_in(const std::string& trace) {
  return io::Hdf5Reader(trace, INT64_MAX).datasets("samples/0/target");
}

Runtime nudged() {
  return with_fault("biased", [](Floats& x) { x[9] += 0.125F; });
}

TEST_CASE("a trace runs again with no other file, and takes further flags") {
  const Scratch scratch;
  const std::string trace = scratch.path("bug.h5");
  const Outcome first = trace_overflow(trace, overflowing());
  CHECK(first.blame() == "overflow in square");
  CHECK(substance_of(run_file(trace)) == substance_of(first));
  CHECK(run_file(trace, {"--precision", "bf16"}).blame() == "agree");
  CHECK(call(run_file(trace).report["cure"]["command"]).exit == 0);
}

TEST_CASE("a trace carries a TensorFlow graph's variables") {
  const Scratch scratch;
  for (const std::string model : {"training/model.ckpt.meta", "saved_model_2"}) {
    const std::string folder = model.substr(0, model.find('/'));
    fs::copy(project_file("test/data/tf/" + folder), scratch.path(folder),
             fs::copy_options::recursive);
    const Outcome first = run_file(
        scratch.path(model),
        {"--inputs", scratch.path(folder + "/inputs.npz"), "--trace", scratch.path("t.h5")});
    fs::remove_all(scratch.path(folder));
    CHECK(first.exit == 0);
    CHECK(substance_of(run_file(scratch.path("t.h5"))) == substance_of(first));
  }
}

TEST_CASE("a trace of a recording gives the same culprit") {
  const RecordedCase faulty(nudged());
  const std::string trace = faulty.scratch.path("bug.h5");
  const Outcome first = faulty.judge(faulty.dump, {"--trace", trace});
  CHECK(first.blame() == "wrong-result in biased");
  CHECK(with_json({"run", trace}).report["culprit"] == first.report["culprit"]);
}

TEST_CASE("a trace keeps the tensors around the culprit, or those asked for") {
  const Scratch scratch;
  const std::string trace = scratch.path("bug.h5");
  const auto kept = [&](const Words& flags) {
    trace_overflow(trace, overflowing(), flags);
    Words names = kept_in(trace);
    std::ranges::sort(names);
    return names;
  };
  CHECK(kept({}) == Words{"plain", "square", "y"});
  CHECK(kept({"--trace-tensors", "none"}).empty());
  CHECK(kept({"--trace-tensors", "ea*"}) == Words{"early"});
  CHECK(kept({"--trace-tensors", "all"}) == Words{"early", "plain", "square", "y"});
  const io::Hdf5Reader file(trace, INT64_MAX);
  CHECK(file.array("samples/0/reference/square").values<double>() == std::vector{9., 90000.});
  CHECK(file.array("samples/0/target/square").values<float>() == Floats{9, INFINITY});
  CHECK(file.array("samples/0/statistics/target/inf").values<int64_t>() == Ints{0, 0, 1, 1});
}

TEST_CASE("any tensor name survives a trace") {
  const Scratch scratch;
  const std::string trace = scratch.path("bug.h5");
  for (const std::string& name : Words{"/a//b/", ".", "..", "50%2F", "a@1", "\xff\x1b",
                                       std::string("a\0b", 3), std::string(70000, 'n')}) {
    INFO(name.substr(0, 20));
    const Outcome first = trace_overflow(trace, overflowing(name));
    REQUIRE(first.exit == 1);
    const Outcome judged = with_json({"run", trace, "--recorded", trace});
    CHECK(judged.blame() == first.blame());
    CHECK(judged.report["ops"][2]["outputs"][0]["target"]["inf"] == 1);
  }
}

TEST_CASE("a run that fails leaves an older trace as it was, and nothing beside it") {
  const Scratch scratch;
  const std::string trace = scratch.write("bug.h5", "kept");
  expect(trace_overflow(trace, overflowing(), {"--trace-tensors", "nowhere"}), 2, "nowhere");
  CHECK(read_file(trace) == "kept");
  CHECK(std::distance(fs::directory_iterator(scratch.path("")), {}) == 1);
  expect(call({"run", trace, "--trace", trace}), 2, "would destroy");
}

TEST_CASE("a trace from a later opdiff is refused, and none can make opdiff write a file") {
  const Scratch scratch;
  const auto forged = [&](int64_t version) {
    fs::remove(scratch.path("t.h5"));
    io::Hdf5Writer file(scratch.path("t.h5"), "t.h5");
    file.write("opdiff_format", integers({}, {version}));
    file.write("model/path", "m");
    file.write("arguments", Words{"--json", scratch.path("written")});
    file.close();
    return call({"run", scratch.path("t.h5")});
  };
  expect(forged(99), 2, "has version 99 of opdiff's format");
  expect(forged(1), 2, "which a capture cannot hold");
  CHECK_FALSE(fs::exists(scratch.path("written")));
}

TEST_CASE("a trace of version 1 opens whole") {
  const std::string trace = project_file("test/data/trace-version-1.h5");
  const Outcome outcome = with_json({"run", trace});
  expect(outcome, 1, "At [1,1] it gives 26 for 25");
  CHECK(outcome.report["samples"].size() == 2);
  CHECK(outcome.report["outputs"][0]["tolerance"] == 0.01);
  const std::string results = project_file("test/data/dumps/polygraphy-results.json");
  CHECK(call({"diff", trace, "trt=" + results}).exit == 0);
  CHECK(with_json({"diff", trace, "onnxrt=" + results}).report["changed"] ==
        Words{"square", "negate"});
}

TEST_CASE("diff names the first tensor that differs between recordings") {
  const RecordedCase sound;
  NamedArrays later = nudged().dump();
  const std::string today = sound.npz("today.npz", later);
  CHECK(call({"diff", sound.dump, sound.dump}).exit == 0);
  const Outcome outcome = with_json({"diff", sound.dump, today});
  CHECK(outcome.report["changed"] == Words{"biased", "act", "y"});
  expect(outcome, 1, "1 of 256 values differs, the most at [0,1,1]");
  CHECK(call({"diff", sound.dump, today, "--tolerance", "0.1"}).exit == 0);
  std::ranges::reverse(later);
  const std::string reversed = sound.npz("reversed.npz", later);
  CHECK(with_json({"diff", reversed, sound.dump, "--model", sound.model}).report["changed"][0] ==
        "biased");
  expect(call({"diff", sound.dump, sound.inputs}), 2, "no tensor of the same name");
}

TEST_CASE(
    "diff finds a change between traces that kept no tensor, even if the statistics are equal") {
  const RecordedCase files;
  const auto traced = [&](const std::string& name, const Runtime& runtime) {
    const std::string trace = files.scratch.path(name);
    files.judge(files.npz("dump.npz", runtime.dump()),
                {"--trace", trace, "--trace-tensors", "none"});
    return trace;
  };
  const std::string sound = traced("a.h5", {});
  CHECK(call({"diff", sound, traced("b.h5", {})}).exit == 0);
  const Runtime swapping = with_fault("act", [](Floats& x) { std::swap(x[0], x[1]); });
  CHECK(with_json({"diff", sound, traced("c.h5", swapping)}).report["changed"] ==
        Words{"act", "y"});
}

}  // namespace
}  // namespace opdiff::test
