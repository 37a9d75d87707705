#include "import/onnx/writer/writer.h"

#include "core/text.h"
#include "import/onnx/ops/op_table.h"
#include "import/onnx/writer/excerpt.h"
#include "import/onnx/writer/narrow_types.h"
#include "import/onnx/writer/qdq.h"
#include "import/onnx/writer/retype.h"

namespace opdiff::onnx {
namespace {

// Runtimes want these in the op's own type, though their schemas allow another.
bool wants_one_type(const Graph& graph, const Node& node) {
  if (node.type == "MatMulNBits") return true;
  if (node.kind != OpKind::power || node.inputs.size() < 2 || node.inputs[1] == no_value)
    return false;
  const std::optional<Array>& exponent = graph.values[node.inputs[1]].constant;
  return exponent && exponent->size() == 1 &&
         convert_array(*exponent, DType::bf16).at<double>(0) == exponent->at<double>(0);
}

// The first float output that cannot be narrow, or the number of outputs.
size_t first_fixed_output(const Graph& graph, const Node& node, Signature signature) {
  size_t index = 0;
  while (index < node.outputs.size() &&
         (!graph.holds_floats(node.outputs[index]) || signature.output(index) != Typing::fixed))
    ++index;
  return index;
}

// A Retyping can only keep the types of the last outputs.
bool has_fixed_outputs_last(const Graph& graph, const Node& node, Signature signature) {
  for (size_t index = first_fixed_output(graph, node, signature); index < node.outputs.size();
       ++index) {
    if (graph.holds_floats(node.outputs[index]) && signature.output(index) != Typing::fixed)
      return false;
  }
  return true;
}

// The executor holds some inputs exact, and narrows some results, where ONNX's types differ.
void follow_signature(const Graph& graph, Node& node, Signature signature) {
  std::vector<size_t> exact;
  for (size_t index = 0; index < node.inputs.size(); ++index) {
    const Typing typing = signature.input(index);
    if (typing == Typing::fixed ||
        (typing == Typing::own && node.is_exact(index) && !wants_one_type(graph, node)))
      exact.push_back(index);
  }
  node.exact_inputs = std::move(exact);
  node.first_exact_output = first_fixed_output(graph, node, signature);
}

class OnnxWriter : public ModelWriter {
 public:
  OnnxWriter(io::ModelFiles& files, const std::string& path) : reading_(files, path) {}

  std::string objection(NodeId id, DType type) const override {
    const Node& node = reading_.graph.nodes[id];
    const std::string& op = node.type;
    const auto touches = [&](auto is_such) {
      const auto test = [&](ValueId value) {
        return value != no_value && is_such(reading_.graph.values[value]);
      };
      return std::ranges::any_of(node.inputs, test) || std::ranges::any_of(node.outputs, test);
    };
    if (touches([](const Value& x) { return x.is_sequence; })) return "a sequence keeps its type";
    if (node.quantises || node.kind == OpKind::dequantise ||
        (node.quantised && op != "MatMulNBits") ||
        touches([](const Value& x) { return x.encoding.has_value(); }))
      return "quantisation keeps its types";
    if (op == "BitCast") return "its bits would change";
    if (op == "Range") return "its bounds would lose digits";
    return size_of(type) > 2 ? "" : objection_of_runtimes(id, type);
  }

  void write(const Retyping& retyping, const Destination& destination) override {
    for (const auto& [id, type] : retyping.types) {
      // An op that is widened has its FP16 signature, with FP32 in the places of FP16.
      const Signature signature = narrow_types(id).in(size_of(type) > 2 ? DType::f16 : type);
      if (signature.exists()) follow_signature(reading_.graph, reading_.graph.nodes[id], signature);
    }
    write_retyped(reading_, retyping, destination);
  }

  void write_quantised(const Quantising& quantising, const Destination& destination) override {
    write_qdq(reading_, quantising, destination);
  }

  WrittenExcerpt write(const Excerpt& excerpt) override { return write_excerpt(reading_, excerpt); }

 private:
  NarrowTypes narrow_types(NodeId id) const {
    const std::string_view domain = reading_.runtime_nodes.contains(id) ? runtime_domain : "";
    return narrow_types_of(domain, reading_.graph.nodes[id].type, reading_.opset);
  }

  std::string objection_of_runtimes(NodeId id, DType type) const {
    const Node& node = reading_.graph.nodes[id];
    const NarrowTypes types = narrow_types(id);
    const std::string name = uppercase(name_of(format_of(type)));
    for (const NarrowTypes& needed : {types, narrow_types_of({}, "Cast", reading_.opset)}) {
      if (needed.in(type).exists()) continue;
      return fmt::format("{} takes no {} in opset {}, in ONNX or in ONNX Runtime", needed.op, name,
                         reading_.opset);
    }
    for (const auto& [attribute, value] : node.attributes) {
      const std::string setting = fmt::format("{}={}", attribute, value);
      if (is_among(types.refused_settings, setting))
        return fmt::format("ONNX Runtime has no {} {} with {}", name, node.type, setting);
    }
    return has_fixed_outputs_last(reading_.graph, node, types.in(type))
               ? ""
               : "some of its outputs keep their type";
  }

  Reading reading_;
};

}  // namespace

std::unique_ptr<ModelWriter> open_writer(io::ModelFiles& files, const std::string& path) {
  return std::make_unique<OnnxWriter>(files, path);
}

}  // namespace opdiff::onnx
