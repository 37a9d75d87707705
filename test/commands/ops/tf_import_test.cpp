#include "test/support/text_graph.h"

namespace opdiff::test {
namespace {

TextGraph doubling() {
  TextGraph graph;
  graph.input("x", {2}).op("squared", "Square", {"x"}).op("y", "AddV2", {"squared", "squared:0"});
  return graph;
}

TEST_CASE("a text graph may have a byte-order mark, CRLF, UTF-16 or a debug line") {
  const std::string plain = doubling().text();
  std::string crlf;
  std::string utf16 = "\xff\xfe";
  for (const char letter : plain) {
    crlf += letter == '\n' ? "\r\n" : std::string(1, letter);
    utf16 += std::string{letter, '\0'};
  }
  const Scratch scratch;
  for (const std::string& text :
       {plain, "\xef\xbb\xbf" + plain, crlf, utf16, "goo.gle/debugstr\n" + plain}) {
    CHECK(run_file(scratch.write("graph", text), {"--range", "x=3:3"}).values("y") ==
          std::vector<double>{18, 18});
  }
}

TEST_CASE("any tensor of a TensorFlow graph can be fed") {
  const Outcome outcome = run(doubling(), {{"squared:0", floats({2}, {1, 2})}});
  CHECK(outcome.values("y") == std::vector<double>{2, 4});
  expect(outcome, 0, "The graph is cut at");
}

TEST_CASE("for DecodeJpeg the report says what to feed") {
  TextGraph graph;
  graph.node("file", "Placeholder", {}, {{"dtype", "type: DT_STRING"}});
  graph.node("decode", "DecodeJpeg", {"file"}, {});
  graph.node("y", "Cast", {"decode"}, {{"SrcT", "type: DT_UINT8"}, {"DstT", "type: DT_FLOAT"}});
  expect(run(graph, {}), 3, "--inputs decode");
  CHECK(run(graph, {{"decode", integers({1, 1, 3}, {0, 7, 255})}}).values("y") ==
        std::vector<double>{0, 7, 255});
}

TEST_CASE("a malformed node stops a run only if the outputs need it") {
  TextGraph graph = doubling();
  graph.op("lost", "Neg", {"nowhere"});
  expect(run(graph, {}), 2, "node \"lost\" (Neg)");
  CHECK(run(graph, {}, {"--outputs", "y"}).exit == 0);
}

TEST_CASE("a cycle with no loop, a misspelt field and a cut file are refused") {
  expect(run(TextGraph().op("a", "Neg", {"b"}).op("b", "Neg", {"a"}).op("y", "Neg", {"b"}), {}), 2,
         "cycle");
  const Scratch scratch;
  expect(run_file(scratch.write("graph", "node {\n name: \"x\"\n opp: \"Neg\"\n}\n")), 2, "line 3");
  const std::string whole = read_file(project_file("samples/loss_scaling/graph.pb"));
  expect(run_file(scratch.write("graph", whole.substr(0, whole.size() / 2))), 2, "cut short");
}

TEST_CASE("a checkpoint that is cut short is refused") {
  const Scratch scratch;
  for (const std::string ending : {".meta", ".index", ".data-00000-of-00001"}) {
    const std::string whole = read_file(project_file("test/data/tf/training/model.ckpt" + ending));
    scratch.write("model" + ending, ending.starts_with(".data") ? whole.substr(0, 20) : whole);
  }
  expect(run_file(scratch.path("model.meta")), 2, "model.data-00000-of-00001 is cut short");
}

}  // namespace
}  // namespace opdiff::test
