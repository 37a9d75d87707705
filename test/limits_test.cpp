#include <unistd.h>

#include <csignal>

#include "core/error.h"
#include "io/hdf5.h"
#include "io/isolation.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

TEST_CASE("an op's own tables count against --max-memory, and the op is named") {
  // The indices are a view of one number until Gather lists them.
  Model model;
  model.input("x", {"4"})
      .constant("zero", integers({1}, {0}))
      .constant("repeats", integers({1}, {400'000}))
      .op("indices", "Expand", {"zero", "repeats"})
      .op("lookup", "Gather", {"x", "indices"})
      .output("lookup");
  const Outcome outcome = run(model, {}, {"--max-memory", "10M"});
  expect(outcome, 3, "lookup");
  expect(outcome, 3, "--max-memory leaves");
  CHECK(run(model, {}, {"--max-memory", "64M"}).exit == 0);
}

TEST_CASE("the number of threads changes no figure of a report") {
  Model model;
  model.input("x", {"2", "8", "70", "70"})
      .constant("filters", noise({16, 8, 3, 3}, -1, 1))
      .constant("each", noise({16, 1, 3, 3}, -1, 1))
      .constant("matrix", noise({66, 300}, -1, 1))
      .op("conv", "Conv", {"x", "filters"})
      .op("depthwise", "Conv", {"conv", "each"}, {{"group", 16}})
      .op("product", "MatMul", {"depthwise", "matrix"})
      .op("softmax", "Softmax", {"product"})
      .op("erf", "Erf", {"softmax"})
      .output("erf");
  const auto ops_with = [&](const char* threads) {
    return run(model, {}, fp16({"--threads", threads})).report.at("ops");
  };
  CHECK(ops_with("1") == ops_with("5"));
}

TEST_CASE("a child process gives its bytes or its error, and its death is bad input") {
  const auto isolated = [](const std::function<void(const io::Emit&)>& work) {
    return std::string(io::run_isolated(work, {1, 1 << 26}, "it broke").text());
  };
  CHECK(isolated([](const io::Emit& emit) { emit("a"), emit("bc"); }) == "abc");
  const auto refusing = [](const io::Emit& emit) {
    emit("the start");
    throw LimitError("too much");
  };
  CHECK_THROWS_WITH_AS(isolated(refusing), "too much", LimitError);
  const auto crashing = [](const io::Emit& emit) {
    emit("half");
    std::raise(SIGSEGV);
  };
  CHECK_THROWS_WITH_AS(isolated(crashing), "it broke", InputError);
  const auto spinning = [](const io::Emit&) {
    while (getppid() != 0) continue;
  };
  CHECK_THROWS_WITH_AS(isolated(spinning), "it broke", InputError);
}

}  // namespace
}  // namespace opdiff::test
