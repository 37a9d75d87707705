// The files that --recorded and --inputs read, and several samples in them.

#include "io/tensors/npy.h"
#include "test/support/runtime.h"

namespace opdiff::test {
namespace {

// Each holds y = x * x and z = -y for x = [[1,2,3],[4,5,6]], but has 26 for 25.
std::string dumped_by_peer(const std::string& name) {
  return project_file("test/data/dumps/" + name);
}

Outcome judge_peer_dump(const std::string& inputs, const std::string& recording) {
  return with_json(
      {"run", dumped_by_peer("model.onnx"), "--inputs", inputs, "--recorded", recording});
}

Runtime second_batch_faulty() {
  Runtime runtime = with_fault("act", [](Floats& x) { x[0] = 50; });
  runtime.seed = 2;
  return runtime;
}

const Json& failing_sample(const Outcome& outcome) {
  return outcome.report["samples"][outcome.report["sample"].get<size_t>()]["name"];
}

TEST_CASE("dumps that each format's own library wrote give one answer") {
  for (const auto& [inputs, recording] :
       std::vector<std::pair<std::string, std::string>>{{"inputs.h5", "dump.h5"},
                                                        {"inputs.safetensors", "dump.safetensors"},
                                                        {"x.npy", "npy"},
                                                        {"polygraphy-iteration.json", "npy"},
                                                        {"x.tensorproto", "tensorproto"}}) {
    INFO(recording);
    const Outcome outcome = judge_peer_dump(dumped_by_peer(inputs), dumped_by_peer(recording));
    CHECK(outcome.findings() == Words{"harmful wrong-result in square"});
    expect(outcome, 1, "At [1,1] it gives 26 for 25");
    CHECK(outcome.report["not_judged"].empty());
  }
}

TEST_CASE("Polygraphy's results need one runner, and its iterations are samples") {
  const std::string inputs = dumped_by_peer("polygraphy-inputs.json");
  const std::string results = dumped_by_peer("polygraphy-results.json");
  expect(judge_peer_dump(inputs, results), 2, "pick one by the start of its name, as in trt=");
  CHECK(judge_peer_dump(inputs, "onnxrt=" + results).blame() == "agree");
  const Outcome outcome = judge_peer_dump(inputs, "trt=" + results);
  expect(outcome, 1, "At [1,1] it gives 26 for 25");
  CHECK(failing_sample(outcome) == results + "[1]");
}

TEST_CASE("a dump that is cut short is bad input, and names its file") {
  const Scratch scratch;
  for (const std::string name : {"dump.h5", "dump.safetensors", "polygraphy-results.json"}) {
    const std::string whole = read_file(dumped_by_peer(name));
    for (const size_t size : {size_t{0}, size_t{12}, whole.size() / 2, whole.size() - 2}) {
      const std::string cut = scratch.write(name, whole.substr(0, size));
      expect(judge_peer_dump(dumped_by_peer("x.npy"), cut), 2, cut);
    }
  }
}

TEST_CASE("the sizes in a safetensors header are whole numbers") {
  const Scratch scratch;
  const auto with = [&](const std::string& shape, const std::string& offsets) {
    std::string header =
        fmt::format(R"({{"x":{{"dtype":"F32","shape":{},"data_offsets":{}}}}})", shape, offsets);
    header.resize(120, ' ');
    const std::string file = char{120} + std::string(7, '\0') + header + std::string(4, '\0');
    const Model model = Model().input("x", {"1"}).op("y", "Exp", {"x"}).output("y");
    return run(model, {}, {"--inputs", scratch.write("x.safetensors", file)});
  };
  CHECK(with("[1]", "[0,4]").values("y") == std::vector<double>{1});
  for (const char* shape : {"[1.5]", "[true]", "[1e30]", "[18446744073709551615]", "1"})
    expect(with(shape, "[0,4]"), 2, "\"shape\" is no list of whole numbers");
  for (const char* offsets : {"[0.5,4]", "[0,1e30]", "[-1,4]", "[0,4,8]"})
    expect(with("[1]", offsets), 2, "\"data_offsets\"");
}

TEST_CASE("a pickle is never loaded, nor a file that an HDF5 file points to") {
  const RecordedCase sound;
  expect(sound.judge(sound.scratch.write("old.pkl", "\x80\x04K\x01.")), 2, "is a pickle");
  for (const std::string name : {"linked.h5", "stored-elsewhere.h5"})
    expect(judge_peer_dump(dumped_by_peer("x.npy"), dumped_by_peer(name)), 2, "other file");
}

TEST_CASE("a recording may come in parts, but no tensor twice") {
  const RecordedCase sound({}, {"y"});
  const std::string last = sound.scratch.write("last", io::format_npy(Runtime().dump()[3].array));
  const Outcome outcome = sound.judge(sound.dump, {"--recorded", "y=" + last});
  CHECK(outcome.blame() == "agree");
  CHECK(outcome.report["not_judged"].empty());
  expect(sound.judge(sound.dump, {"--recorded", "act=" + last}), 2, "is given twice");
}

TEST_CASE("the report names the sample that fails, with statistics over all") {
  const RecordedCase first;
  const Runtime second = second_batch_faulty();
  const std::string dump = first.npz("second.npz", second.dump());
  const Outcome outcome = first.judge(
      first.dump, {"--inputs", first.npz("more.npz", second.inputs()), "--recorded", dump});
  CHECK(outcome.blame() == "wrong-result in act");
  CHECK(failing_sample(outcome) == dump);
  CHECK(outcome.report["samples"][0]["verdict"] == "agree");
  CHECK(outcome.report["samples"][1]["verdict"] == "diverged");
  const double firsts = first.judge().op("act")["outputs"][0]["target"]["mean"];
  const double seconds = RecordedCase(second).judge().op("act")["outputs"][0]["target"]["mean"];
  CHECK(outcome.op("act")["outputs"][0]["target"]["mean"] ==
        doctest::Approx((firsts + seconds) / 2));
}

TEST_CASE("a folder of sets runs in the order of their numbers") {
  const RecordedCase files;
  for (const auto& [name, value] : {std::pair("10", 400), {"2", 300}, {"1", 3}})
    files.npz(std::string("sets/") + name + ".npz", {{"x", scalar(value)}});
  const Model model = Model().input("x", {}).op("y", "Mul", {"x", "x"}).output("y");
  const Outcome outcome = run(model, {}, fp16({"--inputs", files.scratch.path("sets")}));
  CHECK(outcome.blame() == "overflow in y");
  CHECK(failing_sample(outcome) == files.scratch.path("sets/2.npz"));
  CHECK(outcome.op("y")["outputs"][0]["target"]["inf"] == 2);
  CHECK(outcome.op("y")["outputs"][0]["reference"]["max"] == 160000);
}

TEST_CASE("one recording cannot serve two samples") {
  const RecordedCase first;
  const std::string more = first.npz("more.npz", second_batch_faulty().inputs());
  expect(first.judge(first.dump, {"--inputs", more}), 2,
         "gives 1 sample, but the other files give 2");
}

}  // namespace
}  // namespace opdiff::test
