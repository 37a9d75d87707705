#include "import/tensorflow/node_reader.h"

#include <algorithm>
#include <charconv>

#include "core/hash.h"
#include "core/text.h"
#include "import/tensorflow/ops/op_table.h"
#include "import/tensorflow/types.h"

namespace opdiff::tf {
namespace {

const AttrValue& required(const NodeDef& proto, const char* name, int kind) {
  const AttrValue* found = find_attribute(proto, name);
  if (found == nullptr || found->value_case() != kind) {
    throw InputError("its attribute \"{}\" is missing", name);
  }
  return *found;
}

void set_type(Value& value, int code) {
  value.dtype = find_dtype(code).value_or(DType::f32);
  if (!find_dtype(code)) value.foreign_type = describe_type(code);
}

bool decodes_image(std::string_view type) {
  return is_among(
      "DecodeBmp DecodeGif DecodeImage DecodeJpeg DecodePng "
      "DecodeAndCropJpeg",
      type);
}

bool reads_data(std::string_view type) {
  return type.starts_with("Decode") || type.starts_with("Parse") ||
         type.starts_with("IteratorGetNext") || type.starts_with("QueueDequeue");
}

// TensorFlow refuses such a node. Its inputs tell us enough to run it.
std::string missing_types(const NodeDef& proto, const OpRow& row) {
  std::vector<std::string> missing;
  for (const std::string_view name : words_of(row.type_attributes)) {
    const AttrValue* type = find_attribute(proto, name);
    const bool given = type != nullptr && (type->has_list() || type->type() != DT_INVALID);
    if (!given) missing.push_back(fmt::format("\"{}\"", name));
  }
  if (missing.empty()) return {};
  return fmt::format("its type attribute{} {} {} missing", missing.size() > 1 ? "s" : "",
                     listed(missing), missing.size() > 1 ? "are" : "is");
}

bool has_complex_type(const NodeDef& proto) {
  return std::ranges::any_of(proto.attr(), [](const auto& attribute) {
    return attribute.second.type() == DT_COMPLEX64 || attribute.second.type() == DT_COMPLEX128;
  });
}

const AttrValue* first_of(const NodeDef& proto, std::string_view names) {
  for (const std::string_view name : words_of(names)) {
    if (const AttrValue* found = find_attribute(proto, name)) return found;
  }
  return nullptr;
}

}  // namespace

std::optional<Value> read_source(const Op& op, const std::shared_ptr<const void>& owner) {
  Value value;
  if (op.is("Const")) {
    try {
      value.constant = read_tensor(required(*op.node, "value", AttrValue::kTensor).tensor(), owner);
      value.dtype = value.constant->dtype;
    } catch (const UnsupportedError& lacking) {
      value.foreign_type = lacking.what();
    }
    return value;
  }
  value.is_variable = op.is("VariableV2") || op.is("Variable") || op.is("VarHandleOp");
  if (!value.is_variable && !op.is("Placeholder") && !op.is("PlaceholderV2")) return std::nullopt;
  value.unlisted = value.is_variable;
  set_type(value, required(*op.node, "dtype", AttrValue::kType).type());
  if (const AttrValue* shape = find_attribute(*op.node, "shape"))
    value.shape = dimensions_of(shape->shape());
  return value;
}

std::vector<Value> bind_node(const NodeDef& proto, const Graph& graph, Node& node) {
  const OpRow* row = find_op(node.type);
  if (row == nullptr && reads_data(node.type)) {
    throw UnsupportedError("opdiff {}; feed its result with --inputs {}",
                           decodes_image(node.type) ? "decodes no images" : "reads no datasets",
                           shell_word(node.name + ":0=FILE.npy"));
  }
  if (node.type == "XlaCallModule") {
    throw UnsupportedError(
        "it holds a program that JAX compiled, which opdiff cannot read; export the model from "
        "Keras with KERAS_BACKEND=tensorflow, or convert it to ONNX");
  }
  if (row == nullptr) throw UnsupportedError("not implemented");
  if (has_complex_type(proto) && !takes_complex(node.type))
    throw UnsupportedError("complex numbers");
  node.role = row->role;
  // On the CPU, many of its 16-bit kernels sum in their own type.
  node.inner_rounding = InnerRounding::steps_and_sums;
  node.flaw = missing_types(proto, *row);
  Binding binding(proto, graph, node, std::max<size_t>(words_of(row->outputs).size(), 1));
  node.lowering = row->bind(binding);
  binding.require_all_read();
  for (const ValueId input : node.inputs) {
    const std::string& foreign = graph.values[input].foreign_type;
    if (!foreign.empty()) throw UnsupportedError("{}", foreign);
  }
  std::vector<Value> outputs;
  for (const DType type : binding.output_types()) outputs.push_back({.dtype = type});
  return outputs;
}

Source source_of(const NodeDef& proto, const std::string& name) {
  const AttrValue* given = find_attribute(proto, "_source");
  if (given == nullptr) return {};
  const std::string_view text = given->s();
  const size_t colon = std::min(text.rfind(':'), text.size());
  const size_t slash = name.rfind('/');
  Source source{name.substr(0, slash == std::string::npos ? 0 : slash),
                std::string(text.substr(0, colon))};
  if (colon < text.size()) std::from_chars(text.begin() + colon + 1, text.end(), source.line);
  return source;
}

std::vector<Value> describe_outputs(const NodeDef& proto, size_t count) {
  const AttrValue* type =
      first_of(proto, "output_types component_types dtypes Tout DstT out_type dtype Tparams T");
  const AttrValue* shapes = first_of(proto, "_output_shapes output_shapes");
  std::vector<Value> outputs(count);
  for (int index = 0; index < std::ssize(outputs); ++index) {
    Value& output = outputs[index];
    if (decodes_image(proto.op())) output.dtype = DType::u8;
    int code = type != nullptr ? type->type() : DT_INVALID;
    if (type != nullptr && index < type->list().type_size()) code = type->list().type(index);
    if (code != DT_INVALID && code != DT_VARIANT && code != DT_RESOURCE) set_type(output, code);
    if (shapes != nullptr && index < shapes->list().shape_size()) {
      output.shape = dimensions_of(shapes->list().shape(index));
    }
  }
  return outputs;
}

std::map<std::string, std::string> describe_attributes(const NodeDef& proto) {
  constexpr size_t longest = 60;
  std::map<std::string, std::string> attributes;
  for (const auto& [name, value] : proto.attr()) {
    // A function's name changes each time that it is traced.
    if (name.starts_with('_') || value.has_func() || name == "shared_name") continue;
    const std::string text = value.ShortDebugString();
    attributes[name] = text.size() <= longest ? text : fmt::format("#{:x}", hash_of(text));
  }
  return attributes;
}

}  // namespace opdiff::tf
