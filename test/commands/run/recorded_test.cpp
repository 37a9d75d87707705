// The verdict on a recording. Each fault is put in by the test, which so knows the answer.

#include <bit>
#include <cmath>

#include "test/support/runtime.h"

namespace opdiff::test {
namespace {

// To nearest, with this many bits after the leading one.
std::function<float(float)> keeping_bits(int bits) {
  return [dropped = 23 - bits](float x) {
    return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + (1U << (dropped - 1))) >>
                                dropped << dropped);
  };
}

Outcome judge_fault(const std::string& op, const std::function<void(Floats&)>& fault,
                    const Words& left_out = {}) {
  return RecordedCase(with_fault(op, fault), left_out).judge();
}

void one_percent_off(Floats& x) { x[77] *= 1.01F; }

TEST_CASE("a sound recording agrees, with every op judged") {
  const Outcome outcome = RecordedCase().judge();
  CHECK(outcome.exit == 0);
  CHECK(outcome.report["target"]["kind"] == "recorded");
  CHECK(outcome.report["not_judged"].empty());
  for (const Json& op : outcome.report["ops"]) {
    CHECK(op["error_over_bound"] > 0);
    CHECK(op["error_over_bound"] < 1);
    CHECK_FALSE(op.contains("warning"));
  }
}

TEST_CASE("one wrong kernel gives one finding, though the output is within the tolerance") {
  for (const std::string op : {"dense", "biased", "act", "y"}) {
    const Outcome outcome = judge_fault(op, one_percent_off);
    expect(outcome, 1, "1 of 256 results is outside the rounding-error bound. At [1,1,5]");
    CHECK(outcome.blame() == "wrong-result in " + op);
    CHECK(outcome.findings().size() == 1);
    CHECK(outcome.report["outputs"][0]["drift"] < 2e-3);
  }
}

TEST_CASE("NaN is blamed where it appears, and not where it spreads") {
  const Outcome outcome = judge_fault("biased", [](Floats& x) { x[3] = NAN; });
  CHECK(outcome.findings() == Words{"harmful wrong-result in biased"});
}

TEST_CASE("a finding tells where the wrong elements are") {
  const auto tail = [](Floats& x) { std::fill(x.begin() + 128, x.end(), 0); };
  expect(judge_fault("dense", tail), 1, "all from product 2 on. They are 0, as if never written");
  expect(judge_fault("act", tail), 1, "all from [2,0,0] on");
  const auto column = [](Floats& x) {
    for (size_t at = 3; at < x.size(); at += 8) x[at] += 1;
  };
  expect(judge_fault("biased", column), 1, "all within [:,:,3]");
  const auto all = [](Floats& x) { std::ranges::for_each(x, [](float& one) { one += 1; }); };
  expect(judge_fault("biased", all), 1, "all over the tensor");
}

TEST_CASE("the right values in another order are a fault of layout") {
  const Outcome outcome = judge_fault("biased", [](Floats& x) {
    const Floats right = x;
    for (size_t at = 0; at < x.size(); ++at) x[at] = right[at / 64 * 64 + at % 8 * 8 + at / 8 % 8];
  });
  CHECK(outcome.blame() == "layout in biased");
  expect(outcome, 1, "its axes are in the order [0,2,1]");
}

TEST_CASE("a lower precision than stated is named, and is sound once it is stated") {
  const RecordedCase tf32({.operand = keeping_bits(10)});
  expect(tf32.judge(), 1, "It fits TF32 operands");
  CHECK(tf32.judge(tf32.dump, {"--precision", "tf32"}).blame() == "agree");
  expect(RecordedCase({.partial_sum = keeping_bits(10)}).judge(), 1, "fits a 16-bit accumulator");
}

TEST_CASE("a result of another shape is wrong, but axes of size 1 may come and go") {
  const RecordedCase sound;
  NamedArrays dump = Runtime().dump();
  dump[1].array.shape = {1, 4, 8, 8, 1};
  CHECK(sound.judge(sound.npz("padded.npz", dump)).blame() == "agree");
  dump[1].array.shape = {2, 8, 8};
  const Outcome outcome = sound.judge(sound.npz("cut.npz", dump));
  expect(outcome, 1, "should have shape [4,8,8], but has [2,8,8]");
  CHECK(outcome.findings().size() == 1);
}

TEST_CASE("across holes the culprit is a span's last op, and the span is named") {
  const Words holes{"dense", "biased"};
  CHECK(RecordedCase({}, holes).judge().blame() == "agree");
  const Outcome outcome = judge_fault("dense", one_percent_off, holes);
  CHECK(outcome.blame() == "wrong-result in act");
  CHECK(outcome.report["culprit"]["span"] == Words{"dense", "biased", "act"});
  CHECK(outcome.op("dense")["outputs"][0]["target"].is_null());
}

TEST_CASE("ops after the last recorded tensor are listed as not judged") {
  const Outcome outcome = RecordedCase({}, {"act", "y"}).judge();
  CHECK(outcome.exit == 0);
  CHECK(outcome.report["not_judged"][0]["ops"] == Words{"act", "y"});
}

TEST_CASE("an unsupported op takes its recorded result, and the ops after it are judged") {
  const auto with_plugin = [](const Runtime& runtime, const Words& left_out) {
    const RecordedCase recorded(runtime, left_out);
    recorded.scratch.write("model.onnx", Runtime::model("Plugin").bytes());
    return recorded.judge();
  };
  const Outcome sound = with_plugin({}, {});
  CHECK(sound.exit == 0);
  CHECK(sound.report["not_judged"][0]["ops"] == Words{"act"});
  CHECK(with_plugin(with_fault("y", one_percent_off), {}).blame() == "wrong-result in y");
  CHECK(with_plugin({}, {"act", "y"}).exit == 3);
}

TEST_CASE("names are never paired by guesswork") {
  const RecordedCase sound;
  const Array wrong = filled({4, 8, 8}, 9);
  const Outcome none = sound.judge(sound.npz("a.npz", {{"Dense", wrong}, {"dense_0", wrong}}));
  expect(none, 2, "nothing in");
  expect(none, 2, R"(It holds "Dense")");
  NamedArrays dump = Runtime().dump({"dense"});
  dump.push_back({"net/dense", wrong});
  expect(sound.judge(sound.npz("b.npz", dump)), 0, R"(has the name: "net/dense")");
  CHECK(sound.judge(sound.npz("c.npz", {{"dense:0", wrong}})).blame() == "wrong-result in dense");
}

TEST_CASE("a recording is judged only on the inputs that it was made with") {
  const RecordedCase sound;
  const Runtime other{.seed = 2};
  NamedArrays dump = other.dump();
  expect(sound.judge(sound.npz("bare.npz", dump)), 1, "made with other inputs");
  expect(call({"run", sound.model, "--recorded", sound.dump}), 2, "--inputs");
  dump.push_back(other.inputs()[0]);
  const std::string whole = sound.npz("whole.npz", dump);
  expect(sound.judge(whole), 2, "the recording is of another run");
  CHECK(call({"run", sound.model, "--recorded", whole}).exit == 0);
}

TEST_CASE("a dump in FP16 tells its precision, and an overflow in it is no wrong kernel") {
  const RecordedCase files;
  Model model;
  model.input("x", {"2"}).op("square", "Mul", {"x", "x"}).op("y", "Sqrt", {"square"}).output("y");
  files.scratch.write("model.onnx", model.bytes());
  files.npz("inputs.npz", {{"x", floats({2}, {3, 300})}});
  const auto half = [](double first) {
    return convert_array(floats({2}, {first, INFINITY}), DType::f16);
  };
  const Outcome outcome = files.judge(files.npz("half.npz", {{"square", half(9)}, {"y", half(3)}}));
  CHECK(outcome.report["target"]["precision"] == "fp16");
  CHECK(outcome.blame() == "overflow in square");
}

}  // namespace
}  // namespace opdiff::test
