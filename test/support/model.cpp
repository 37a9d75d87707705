#include "test/support/model.h"

#include <onnx.pb.h>

#include <cctype>
#include <random>

namespace opdiff::test {
namespace {

int code_of(DType type) {
  const std::map<DType, int> codes{{DType::f32, f32}, {DType::i64, i64}, {DType::boolean, boolean},
                                   {DType::f16, f16}, {DType::f64, f64}, {DType::i8, i8}};
  return codes.at(type);
}

void set_attribute(onnx::AttributeProto& proto, const Model::Attribute& value) {
  if (const auto* integer = std::get_if<int>(&value)) proto.set_i(*integer);
  if (const auto* real = std::get_if<double>(&value)) proto.set_f(static_cast<float>(*real));
  if (const auto* text = std::get_if<std::string>(&value)) proto.set_s(*text);
  if (const auto* list = std::get_if<Ints>(&value))
    proto.mutable_ints()->Add(list->begin(), list->end());
  if (const auto* graph = std::get_if<4>(&value)) *proto.mutable_g() = **graph;
  // AttributeProto.AttributeType, in the variant's order.
  proto.set_type(std::array{2, 1, 3, 7, 5}.at(value.index()));
}

}  // namespace

Array floats(const Shape& shape, const std::vector<double>& values) {
  return generate_array(DType::f32, shape, [&](int64_t at) { return values.at(at); });
}

Array scalar(double value) { return filled({}, value); }

Array filled(const Shape& shape, double value) {
  return generate_array(DType::f32, shape, [=](int64_t) { return value; });
}

Array integers(const Shape& shape, const Ints& values) { return make_array(shape, values); }

Array noise(const Shape& shape, double low, double high, uint64_t seed) {
  std::mt19937_64 random(seed);
  return generate_array(DType::f32, shape, [&](int64_t) {
    return low + (high - low) * static_cast<double>(random() >> 11) * 0x1p-53;
  });
}

Model::Model() : graph_(std::make_shared<onnx::GraphProto>()) {}

Model& Model::input(const std::string& name, const Names& sizes, TypeCode type) {
  onnx::ValueInfoProto& input = *graph_->add_input();
  input.set_name(name);
  onnx::TensorTypeProto& tensor = *input.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(type);
  onnx::ShapeProto& shape = *tensor.mutable_shape();
  for (const std::string& size : sizes) {
    if (std::isdigit(size[0]) != 0) {
      shape.add_dim()->set_dim_value(std::stoll(size));
    } else {
      shape.add_dim()->set_dim_param(size);
    }
  }
  return *this;
}

Model& Model::constant(const std::string& name, const Array& value) {
  onnx::TensorProto& tensor = *graph_->add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(code_of(value.dtype));
  tensor.mutable_dims()->Add(value.shape.begin(), value.shape.end());
  if (value.size() > 0) tensor.set_raw_data(value.data.get(), value.bytes());
  return *this;
}

Model& Model::op(const std::string& name, const std::string& type, const Names& inputs,
                 const Attributes& attributes, const Names& more_outputs) {
  onnx::NodeProto& node = *graph_->add_node();
  node.set_name(name);
  node.set_op_type(type);
  node.add_output(name);
  for (const std::string& input : inputs) node.add_input(input);
  for (const std::string& output : more_outputs) node.add_output(output);
  for (const auto& [key, value] : attributes) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(key);
    set_attribute(attribute, value);
  }
  return *this;
}

Model& Model::output(const std::string& name) {
  graph_->add_output()->set_name(name);
  return *this;
}

onnx::NodeProto& Model::last_node() { return *graph_->mutable_node(graph_->node_size() - 1); }

std::string Model::bytes(int opset) const {
  onnx::ModelProto model;
  model.set_ir_version(9);
  *model.mutable_graph() = *graph_;
  model.add_opset_import()->set_version(opset);
  return model.SerializeAsString();
}

}  // namespace opdiff::test
