// The public API, as a program that links the library sees it.

#include <future>

#include "opdiff/opdiff.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

template <class T>
const T& held(const std::optional<T>& maybe) {
  if (!maybe) throw std::logic_error("the report lacks it");
  return *maybe;
}

opdiff::Model loaded(const Model& graph) {
  return opdiff::Model::load(Scratch().write("model.onnx", graph.bytes()));
}

opdiff::Model root_of_square() {
  Model graph;
  graph.input("x", {"2", "2"}).op("square", "Mul", {"x", "x"}).op("y", "Sqrt", {"square"});
  return loaded(graph.output("y"));
}

// They borrow the values.
RunOptions in_fp16(const std::vector<float>& x, Ints strides = {}) {
  const TensorRef tensor{x.data(), DType::f32, {2, 2}, std::move(strides)};
  return {.inputs = {TensorsInMemory{"mine", {{"x", tensor}}}},
          .precision = Precision::fp16,
          .target = TargetChoice::emulated};
}

const fact::LostValues& lost_values(const RunReport& report) {
  return std::get<fact::LostValues>(held(report.culprit).evidence);
}

struct StageLog : Listener {
  void on_stage_end(const StageTime& time) noexcept override { times.push_back(time); }
  std::vector<StageTime> times;
};

TEST_CASE("a report gives facts, and outlives its session, its model and its inputs") {
  const RunReport report = Session().run(root_of_square(), in_fp16({3, 300, 400, 5}));
  CHECK(report.verdict == Verdict::diverged);
  CHECK(held(report.culprit).op.name == "square");
  CHECK(held(report.culprit).cause == Cause::overflow);
  const fact::LostValues& lost = lost_values(report);
  CHECK(lost.format == Format::fp16);
  CHECK(lost.role == fact::TensorRole::result);
  CHECK(lost.count == 2);
  CHECK(lost.largest == 400 * 400);
  CHECK(lost.largest_at == Ints{1, 0});
  CHECK(held(held(report.cure).change).keep_fp32 == Words{"square", "y"});
  CHECK(held(report.cure).command.empty());
  CHECK(render(parse_report(render(report, ReportFormat::json))) == render(report));
}

TEST_CASE("a tensor is read through its strides") {
  const std::vector<float> x{3, 300, 400, 5};
  CHECK(lost_values(Session().run(root_of_square(), in_fp16(x, {1, 2}))).largest_at == Ints{0, 1});
  CHECK(lost_values(Session().run(root_of_square(), in_fp16(x, {0, 1}))).largest == 300 * 300);
}

TEST_CASE("bad input throws, and a limit gives a report") {
  const std::vector<float> x{3, 300, 400, 5};
  CHECK_THROWS_AS(opdiff::Model::load(Scratch().write("model.onnx", "no model")), InputError);
  CHECK_THROWS_AS(Session().run(root_of_square(), in_fp16(x, {1})), InputError);
  CHECK_THROWS_AS(Session().run(root_of_square(), {.tolerance = -1}), InputError);
  const RunReport report = Session({.memory = 16}).run(root_of_square(), in_fp16(x));
  CHECK(report.verdict == Verdict::incomplete);
  CHECK(report.obstacle.has_value());
}

TEST_CASE("runs at the same time keep their own limits and answers") {
  Model graph;
  graph.input("x", {"200", "200"}).op("gram", "MatMul", {"x", "x"}).op("y", "Exp", {"gram"});
  const opdiff::Model model = loaded(graph.output("y"));
  const auto judge = [&](int64_t turn) {
    const Session session({.memory = turn % 3 == 0 ? int64_t{1} << 16 : int64_t{1} << 30});
    const RunOptions options{
        .seed = turn, .precision = Precision::fp16, .target = TargetChoice::emulated};
    return render(session.run(model, options), ReportFormat::json);
  };
  std::vector<std::future<std::string>> together(6);
  for (int64_t turn = 0; turn < 6; ++turn)
    together[turn] = std::async(std::launch::async, judge, turn);
  for (int64_t turn = 0; turn < 6; ++turn) {
    const std::string json = together[turn].get();
    CHECK(json == judge(turn));
    CHECK(parse_report(json).verdict == (turn % 3 == 0 ? Verdict::incomplete : Verdict::diverged));
  }
}

TEST_CASE("a listener hears of each stage, and its exception ends the run") {
  const std::vector<float> x{3, 300, 400, 5};
  RunOptions options = in_fp16(x);
  StageLog log;
  options.listener = &log;
  Session().run(root_of_square(), options);
  const auto replay = std::ranges::find(log.times, Stage::replay, &StageTime::stage);
  REQUIRE(replay != log.times.end());
  CHECK(replay->step == 1);
  CHECK(replay->drift == INFINITY);
  CHECK(std::ranges::count(log.times, Stage::first_pass, &StageTime::stage) == 1);

  struct Impatient : Listener {
    void on_progress(Stage stage, int64_t /*done*/, int64_t /*total*/) override {
      if (stage != Stage::first_pass) throw std::domain_error("enough");
    }
  } impatient;
  options.listener = &impatient;
  CHECK_THROWS_AS(Session().run(root_of_square(), options), std::domain_error);
}

TEST_CASE("memory that runs out in the search leaves the divergence standing") {
  struct Starving : Listener {
    void on_progress(Stage stage, int64_t /*done*/, int64_t /*total*/) override {
      if (stage == Stage::replay) throw std::bad_alloc();
    }
  } starving;
  const std::vector<float> x{3, 300, 400, 5};
  RunOptions options = in_fp16(x);
  options.listener = &starving;
  const RunReport report = Session().run(root_of_square(), options);
  CHECK(report.verdict == Verdict::diverged);
  CHECK(held(report.culprit).op.name == "square");
  CHECK(report.ops.size() == 2);
  CHECK(std::ranges::any_of(report.notes, [](const fact::Note& note) {
    const auto* cut = std::get_if<fact::Interruption>(&note);
    return cut != nullptr && cut->stage == Stage::search;
  }));
}

TEST_CASE("an empty input that leaves every output empty is no agreement") {
  Model graph;
  graph.input("x", {"batch", "2"}).op("y", "Exp", {"x"}).output("y");
  const RunOptions empty{.inputs = {TensorsInMemory{"none", {{"x", {.shape = {0, 2}}}}}}};
  const RunReport report = Session().run(loaded(graph), empty);
  CHECK(report.verdict == Verdict::incomplete);
  CHECK(std::get<fact::Impasse>(held(report.obstacle)) == fact::Impasse::empty_input);
  // An empty cache, beside an input that is not empty, is ordinary.
  graph.input("more", {"2"}).op("z", "Exp", {"more"}).output("z");
  CHECK(Session().run(loaded(graph), empty).verdict == Verdict::agree);
}

}  // namespace
}  // namespace opdiff::test
