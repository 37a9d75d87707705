#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "tensor/array.h"

namespace opdiff::onnx {
class GraphProto;
class NodeProto;
}  // namespace opdiff::onnx

namespace opdiff::test {

// ONNX's codes for element types.
enum TypeCode : uint8_t { f32 = 1, i8 = 3, i32 = 6, i64 = 7, boolean = 9, f16 = 10, f64 = 11 };

Array floats(const Shape& shape, const std::vector<double>& values);
Array scalar(double value);
Array filled(const Shape& shape, double value);
Array integers(const Shape& shape, const Ints& values);
// Uniform, and the same on every run.
Array noise(const Shape& shape, double low, double high, uint64_t seed = 1);

// Builds an ONNX graph. A node's first output has the node's name. Copies share the graph.
class Model {
 public:
  using Attribute = std::variant<int, double, std::string, Ints, std::shared_ptr<onnx::GraphProto>>;
  using Attributes = std::map<std::string, Attribute>;
  using Names = std::vector<std::string>;

  Model();

  // A size is a number or a symbol, as in {"batch", "16"}.
  Model& input(const std::string& name, const Names& sizes, TypeCode type = f32);
  Model& constant(const std::string& name, const Array& value);
  Model& op(const std::string& name, const std::string& type, const Names& inputs,
            const Attributes& attributes = {}, const Names& more_outputs = {});
  Model& output(const std::string& name);

  onnx::GraphProto& proto() { return *graph_; }
  onnx::NodeProto& last_node();
  Attribute as_attribute() const { return graph_; }
  std::string bytes(int opset = 18) const;

 private:
  std::shared_ptr<onnx::GraphProto> graph_;
};

}  // namespace opdiff::test
