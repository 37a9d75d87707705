// The closeups of faults, and the way from the culprit to an output.

#include <cmath>

#include "observe/closeup_builder.h"
#include "test/support/runtime.h"

namespace opdiff::test {
namespace {

Closeup tally_of(const Array& reference, const Array& target, int threads = 1) {
  ThreadPool pool(threads);
  const auto error = [](int64_t, double right, double got) { return std::abs(got - right); };
  return build_closeup(pool, reference, target, {{fact::Wrong::If::different}, error});
}

Array made_of(const Shape& shape, const std::function<double(int64_t)>& element) {
  return generate_array(DType::f32, shape, element);
}

TEST_CASE("exponents are counted from each power of two up to the next") {
  const Array x = floats({8}, {0.25, -0.49, 1, 1.99, -0.0, INFINITY, NAN, 2});
  const Exponents counted = tally_of(x, x).target;
  CHECK(counted.least == -2);
  CHECK(counted.counts == Ints{2, 0, 2, 1});
  CHECK(Ints{counted.zero, counted.inf, counted.nan} == Ints{1, 1, 1});
  const Array ends = make_array<double>({2}, {0x1p-1074, -0x1.8p1023});
  CHECK(tally_of(ends, ends).reference.counts.size() == 2098);
}

TEST_CASE("the map folds the leading axes, and each axis has a strip of its own") {
  const Shape shape{2, 3, 4, 1};
  const Closeup closeup = tally_of(
      filled(shape, 0), made_of(shape, [](int64_t at) { return at / 4 % 3 == 1 ? 2 + at : 0; }));
  CHECK(closeup.wrong == 8);
  CHECK(closeup.map == Words{"0000", "9999", "0000", "0000", "9999", "0000"});
  // A third is in the third eighth.
  CHECK(closeup.axes == Words{"33", "090", "3333", "3"});
  REQUIRE(closeup.worst.size() == 8);
  CHECK(closeup.worst[0].index == Ints{1, 1, 3, 0});
  CHECK(closeup.worst[0].target == 21);
}

TEST_CASE("one wrong element in a million shows, whatever the number of threads") {
  const Shape shape{1000, 1001};
  const Array target = made_of(shape, [](int64_t at) { return at == 500 * 1001 + 1000 ? 5 : 0.5; });
  for (const int threads : {1, 3}) {
    const Closeup closeup = tally_of(filled(shape, 0), target, threads);
    Words map(32, std::string(64, '0'));
    map[16][63] = '1';
    CHECK(closeup.map == map);
    CHECK(closeup.worst.at(0).index == Ints{500, 1000});
    CHECK(closeup.worst.at(9).index == Ints{0, 8});
  }
}

TEST_CASE("scalars, empty tensors and unequal shapes have closeups too") {
  CHECK(tally_of(scalar(0), scalar(2)).map == Words{"9"});
  CHECK(tally_of(filled({0, 3}, 0), filled({0, 3}, 0)).map.empty());
  const Closeup unequal = tally_of(filled({2}, 1), filled({3}, 1));
  CHECK_FALSE(unequal.rule);
  CHECK(unequal.target.counts == Ints{3});
}

TEST_CASE(
    "an overflow's closeup has the infinite elements, and its path ends in a failing output") {
  Model model;
  model.input("x", {"2", "2"}).op("square", "Mul", {"x", "x"}).op("bounded", "Tanh", {"square"});
  model.op("root", "Sqrt", {"square"}).op("y", "Add", {"root", "bounded"});
  const Json report = run(model.output("bounded").output("y"),
                          {{"x", floats({2, 2}, {3, 300, 1.001, 400})}}, fp16())
                          .report;
  const Json& closeup = report["culprit"]["closeups"].at(0);
  CHECK(closeup["map"] == Words{"09", "09"});
  CHECK(closeup["worst"][0] == Json{{"index", {1, 1}}, {"reference", 160000}, {"target", "inf"}});
  CHECK(report["culprit"]["path"] == Words{"square", "root", "y"});
  CHECK(report["ops"][0]["inputs"] == Words{"x"});
  CHECK(report["ops"][3]["inputs"] == Words{"root", "bounded"});
}

TEST_CASE("a constant that is lost gets a closeup of its own") {
  Model model;
  model.input("x", {"2"}).constant("epsilon", scalar(1e-12)).op("y", "Add", {"x", "epsilon"});
  const Json report = run(model.output("y"), {{"x", floats({2}, {1, 2})}}, fp16()).report;
  const Json& closeups = report["findings"].at(0)["closeups"];
  CHECK(closeups.at(0)["tensor"] == "epsilon");
  CHECK(closeups.at(0)["exponents"]["reference"]["least"] == -40);
  CHECK(closeups.at(0)["wrong"] == 1);
  CHECK(closeups.at(1)["wrong"] == 0);
}

TEST_CASE("in a recording, the wrong elements are those outside the bound") {
  const RecordedCase faulty(with_fault("dense", [](Floats& x) { x[8 * 9 + 3] += 0.001F; }));
  const Json closeup = faulty.judge().report["culprit"]["closeups"].at(0);
  CHECK(closeup["wrong"] == 1);
  CHECK(closeup["map"][9] == "00090000");
  CHECK(closeup["worst"][0]["index"] == Ints{1, 1, 3});
}

TEST_CASE("NaN in an input is mapped, and followed to the output") {
  Model model;
  model.input("x", {"3"}).op("y", "Neg", {"x"}).output("y");
  const Json culprit = run(model, {{"x", floats({3}, {1, NAN, 2})}}).report["culprit"];
  CHECK(culprit["closeups"].at(0)["map"] == Words{"090"});
  CHECK(culprit["path"] == Words{"x", "y"});
}

}  // namespace
}  // namespace opdiff::test
