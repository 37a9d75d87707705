#include "import/tensorflow/writer/writer.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <climits>

#include "core/text.h"
#include "import/tensorflow/ops/op_table.h"
#include "import/tensorflow/types.h"
#include "import/tensorflow/writer/emitter.h"

namespace opdiff::tf {
namespace {

// The same graph gives the same bytes, though protobuf's maps have no order.
std::string bytes_of(const GraphDef& graph) {
  if (graph.ByteSizeLong() > INT_MAX) throw UnsupportedError("a GraphDef cannot pass 2 GiB");
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    graph.SerializeToCodedStream(&coded);
  }
  return bytes;
}

std::string text_of(const GraphDef& graph) {
  google::protobuf::TextFormat::Printer printer;
  printer.SetHideUnknownFields(true);
  std::string text;
  printer.PrintToString(graph, &text);
  return text;
}

class NameTable {
 public:
  // Keeps the "^" and the ":1" of an input.
  std::string renamed(const std::string& input) {
    const size_t start = input.starts_with('^') ? 1 : 0;
    const size_t end = std::min(input.find(':'), input.size());
    const auto found =
        names_.try_emplace(input.substr(start, end - start), fmt::format("op{}", names_.size()));
    return input.substr(0, start) + found.first->second + input.substr(end);
  }

 private:
  std::map<std::string, std::string> names_;
};

void strip_text(const std::string& key, AttrValue& kept, NameTable& table) {
  if (key == "frame_name") kept.set_s(table.renamed("frame " + kept.s()));
  if (key == "message" || key == "container" || key == "shared_name" || key == "tensor_array_name")
    kept.set_s("");
  if (!kept.has_tensor()) return;
  for (std::string& text : *kept.mutable_tensor()->mutable_string_val()) text.clear();
}

// Of a node's text, only the attributes that choose its arithmetic stay.
void anonymize(GraphDef& graph, WrittenExcerpt& written) {
  NameTable table;
  for (const NodeDef& node : graph.node()) table.renamed(node.name());
  for (NodeDef& node : *graph.mutable_node()) {
    if (has_function(node))
      throw UnsupportedError("the functions of If and While keep their names");
    NodeDef bare;
    bare.set_name(table.renamed(node.name()));
    bare.set_op(node.op());
    for (const std::string& input : node.input()) bare.add_input(table.renamed(input));
    for (const auto& [key, value] : node.attr()) {
      if (key.starts_with('_')) continue;
      AttrValue& kept = (*bare.mutable_attr())[key] = value;
      strip_text(key, kept, table);
    }
    node = std::move(bare);
  }
  for (auto& [id, name] : written.values) name = table.renamed(name);
  for (auto& [id, name] : written.ops) name = table.renamed(name);
}

void list_names(const Graph& graph, const std::vector<NodeId>& ids, WrittenExcerpt& written) {
  for (const NodeId id : ids) {
    const Node& node = graph.nodes[id];
    if (!node.implied) written.ops[id] = node.name;
    for (size_t index = 0; index < node.outputs.size() && !node.implied; ++index) {
      // A While's results keep their places among those that it hands on unchanged.
      written.values[node.outputs[index]] =
          node.control == Control::loop ? graph.values[node.outputs[index]].name
                                        : node.name + (index == 0 ? "" : fmt::format(":{}", index));
    }
    for (const Region& region : node.regions) list_names(graph, region.nodes, written);
  }
}

class GraphDefWriter : public ModelWriter {
 public:
  explicit GraphDefWriter(Reading reading) : reading_(std::move(reading)) {
    list_protos(reading_);
    for (const Part& function : reading_.functions) list_protos(function);
  }

  std::string objection(NodeId id, DType type) const override {
    const Graph& graph = reading_.graph;
    const Node& node = graph.nodes[id];
    if (!protos_.contains(id)) return "the file has no such node";
    if (writes_variables(node.type)) return "it writes a variable";
    if (node.type == "Cast") return {};
    if (node.type == "ReadVariableOp" || node.type == "ResourceGather")
      return graph.values[node.inputs[0]].constant ? "" : "it reads a variable";
    const auto is_one_of = [&](std::string_view types) { return is_among(types, node.type); };
    if (node.type.starts_with("TensorArray") || node.type.starts_with("TensorList") ||
        node.type.starts_with("Optional") || node.type == "EmptyTensorList")
      return "a list keeps its type";
    if (node.type.starts_with("Ref") || is_one_of("Enter Exit Merge NextIteration Switch"))
      return "loops and branches keep their types";
    const auto is_typed_by = [&](const char* name) {
      const AttrValue* given = find_attribute(*protos_.at(id), name);
      return given != nullptr && is_float_code(given->type());
    };
    // Some of their floats are FP32, whatever their attribute says.
    const bool is_fixed = is_one_of(
        "Bitcast CropAndResize InTopKV2 NonMaxSuppressionV2 NonMaxSuppressionV3 ResizeBilinear "
        "ResizeBilinearGrad");
    if (!is_fixed && (is_typed_by("T") || is_typed_by("Tparams") || is_typed_by("Ta"))) return {};
    return fmt::format("{} has no form in {}", node.type, uppercase(name_of(format_of(type))));
  }

  void write(const Retyping& retyping, const Destination& destination) override {
    FunctionRetyper functions(reading_, retyping);
    const GraphDef graph = completed(
        Emitter(reading_.graph, reading_, retyping, {}).emit(source().library(), &functions));
    const bool as_text = destination.name.ends_with("txt");
    *destination.model << (as_text ? text_of(graph) : bytes_of(graph));
  }

  WrittenExcerpt write(const Excerpt& excerpt) override {
    const Graph& graph = reading_.graph;
    WrittenExcerpt written;
    list_names(graph, excerpt.nodes, written);
    for (const auto& [id, array] : excerpt.inputs) {
      std::string& name = written.values[id] = graph.values[id].name;
      std::ranges::replace(name, ':', '_');
    }
    Retyping unchanged;
    for (const auto& [id, shape] : excerpt.outputs)
      unchanged.outputs.emplace_back(written.values.at(id), id);
    GraphDef out = Emitter(graph, part_with(excerpt.nodes.back()), unchanged, excerpt)
                       .emit(source().library());
    if (excerpt.anonymous) anonymize(out, written);
    written.bytes = bytes_of(completed(std::move(out)));
    return written;
  }

 private:
  void list_protos(const Part& part) {
    for (size_t op = 0; op < part.body.size(); ++op)
      protos_[node_of(reading_.graph, part, op)] = part.body[op].node;
  }

  const Part& part_with(NodeId id) const {
    for (const Part& function : reading_.functions) {
      for (size_t op = 0; op < function.body.size(); ++op) {
        if (node_of(reading_.graph, function, op) == id) return function;
      }
    }
    return reading_;
  }

  const GraphDef& source() const { return reading_.model->graph_def(); }

  GraphDef completed(GraphDef graph) const {
    if (source().has_versions()) *graph.mutable_versions() = source().versions();
    return graph;
  }

  Reading reading_;
  std::map<NodeId, const NodeDef*> protos_;
};

}  // namespace

std::unique_ptr<ModelWriter> open_writer(io::ModelFiles& files, const std::string& path,
                                         const std::string& checkpoint) {
  return std::make_unique<GraphDefWriter>(read_model(files, path, checkpoint));
}

}  // namespace opdiff::tf
