#include "import/tensorflow/model_file.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>
#include <tensorflow.pb.h>

#include <algorithm>
#include <array>
#include <climits>

#include "core/error.h"
#include "io/unicode.h"
#include "io/wire.h"

namespace opdiff::tf {
namespace {

namespace protobuf = google::protobuf;

constexpr int deepest_text = 100;
constexpr std::string_view blanks = " \t\r\n";
// Newer versions of protobuf put such a line before a message that was printed for debugging.
constexpr std::string_view debug_marker = "goo.gle/debug";

std::string_view from(std::string_view text, size_t at) {
  return text.substr(std::min(at, text.size()));
}

Container text_container(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, Container>, 7> first_fields{{
      {"node", Container::graph_def},
      {"library", Container::graph_def},
      {"versions", Container::graph_def},
      {"meta_info_def", Container::meta_graph},
      {"graph_def", Container::meta_graph},
      {"saved_model_schema_version", Container::saved_model},
      {"meta_graphs", Container::saved_model},
  }};
  text = from(text, text.find_first_not_of(blanks));
  while (text.starts_with('#') || text.starts_with(debug_marker)) {
    text = from(text, text.find('\n'));
    text = from(text, text.find_first_not_of(blanks));
  }
  for (const auto& [field, container] : first_fields) {
    if (!text.starts_with(field)) continue;
    const size_t next = text.find_first_not_of(blanks, field.size());
    if (from(text, next).find_first_of(":{<") == 0) return container;
  }
  return Container::none;
}

// A graph begins with a node, whose second field is the name of an op. In a MetaGraph that place
// holds a list of ops, or nothing.
bool is_node(std::string_view message) {
  while (!message.empty()) {
    const io::WireField field = io::take_field(message);
    if (field.number == 2) return !field.payload.empty() && field.payload.front() != '\n';
  }
  return false;
}

Container binary_container(std::string_view bytes) {
  // ONNX begins with a version too, but of 3 or more.
  if (bytes.starts_with("\x08\x01\x12")) return Container::saved_model;
  if (!bytes.starts_with('\x0a') && !bytes.starts_with('\x12')) return Container::none;
  const bool nodes_first = bytes.starts_with('\x0a');
  try {
    const std::string_view first = io::take_field(bytes).payload;
    if (!nodes_first) return first.starts_with('\n') ? Container::meta_graph : Container::none;
    return is_node(first) || !bytes.starts_with('\x12') ? Container::graph_def
                                                        : Container::meta_graph;
  } catch (const InputError&) {
    return nodes_first ? Container::graph_def : Container::none;
  }
}

// Keeps the first error. An unknown field is one only inside the messages that we declare whole.
class TextErrors : public protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int, const std::string& message) override {
    if (first.empty()) first = fmt::format("line {}: {}", line + 1, message);
  }

  void AddWarning(int line, int column, const std::string& message) override {
    for (const char* type : {"GraphDef", "NodeDef", "AttrValue", "TensorProto", "TensorShape"}) {
      if (message.find(fmt::format("\"opdiff.tf.{}", type)) == std::string::npos) continue;
      const size_t field = message.find("no field");
      if (field != std::string::npos) AddError(line, column, "there is " + message.substr(field));
    }
  }

  std::string first;
};

void parse_text(std::string_view text, protobuf::Message& message) {
  if (text.starts_with(debug_marker)) text = from(text, text.find('\n'));
  TextErrors errors;
  protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(deepest_text);
  parser.RecordErrorsTo(&errors);
  protobuf::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  if (!parser.Parse(&stream, &message) || !errors.first.empty()) {
    throw InputError("{}", errors.first.empty() ? "it is damaged" : errors.first);
  }
}

void parse_binary(std::string_view bytes, protobuf::Message& message) {
  const protobuf::LogSilencer silence;
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return;
  // This says more, if the file is cut short.
  while (!bytes.empty()) io::take_field(bytes);
  throw InputError("it is damaged, or no TensorFlow graph");
}

}  // namespace

Container container_of(const io::Bytes& bytes) {
  const Container text = text_container(io::without_byte_order_mark(bytes).text());
  return text != Container::none ? text : binary_container(bytes.text());
}

std::shared_ptr<const MetaGraphDef> parse_model(const io::Bytes& bytes) {
  const io::Bytes content = io::without_byte_order_mark(bytes);
  if (content.size > INT_MAX) throw InputError("it is over protobuf's limit of 2 GiB");
  const auto parse = text_container(content.text()) != Container::none ? parse_text : parse_binary;
  const Container container = container_of(content);
  if (container != Container::saved_model) {
    auto model = std::make_shared<MetaGraphDef>();
    if (container == Container::meta_graph) parse(content.text(), *model);
    if (container != Container::meta_graph) parse(content.text(), *model->mutable_graph_def());
    return model;
  }
  const auto saved = std::make_shared<SavedModel>();
  parse(content.text(), *saved);
  const auto& graphs = saved->meta_graphs();
  if (graphs.empty()) throw InputError("it is a SavedModel with no graph");
  const auto serving = std::ranges::find_if(graphs, [](const MetaGraphDef& graph) {
    return std::ranges::count(graph.meta_info_def().tags(), "serve") > 0;
  });
  return {saved, &*(serving == graphs.end() ? graphs.begin() : serving)};
}

std::string parse_checkpoint_state(const io::Bytes& bytes) {
  CheckpointState state;
  parse_text(io::without_byte_order_mark(bytes).text(), state);
  return state.model_checkpoint_path();
}

}  // namespace opdiff::tf
