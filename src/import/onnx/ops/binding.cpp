#include "import/onnx/ops/binding.h"

#include <onnx.pb.h>

#include <algorithm>
#include <array>

#include "graph/quantised.h"
#include "import/onnx/tensors.h"

namespace opdiff::onnx {
namespace {

// AttributeProto.AttributeType
enum Kind : uint8_t { any, a_float, an_int, a_string, a_tensor, a_graph, floats, ints, strings };
constexpr std::array kind_names{
    "anything", "a float",          "an integer",         "a string",         "a tensor",
    "a graph",  "a list of floats", "a list of integers", "a list of strings"};

}  // namespace

Binding::Binding(const NodeProto& proto, int64_t opset, TensorReader& tensors, const Graph& graph,
                 Node& node)
    : Binder(graph, node), proto_(&proto), opset_(opset), tensors_(&tensors) {
  output_types_.assign(node.outputs.size(), input_type(0));
  output_elements_.assign(node.outputs.size(), input_element(0));
}

Element Binding::input_element(size_t index) const {
  if (!has_input(index)) return {};
  const Value& value = graph_->values[node_->inputs[index]];
  return {value.dtype, value.encoding, value.is_sequence};
}

void Binding::yields(Element element, size_t output) {
  Binder::yields(element.dtype, output);
  if (output < output_elements_.size()) output_elements_[output] = element;
}

void Binding::has_form(QuantisedForm form) {
  node_->quantised = std::make_shared<const QuantisedForm>(std::move(form));
}

bool Binding::wants_output(size_t index) const {
  return index < output_count() && !proto_->output(static_cast<int>(index)).empty();
}

DType Binding::stash(std::string_view name) {
  const DType type = dtype_from_code(integer(name, code_of(DType::f32)));
  if (!is_float(type)) throw InputError("its {} must be a float type, not {}", name, name_of(type));
  node_->stash = format_of(type);
  return type;
}

bool Binding::has(std::string_view name) const {
  return std::ranges::count(proto_->attribute(), name, &AttributeProto::name) > 0;
}

const AttributeProto* Binding::find(std::string_view name, int type, bool required) {
  ignore(name);
  const auto found = std::ranges::find(proto_->attribute(), name, &AttributeProto::name);
  if (found == proto_->attribute().end()) {
    if (required) throw InputError("its attribute \"{}\" is missing", name);
    return nullptr;
  }
  if (found->type() != any && found->type() != type) {
    throw InputError("its attribute \"{}\" must be {}", name, kind_names.at(type));
  }
  return &*found;
}

int64_t Binding::integer(std::string_view name, std::optional<int64_t> fallback) {
  const AttributeProto* found = find(name, an_int, !fallback);
  return noted(name, found != nullptr ? found->i() : fallback.value_or(0));
}

bool Binding::flag(std::string_view name, bool fallback) {
  return integer(name, fallback ? 1 : 0) != 0;
}

double Binding::real(std::string_view name, std::optional<float> fallback) {
  const AttributeProto* found = find(name, a_float, !fallback);
  return noted(name, found != nullptr ? found->f() : fallback.value_or(0));
}

std::string Binding::text(std::string_view name, std::optional<std::string> fallback) {
  const AttributeProto* found = find(name, a_string, !fallback);
  return noted(name, found != nullptr ? found->s() : std::move(fallback).value_or(""));
}

Ints Binding::integers(std::string_view name) {
  const AttributeProto* found = find(name, ints, false);
  return noted(name, found != nullptr ? Ints(found->ints().begin(), found->ints().end()) : Ints());
}

std::vector<double> Binding::reals(std::string_view name) {
  const AttributeProto* found = find(name, floats, false);
  if (found == nullptr) return {};
  return noted(name, std::vector<double>(found->floats().begin(), found->floats().end()));
}

std::vector<std::string> Binding::texts(std::string_view name) {
  const AttributeProto* found = find(name, strings, false);
  if (found == nullptr) return {};
  return noted(name, std::vector<std::string>(found->strings().begin(), found->strings().end()));
}

Array Binding::tensor(std::string_view name) {
  Array array = tensors_->read(find(name, a_tensor, true)->t());
  if (array.size() == 1) noted(name, array.at<double>(0));
  return array;
}

Element Binding::tensor_element(std::string_view name) {
  return element_from_code(find(name, a_tensor, true)->t().data_type());
}

const GraphProto& Binding::graph(std::string_view name) { return find(name, a_graph, true)->g(); }

Binding::List Binding::list(std::string_view name, size_t input, int64_t input_since) {
  if (opset_ >= input_since) {
    return [input](const Operands& in) {
      return in.has(input) ? std::optional(in.integers(input)) : std::nullopt;
    };
  }
  return [given = has(name) ? std::optional(integers(name)) : std::nullopt](const Operands&) {
    return given;
  };
}

void Binding::require_all_read() const {
  for (const AttributeProto& attribute : proto_->attribute()) require_read(attribute.name());
}

}  // namespace opdiff::onnx
