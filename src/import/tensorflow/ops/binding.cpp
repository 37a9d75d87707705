#include "import/tensorflow/ops/binding.h"

#include <algorithm>
#include <array>

#include "import/tensorflow/types.h"

namespace opdiff::tf {
namespace {

constexpr int64_t most_parts = 65'536;

// By AttrValue's field numbers.
constexpr std::array kind_names{"nothing", "a list",    "a string", "an integer",
                                "a float", "a boolean", "a type",   "a shape"};

// None of them changes a result.
constexpr std::array<std::string_view, 15> hints{"N",
                                                 "bad_indices_policy",
                                                 "clear_after_read",
                                                 "grad_a",
                                                 "grad_b",
                                                 "grad_x",
                                                 "grad_y",
                                                 "identical_element_shapes",
                                                 "message",
                                                 "output_shapes",
                                                 "parallel_iterations",
                                                 "use_cudnn_on_gpu",
                                                 "use_locking",
                                                 "validate_indices",
                                                 "validate_shape"};

}  // namespace

Binding::Binding(const NodeDef& proto, const Graph& graph, Node& node, size_t outputs)
    : Binder(graph, node), proto_(&proto), declared_(input_type(0)) {
  const auto first_float =
      std::ranges::find_if(node.inputs, [&](ValueId id) { return graph.holds_floats(id); });
  if (first_float != node.inputs.end()) declared_ = graph.values[*first_float].dtype;
  for (const char* name : {"T", "element_dtype", "dtype"}) {
    const AttrValue* type = find_attribute(proto, name);
    if (type != nullptr) declared_ = find_dtype(type->type()).value_or(input_type(0));
  }
  output_types_.assign(outputs, declared_);
}

bool Binding::has(std::string_view name) const { return find_attribute(*proto_, name) != nullptr; }

const AttrValue* Binding::find(std::string_view name, int kind, bool required) {
  ignore(name);
  const AttrValue* found = find_attribute(*proto_, name);
  if (found == nullptr && required) throw InputError("its attribute \"{}\" is missing", name);
  if (found != nullptr && found->value_case() != kind) {
    throw InputError("its attribute \"{}\" must be {}", name, kind_names.at(kind));
  }
  return found;
}

int64_t Binding::integer(std::string_view name, std::optional<int64_t> fallback) {
  const AttrValue* found = find(name, AttrValue::kI, !fallback);
  return noted(name, found != nullptr ? found->i() : fallback.value_or(0));
}

bool Binding::flag(std::string_view name, bool fallback) {
  const AttrValue* found = find(name, AttrValue::kB, false);
  return noted(name, found != nullptr ? found->b() : fallback);
}

double Binding::real(std::string_view name, std::optional<float> fallback) {
  const AttrValue* found = find(name, AttrValue::kF, !fallback);
  return noted(name, found != nullptr ? found->f() : fallback.value_or(0));
}

std::string Binding::text(std::string_view name, std::optional<std::string> fallback) {
  const AttrValue* found = find(name, AttrValue::kS, !fallback);
  return noted(name, found != nullptr ? found->s() : std::move(fallback).value_or(""));
}

Ints Binding::integers(std::string_view name) {
  const AttrValue* found = find(name, AttrValue::kList, false);
  Ints values;
  if (found != nullptr) values.assign(found->list().i().begin(), found->list().i().end());
  return noted(name, values);
}

DType Binding::type(std::string_view name, std::optional<DType> fallback) {
  const AttrValue* found = find(name, AttrValue::kType, !fallback);
  return found != nullptr ? dtype_from_code(found->type()) : fallback.value_or(DType::f32);
}

std::vector<DType> Binding::types(std::string_view name) {
  std::vector<DType> types;
  for (const int code : find(name, AttrValue::kList, true)->list().type()) {
    types.push_back(code == DT_VARIANT ? DType::f32 : dtype_from_code(code));
  }
  return types;
}

std::optional<Shape> Binding::shape(std::string_view name) {
  const AttrValue* found = find(name, AttrValue::kShape, false);
  if (found == nullptr || found->shape().unknown_rank()) return std::nullopt;
  return noted(name, sizes_of(found->shape()));
}

std::optional<int64_t> Binding::constant_integer(size_t input) const {
  if (input >= input_count()) return std::nullopt;
  const std::optional<Array>& constant = graph_->values[node_->inputs[input]].constant;
  if (!constant || constant->size() != 1) return std::nullopt;
  return constant->at<int64_t>(0);
}

void Binding::gives(int64_t count) {
  if (count < 0 || count > most_parts) throw InputError("it cannot have {} outputs", count);
  output_types_.assign(count, declared_);
}

void Binding::reads_only(size_t inputs) { node_->inputs.resize(std::min(inputs, input_count())); }

void Binding::require_all_read() const {
  for (const auto& [name, value] : proto_->attr()) {
    // The inputs bring their own types.
    const bool is_type = value.has_type() || value.list().type_size() > 0;
    if (!is_type && std::ranges::count(hints, name) == 0) require_read(name);
  }
}

}  // namespace opdiff::tf
