#include "tools/quantise/files/coded_inputs.h"

namespace opdiff {
namespace {

// None for the INT32 of a bias.
std::optional<Format> element_held_by(const Value& value) {
  if (value.encoding) return value.encoding;
  for (const Format format : {Format::int8, Format::uint8, Format::int16, Format::uint16}) {
    if (traits(format).holder == value.dtype) return format;
  }
  return std::nullopt;
}

float only_value(const Tensor& x) { return x ? x.download().at<float>(0) : 0; }

// An unsigned element has the same steps as a signed one with a zero point.
Format unsigned_twin(Format element) {
  if (element == Format::int4) return Format::uint4;
  if (element == Format::int8) return Format::uint8;
  return element == Format::int16 ? Format::uint16 : element;
}

StoredConstant constant_from(const Tensors& parts, const CodedTensor& coded,
                             std::optional<Format> element) {
  const auto parameter = [&](const Tensor& x) {
    const Tensor real = cast(x, DType::f32);
    return (coded.block > 0 ? real : reshape(real, x.size() == 1 ? Shape() : Shape{x.size()}))
        .download();
  };
  const Tensor& codes = parts[0];
  StoredConstant stored{
      element ? stored_codes(codes, *element) : cast(codes, DType::i32).download(),
      element ? encoding_of(*element) : std::nullopt,
      parameter(parts[1]),
      std::nullopt,
      parts[1].size() == 1 ? 0 : resolve_axis(coded.axis, codes.rank()),
      parts[1].size() == 1 ? 0 : coded.block,
      codes.shape()};
  if (parts[2]) {
    const Tensor zero = parts[2].size() == 1 ? reshape(parts[2], {}) : parts[2];
    stored.zero = parameter(zero.rank() == 0 ? broadcast_to(zero, parts[1].shape()) : zero);
  }
  return stored;
}

}  // namespace

const Node* CodeReader::producer(ValueId id) const {
  const NodeId node = id == no_value ? no_node : graph_->values[id].producer;
  return node == no_node || graph_->nodes[node].inputs.empty() ? nullptr : &graph_->nodes[node];
}

Tensors CodeReader::constant_parts(const Node& node, const CodedTensor& coded) const {
  Tensors inputs;
  for (const ValueId id : node.inputs) {
    const Tensor x = constants_->value(id);
    inputs.push_back(x && is_float(x.dtype()) ? cast(x, DType::f32) : x);
  }
  return coded.parts(Operands(inputs));
}

// An integer product leaves its scales to a Cast and a Mul after it.
Tensor CodeReader::scale_after(const Node& product) const {
  ValueId result = product.outputs[0];
  for (int step = 0; step < 3 && result != no_value && readers_[result].size() == 1; ++step) {
    const Node& next = graph_->nodes[readers_[result][0]];
    if (next.kind != OpKind::multiply) {
      result = next.outputs[0];
      continue;
    }
    const Node* scales = producer(next.inputs[next.inputs[0] == result ? 1 : 0]);
    if (scales == nullptr || scales->kind != OpKind::multiply) break;
    const Tensor scale = constants_->value(scales->inputs[1]);
    return scale ? scale : constants_->value(scales->inputs[0]);
  }
  return {};
}

TensorQuantiser CodeReader::dynamic_quantiser(const Node& node) const {
  const QuantisedForm& form = *node.quantised;
  TensorQuantiser quantiser{form.dynamic.value_or(Scheme{})};
  const Tensor scale =
      form.tensor_scale ? constants_->value(node.inputs.at(*form.tensor_scale)) : Tensor();
  if (scale && scale.size() == 1) {
    const auto peak = static_cast<float>(only_value(scale) * traits(Format::e4m3fn).largest *
                                         traits(quantiser.scheme.element).largest);
    quantiser.range = {-peak, peak};
  }
  return quantiser;
}

std::optional<TensorQuantiser> CodeReader::quantiser_of(ValueId codes, const Tensors& parts) const {
  // Codes may be moved or pooled on their way, and those from a table were never a float tensor.
  const Node* maker = producer(codes);
  while (maker != nullptr && !maker->quantised) maker = producer(maker->inputs[0]);
  const std::optional<Format> element = element_held_by(graph_->values[codes]);
  if (maker == nullptr || !element) return std::nullopt;
  if (maker->quantised->dynamic) return dynamic_quantiser(*maker);

  if (parts[1]) {
    if (parts[1].size() != 1) return std::nullopt;
    const auto end = [&](double code) {
      return (static_cast<float>(code) - only_value(parts[2])) * only_value(parts[1]);
    };
    const auto [low, high] =
        std::minmax({end(traits(*element).lowest), end(traits(*element).largest)});
    return TensorQuantiser{{unsigned_twin(*element)}, Interval{low, high}};
  }
  // Other ops compute the scales. Where there are groups, a Reshape has made a row of each.
  Scheme scheme{*element};
  const Node* before = producer(maker->inputs[0]);
  if (before != nullptr && before->kind == OpKind::reshape && before->inputs.size() == 2) {
    const Tensor shape = constants_->value(before->inputs[1]);
    if (shape && shape.size() == 2 && shape.download().at<int64_t>(0) == -1)
      scheme = {*element, 1, std::max<int64_t>(shape.download().at<int64_t>(1), 0)};
  }
  return TensorQuantiser{scheme};
}

std::optional<CodedInput> CodeReader::read(const Node& node, const CodedTensor& coded,
                                           size_t place) const {
  const ValueId codes = coded.index < node.inputs.size() ? node.inputs[coded.index] : no_value;
  if (codes == no_value) return std::nullopt;
  Tensors parts = constant_parts(node, coded);
  if (!constants_->is_constant(codes)) {
    const std::optional<TensorQuantiser> quantiser = quantiser_of(codes, parts);
    return quantiser ? std::optional(CodedInput{place, codes, *quantiser}) : std::nullopt;
  }
  if (!parts[1] && node.quantised->multiplies) parts[1] = scale_after(node);
  if (!parts[0] || !parts[1]) return std::nullopt;
  const std::optional<Format> element =
      coded.element ? coded.element : element_held_by(graph_->values[codes]);
  return CodedInput{place, codes, constant_from(parts, coded, element)};
}

std::optional<CodedInput> CodeReader::behind(ValueId id, size_t place) const {
  for (const Node* node = producer(id); node != nullptr; node = producer(node->inputs[0])) {
    if (is_quantiser(*node) && !node->quantised->reads.empty())
      return read(*node, node->quantised->reads[0], place);
    if (is_quantiser(*node) && node->quantised->hides_codes)
      return CodedInput{place, node->inputs[0], dynamic_quantiser(*node)};
    const bool only_moves = node->is_one_of(
        {OpKind::cast, OpKind::identity, OpKind::reshape, OpKind::transpose, OpKind::slice});
    if (!only_moves || !graph_->holds_floats(node->inputs[0])) break;
  }
  return std::nullopt;
}

// A lookup takes the codes of a table, and a later op has their scale.
std::optional<CodedInput> CodeReader::table_of(const Node& lookup) const {
  const ValueId table = lookup.inputs[0];
  const std::optional<Format> element = element_held_by(graph_->values[table]);
  if (!element || !constants_->is_constant(table) || lookup.outputs[0] == no_value)
    return std::nullopt;
  for (const NodeId id : readers_[lookup.outputs[0]]) {
    const Node& reader = graph_->nodes[id];
    if (!reader.quantised) continue;
    for (const CodedTensor& coded : reader.quantised->reads) {
      if (coded.index >= reader.inputs.size() || reader.inputs[coded.index] != lookup.outputs[0])
        continue;
      Tensors parts = constant_parts(reader, coded);
      parts[0] = constants_->value(table);
      if (parts[0] && parts[1] && parts[1].size() == 1)
        return CodedInput{0, table, constant_from(parts, coded, element)};
    }
  }
  return std::nullopt;
}

std::vector<CodedInput> CodeReader::inputs_of(const Node& node) const {
  std::vector<CodedInput> found;
  const auto add = [&](std::optional<CodedInput> input) {
    if (input) found.push_back(std::move(*input));
  };
  if (!node.quantised) {
    for (size_t index = 0; index < node.inputs.size(); ++index)
      add(behind(node.inputs[index], index));
    if (node.kind == OpKind::gather && found.empty()) add(table_of(node));
    return found;
  }
  for (const CodedTensor& coded : node.quantised->reads) add(read(node, coded, coded.place));
  for (const auto& [index, place] : node.quantised->plain_inputs) {
    if (index < node.inputs.size()) add(behind(node.inputs[index], place));
  }
  if (node.quantised->dynamic) found.push_back({0, node.inputs[0], dynamic_quantiser(node)});
  return found;
}

std::optional<ScaleStep> CodeReader::step_of_result(const Node& node) const {
  const std::optional<CodedTensor> written = node.quantised ? node.quantised->writes : std::nullopt;
  if (!written) return std::nullopt;
  const Tensors parts = constant_parts(node, *written);
  if (!parts[1] || parts[1].size() != 1) return std::nullopt;
  return ScaleStep{only_value(parts[1]), only_value(parts[2])};
}

}  // namespace opdiff
