#include "import/onnx/writer/node_builder.h"

namespace opdiff::onnx {
namespace {

// AttributeProto.AttributeType
constexpr int of_integer = 2;
constexpr int of_text = 3;

AttributeProto& new_attribute(NodeProto& node, const std::string& name, int type) {
  AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

}  // namespace

std::string NodeBuilder::fresh(std::string_view ending) {
  std::string name = fmt::format("{}_{}", stem_, ending);
  for (int count = 2; !taken_->insert(name).second; ++count)
    name = fmt::format("{}_{}{}", stem_, ending, count);
  return name;
}

std::string NodeBuilder::constant(std::string_view ending, const Array& array, Encoding encoding) {
  TensorProto& tensor = *graph_->add_initializer();
  tensor.set_name(fresh(ending));
  placer_->fill(tensor, array, encoding);
  return tensor.name();
}

std::string NodeBuilder::real(double value) {
  return constant("number", make_array<float>({}, {static_cast<float>(value)}));
}

std::string NodeBuilder::list(const Ints& values) {
  return constant("list", make_array({std::ssize(values)}, values));
}

std::string NodeBuilder::op(const std::string& type, const Names& inputs,
                            const Integers& attributes) {
  NodeProto& node = *graph_->add_node();
  node.set_name(fresh(type));
  node.set_op_type(type);
  for (const std::string& input : inputs) node.add_input(input);
  node.add_output(fresh(type + "_output"));
  for (const auto& [name, value] : attributes) set_integer(node, name, value);
  return node.output(0);
}

void set_integer(NodeProto& node, const std::string& name, int64_t value) {
  new_attribute(node, name, of_integer).set_i(value);
}

void set_text(NodeProto& node, const std::string& name, const std::string& value) {
  new_attribute(node, name, of_text).set_s(value);
}

}  // namespace opdiff::onnx
