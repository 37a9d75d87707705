#include "test/support/text_graph.h"

#include <fmt/format.h>

#include "io/tensors/npz.h"

namespace opdiff::test {
namespace {

std::string dimensions_text(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += fmt::format("dim {{ size: {} }} ", size);
  return text;
}

}  // namespace

TextGraph& TextGraph::node(const std::string& name, const std::string& type, const Words& inputs,
                           const Attributes& attributes) {
  text_ += fmt::format("node {{\n  name: \"{}\"\n  op: \"{}\"\n", name, type);
  for (const std::string& input : inputs) text_ += fmt::format("  input: \"{}\"\n", input);
  for (const auto& [key, value] : attributes)
    text_ += fmt::format("  attr {{ key: \"{}\" value {{ {} }} }}\n", key, value);
  text_ += "}\n";
  return *this;
}

TextGraph& TextGraph::op(const std::string& name, const std::string& type, const Words& inputs,
                         Attributes attributes) {
  attributes.emplace("T", "type: DT_FLOAT");
  return node(name, type, inputs, attributes);
}

TextGraph& TextGraph::input(const std::string& name, const Shape& shape) {
  return node(name, "Placeholder", {},
              {{"dtype", "type: DT_FLOAT"}, {"shape", "shape { " + dimensions_text(shape) + "}"}});
}

TextGraph& TextGraph::constant(const std::string& name, const Array& value) {
  const bool real = is_float(value.dtype);
  const std::string type = real ? "DT_FLOAT" : "DT_INT32";
  const std::string tensor = fmt::format(
      "tensor {{ dtype: {} tensor_shape {{ {}}} {}: [{}] }}", type, dimensions_text(value.shape),
      real ? "float_val" : "int_val", fmt::join(value.values<double>(), ", "));
  return node(name, "Const", {}, {{"dtype", "type: " + type}, {"value", tensor}});
}

Outcome run(const TextGraph& graph, const NamedArrays& inputs, Words flags) {
  const Scratch scratch;
  if (!inputs.empty())
    flags.insert(flags.end(), {"--inputs", scratch.write("inputs.npz", io::format_npz(inputs))});
  return run_file(scratch.write("graph.pbtxt", graph.text()), flags);
}

}  // namespace opdiff::test
