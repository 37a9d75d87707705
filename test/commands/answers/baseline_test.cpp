#include <fmt/format.h>

#include "io/tensors/npz.h"
#include "test/support/command.h"

namespace opdiff::test {
namespace {

// Two norms, each of which gives 0 for an element over 255. Names are a prefix and a number.
Model two_norms(const std::string& prefix = "node", int first = 0) {
  Model model;
  int number = first;
  for (const std::string input : {"a", "b"}) {
    const auto name = [&](int offset) { return prefix + std::to_string(number + offset); };
    model.input(input, {"16"}).op(name(0), "Mul", {input, input}).op(name(1), "Sqrt", {name(0)});
    model.op(name(2), "Div", {input, name(1)}).output(name(2));
    number += 3;
  }
  return model;
}

NamedArrays overflowing(int in_a, int in_b) {
  const auto values = [](int count, double small) {
    std::vector<double> all(16, small);
    std::fill_n(all.begin(), count, 300);
    return floats({16}, all);
  };
  return {{"a", values(in_a, 2)}, {"b", values(in_b, 3)}};
}

class Gate {
 public:
  Gate(const Model& model, const NamedArrays& inputs)
      : path_(scratch_.write("baseline.json", run(model, inputs, fp16()).report.dump())) {}

  Outcome pass(const Model& model, const NamedArrays& inputs) const {
    return run(model, inputs, fp16({"--baseline", path_}));
  }

 private:
  Scratch scratch_;
  std::string path_;
};

Words failing_changes(const Outcome& outcome) {
  Words changes;
  for (const Json& x : outcome.report.at("baseline").at("changes")) {
    const auto word = [&](const char* key) {
      return x[key].is_null() ? "" : x[key].get<std::string>();
    };
    if (x["fails"])
      changes.push_back(fmt::format("{} {} {}", word("change"), word("subject"), word("name")));
  }
  return changes;
}

TEST_CASE("a known fault passes, and the verdict stays what it is") {
  const Outcome outcome = Gate(two_norms(), overflowing(4, 0)).pass(two_norms(), overflowing(4, 0));
  expect(outcome, 0, "known: overflow in node0 (Mul)");
  CHECK(outcome.report["verdict"] == "diverged");
  CHECK(outcome.blame() == "overflow in node0");
}

TEST_CASE("a fault fails if it is new, has moved or is worse") {
  const Gate gate(two_norms(), overflowing(4, 0));
  const Outcome added = gate.pass(two_norms(), overflowing(4, 9));
  expect(added, 1, "new: overflow in node3");
  CHECK(failing_changes(added) == Words{"new fault node3", "worse drift node5"});
  const Outcome moved = gate.pass(two_norms(), overflowing(0, 4));
  expect(moved, 1, "new: overflow in node3");
  expect(moved, 1, "gone: overflow in node0");
  // The drift is the root of the share of elements that are lost.
  expect(gate.pass(two_norms(), overflowing(9, 0)), 1, "the drift of node2 goes from 0.5 to 0.75");
  CHECK(Gate(two_norms(), overflowing(0, 0)).pass(two_norms(), overflowing(1, 0)).exit == 1);
}

TEST_CASE("a fault that is milder, or gone, passes") {
  const Gate gate(two_norms(), overflowing(4, 0));
  expect(gate.pass(two_norms(), overflowing(1, 0)), 0, "better: the drift of node2");
  expect(gate.pass(two_norms(), overflowing(0, 0)), 0, "gone: overflow in node0");
}

TEST_CASE("a baseline survives new names, and names that pass to other nodes") {
  const Gate gate(two_norms(), overflowing(0, 4));
  expect(gate.pass(two_norms("op"), overflowing(0, 4)), 0, "op3 (Mul) (it was called node3)");
  CHECK(gate.pass(two_norms("op"), overflowing(4, 0)).exit == 1);
  // The sound norm now has the names that the faulty one had.
  const Outcome shifted = gate.pass(two_norms("node", 3), overflowing(0, 4));
  expect(shifted, 0, "node6 (Mul) (it was called node3)");
  CHECK(gate.pass(two_norms("node", 3), overflowing(4, 0)).exit == 1);
}

TEST_CASE("a new fault behind a known one fails, though the output can get no worse") {
  const auto chain = [](double gain) {
    Model model;
    model.input("a", {"16"}).input("b", {"16"}).op("square", "Mul", {"a", "a"});
    model.constant("gain", scalar(gain)).op("scaled", "Mul", {"b", "gain"});
    return model.op("y", "Add", {"square", "scaled"}).output("y");
  };
  const Outcome outcome = Gate(chain(1), overflowing(16, 0)).pass(chain(3e4), overflowing(16, 0));
  CHECK(failing_changes(outcome) == Words{"new fault scaled"});
  CHECK(outcome.exit == 1);
}

TEST_CASE("an op that is newly unsupported leaves the run incomplete") {
  const Model lacking = two_norms().op("odd", "Warp", {"node5"}).output("odd");
  expect(Gate(two_norms(), overflowing(4, 0)).pass(lacking, overflowing(4, 0)), 3,
         "new: Warp is unsupported");
  expect(Gate(lacking, overflowing(0, 0)).pass(lacking, overflowing(0, 0)), 0,
         "known: Warp is unsupported");
}

TEST_CASE("a sample that diverged before passes, and another does not") {
  const Scratch scratch;
  const auto with = [&](int first, int second, const Words& more) {
    Words flags = fp16(more);
    for (const auto& [name, count] : {std::pair("1.npz", first), {"2.npz", second}})
      flags.insert(flags.end(),
                   {"--inputs", scratch.write(name, io::format_npz(overflowing(count, 0)))});
    return run(two_norms(), {}, flags);
  };
  const Words one{"--baseline", scratch.write("one.json", with(1, 0, {}).report.dump())};
  CHECK(with(1, 0, one).exit == 0);
  expect(with(1, 1, one), 1, "2.npz goes from 0 to 0.25");
  const Words both{"--baseline", scratch.write("both.json", with(1, 9, {}).report.dump())};
  CHECK(with(0, 9, both).exit == 0);
}

TEST_CASE("a baseline may be a trace, is never written over, and must be a report") {
  const Scratch scratch;
  const std::string trace = scratch.path("trace.h5");
  run(two_norms(), overflowing(4, 0), fp16({"--trace", trace}));
  const auto with = [](const Words& flags) {
    return run(two_norms(), overflowing(4, 0), fp16(flags));
  };
  CHECK(with({"--baseline", trace}).exit == 0);
  expect(with({"--baseline", trace, "--trace", trace}), 2, "would destroy");
  expect(with({"--baseline", scratch.path("none.json")}), 2, "none.json");
  expect(with({"--baseline", scratch.write("bad.json", "{")}), 2, "neither a trace nor JSON");
  const std::string saved =
      scratch.write("now.json", run(two_norms(), overflowing(9, 0), fp16()).report.dump());
  CHECK(call({"report", saved, "--baseline", trace}).exit == 1);
  CHECK(call({"report", trace, "--baseline", saved}).exit == 0);
}

}  // namespace
}  // namespace opdiff::test
