#include "import/onnx/writer/quantisers.h"

#include "import/onnx/types.h"

namespace opdiff::onnx {
namespace {

Element element_for(Format format) {
  const FormatTraits& type = traits(format);
  return {type.holder, type.is_integer() && type.bits >= 8 ? Encoding() : format};
}

int64_t type_code(Format format) {
  const Element element = element_for(format);
  return code_of(element.dtype, element.encoding);
}

int64_t opset_with(Element element) {
  if (element.encoding == Format::e2m1) return 23;
  if (is_small_float(element.encoding)) return 19;
  return element.encoding || size_of(element.dtype) == 2 ? 21 : 13;
}

// One QuantizeLinear with constants does it, or one DynamicQuantizeLinear.
bool is_plain(const TensorQuantiser& quantiser) {
  const Scheme& scheme = quantiser.scheme;
  return scheme.is_per_tensor() && (quantiser.range || scheme.element == Format::uint8);
}

std::string zero_point(double value, Format format, NodeBuilder& builder) {
  const Element element = element_for(format);
  return builder.constant("zero_point",
                          generate_array(element.dtype, {}, [&](int64_t) { return value; }),
                          element.encoding);
}

NodeBuilder::Integers overflow_of(const Scheme& scheme) {
  return scheme.saturates ? NodeBuilder::Integers() : NodeBuilder::Integers{{"saturate", 0}};
}

std::string add_plain(const std::string& x, const TensorQuantiser& quantiser,
                      NodeBuilder& builder) {
  const Scheme& scheme = quantiser.scheme;
  if (!quantiser.range) {
    const NodeBuilder::Names parts{builder.op("DynamicQuantizeLinear", {x}), builder.fresh("scale"),
                                   builder.fresh("zero_point")};
    builder.last().add_output(parts[1]);
    builder.last().add_output(parts[2]);
    return builder.op("DequantizeLinear", parts);
  }
  const ScaleStep step = step_for(scheme, *quantiser.range, *quantiser.range);
  const std::string scale = builder.constant("scale", make_array<float>({}, {step.scale}));
  if (!traits(scheme.element).is_integer()) {
    // Given a float's zero point of 0, ONNX Runtime drops a Relu before it as if the type were
    // unsigned.
    NodeBuilder::Integers attributes = overflow_of(scheme);
    attributes["output_dtype"] = type_code(scheme.element);
    return builder.op("DequantizeLinear",
                      {builder.op("QuantizeLinear", {x, scale}, attributes), scale});
  }
  const std::string zero = zero_point(step.zero, scheme.element, builder);
  const std::string codes = builder.op("QuantizeLinear", {x, scale, zero});
  return builder.op("DequantizeLinear", {codes, scale, zero});
}

// Computes the scales in the graph, for a matrix with one group in each row.
class RowQuantiser {
 public:
  RowQuantiser(const TensorQuantiser& quantiser, NodeBuilder& builder)
      : scheme_(quantiser.scheme),
        range_(quantiser.range),
        largest_(traits(scheme_.element).largest),
        builder_(&builder) {}

  std::string round_trip(const std::string& rows) {
    NodeBuilder::Names inputs{rows};
    NodeBuilder::Integers attributes = overflow_of(scheme_);
    attributes["axis"] = 0;
    if (scheme_.has_zero_point()) {
      const std::string low = with("Min", reduced("ReduceMin", rows), 0);
      const std::string high = with("Max", reduced("ReduceMax", rows), 0);
      inputs.push_back(exact_scale(builder_->op("Sub", {high, low})));
      const std::string offset = builder_->op("Div", {builder_->op("Neg", {low}), inputs[1]});
      inputs.push_back(builder_->op("QuantizeLinear", {offset, builder_->real(1),
                                                       zero_point(0, scheme_.element, *builder_)}));
    } else {
      inputs.push_back(scale_for(reduced("ReduceMax", builder_->op("Abs", {rows}))));
      attributes["output_dtype"] = type_code(scheme_.element);
    }
    inputs[0] = builder_->op("QuantizeLinear", inputs, attributes);
    return builder_->op("DequantizeLinear", inputs, {{"axis", 0}});
  }

 private:
  std::string with(const char* type, const std::string& x, double number) {
    return builder_->op(type, {x, builder_->real(number)});
  }
  std::string reduced(const char* type, const std::string& x) {
    return builder_->op(type, {x, builder_->list({-1})}, {{"keepdims", 0}});
  }
  std::string exact_scale(const std::string& size) {
    return with("Div", with("Max", size, scheme_.least_peak), largest_);
  }
  std::string by_way_of(Format format, const std::string& x, const char* rounding = nullptr) {
    const std::string narrow = builder_->op("Cast", {x}, {{"to", type_code(format)}});
    if (rounding != nullptr) set_text(builder_->last(), "round_mode", rounding);
    return builder_->op("Cast", {narrow}, {{"to", code_of(DType::f32)}});
  }

  std::string two_level_scale(const std::string& peaks) {
    const FormatTraits& e4m3 = traits(Format::e4m3fn);
    const std::string peak = range_ ? builder_->real(range_->peak()) : reduced("ReduceMax", peaks);
    const std::string global =
        with("Div", with("Max", peak, scheme_.least_peak), e4m3.largest * largest_);
    const std::string own = builder_->op("Div", {with("Div", peaks, largest_), global});
    return builder_->op(
        "Mul", {by_way_of(Format::e4m3fn, with("Max", own, e4m3.smallest_normal())), global});
  }

  std::string scale_for(const std::string& peaks) {
    if (scheme_.scale == ScaleKind::exact) return exact_scale(peaks);
    if (scheme_.scale == ScaleKind::two_level) return two_level_scale(peaks);
    const int top = std::ilogb(largest_);
    const FormatTraits& element = traits(scheme_.element);
    double divisor = scheme_.scale == ScaleKind::up ? largest_ : std::ldexp(1, top);
    if (scheme_.scale == ScaleKind::even)
      divisor *= 1 - std::ldexp(1, -2 - (element.is_integer() ? top : element.fraction_bits));
    const bool rounds_up = scheme_.scale == ScaleKind::up || scheme_.scale == ScaleKind::ceil;
    return by_way_of(Format::e8m0, with("Max", with("Div", peaks, divisor), FLT_MIN),
                     rounds_up ? "up" : "down");
  }

  Scheme scheme_;
  std::optional<Interval> range_;
  double largest_;
  NodeBuilder* builder_;
};

}  // namespace

int64_t opset_for(const Quantising& quantising) {
  int64_t opset = 13;
  for (const auto& [edge, constant] : quantising.constants) {
    opset = std::max(opset, opset_with({constant.codes.dtype, constant.encoding}));
    if (constant.block > 0) opset = std::max<int64_t>(opset, 21);
  }
  for (const auto& [edge, quantiser] : quantising.tensors) {
    const ScaleKind scale = quantiser.scheme.scale;
    opset = std::max(opset, opset_with(element_for(quantiser.scheme.element)));
    if (is_plain(quantiser) && traits(quantiser.scheme.element).is_integer()) continue;
    opset = std::max<int64_t>(
        opset, is_plain(quantiser) || scale == ScaleKind::exact || scale == ScaleKind::two_level
                   ? 21
                   : 24);
  }
  return opset;
}

std::string add_dequantised(const StoredConstant& constant, NodeBuilder& builder) {
  NodeBuilder::Names inputs{builder.constant("quantized", constant.codes, constant.encoding),
                            builder.constant("scale", constant.scale)};
  if (constant.zero) {
    inputs.push_back(builder.constant(
        "zero_point", convert_array(*constant.zero, constant.codes.dtype), constant.encoding));
  }
  NodeBuilder::Integers attributes;
  if (!constant.scale.shape.empty()) attributes["axis"] = constant.axis;
  if (constant.block > 0) attributes["block_size"] = constant.block;
  std::string real = builder.op("DequantizeLinear", inputs, attributes);
  if (constant.shape == constant.codes.shape) return real;
  return builder.op("Reshape", {real, builder.list(constant.shape)});
}

std::string add_round_trip(const std::string& x, const TensorQuantiser& quantiser,
                           NodeBuilder& builder) {
  if (is_plain(quantiser)) return add_plain(x, quantiser, builder);
  const auto reshaped = [&](const std::string& y, const Ints& shape) {
    return builder.op("Reshape", {y, builder.list(shape)});
  };
  const int64_t length = quantiser.length > 0 ? quantiser.length : quantiser.scheme.length;
  const int64_t group =
      quantiser.scheme.length == Scheme::all ? length : std::min(quantiser.scheme.length, length);
  // Zeros fill a short last group, and change no scale.
  const int64_t padding = group == 0 ? 0 : (group - length % group) % group;
  std::string y = x;
  if (padding > 0)
    y = builder.op("Pad", {reshaped(y, {-1, length}), builder.list({0, 0, 0, padding})});
  y = RowQuantiser(quantiser, builder)
          .round_trip(reshaped(y, group == 0 ? Ints{1, -1} : Ints{-1, group}));
  if (padding > 0) {
    y = builder.op("Slice", {reshaped(y, {-1, length + padding}), builder.list({0}),
                             builder.list({length}), builder.list({1})});
  }
  return builder.op("Reshape", {y, builder.op("Shape", {x})});
}

}  // namespace opdiff::onnx
