#include "import/onnx/writer/newer_opset.h"

#include "core/text.h"
#include "import/onnx/node_order.h"

namespace opdiff::onnx {
namespace {

// From this opset on, these attributes are inputs, in this order after the first.
struct MovedAttributes {
  int64_t opset;
  std::string_view ops;
  std::string_view attributes;
};

constexpr std::array<MovedAttributes, 8> moved_attributes{{
    {10, "Slice", "starts ends axes"},
    {10, "TopK", "k"},
    {11, "Clip", "min max"},
    {11, "Pad", "pads value"},
    {12, "Dropout", "ratio"},
    {13, "ReduceSum Squeeze Unsqueeze", "axes"},
    {13, "Split", "split"},
    {18,
     "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSumSquare",
     "axes"},
}};

constexpr std::array<std::pair<int64_t, std::string_view>, 4> changed_meanings{
    {{10, "Upsample"}, {11, "Resize Scatter"}, {20, "DFT"}, {21, "GroupNormalization"}}};

std::optional<AttributeProto> take_attribute(NodeProto& node, std::string_view name) {
  auto& all = *node.mutable_attribute();
  const auto found = std::ranges::find(all, name, &AttributeProto::name);
  if (found == all.end()) return std::nullopt;
  AttributeProto taken = *found;
  all.erase(found);
  return taken;
}

void move_to_inputs(NodeProto& node, std::string_view names, NodeBuilder& builder) {
  int place = 0;
  for (const std::string_view name : words_of(names)) {
    ++place;
    const std::optional<AttributeProto> attribute = take_attribute(node, name);
    if (!attribute) continue;
    while (node.input_size() < place) node.add_input("");
    const Ints list = attribute->has_i() ? Ints{attribute->i()}
                                         : Ints(attribute->ints().begin(), attribute->ints().end());
    node.add_input(attribute->has_f() ? builder.real(attribute->f()) : builder.list(list));
  }
}

// It used to work on all the axes from its own on, as if they were one.
void add_flattened(NodeProto node, NodeBuilder& builder) {
  const std::optional<AttributeProto> axis = take_attribute(node, "axis");
  if (axis && axis->i() == -1) return builder.add(std::move(node));
  const std::string result = node.output(0);
  const std::string shape = builder.op("Shape", {node.input(0)});
  node.set_input(0, builder.op("Flatten", {node.input(0)}, {{"axis", axis ? axis->i() : 1}}));
  node.set_output(0, builder.fresh("rows"));
  const std::string rows = node.output(0);
  builder.add(std::move(node));
  builder.op("Reshape", {rows, shape});
  builder.last().set_output(0, result);
}

void spell_out_defaults(NodeProto& node, const std::function<bool(int64_t)>& passes) {
  const std::string& type = node.op_type();
  if (type == "BatchNormalization" && passes(9)) take_attribute(node, "spatial");
  if (type == "RoiAlign" && passes(16))
    set_text(node, "coordinate_transformation_mode", "output_half_pixel");
  if (type == "Split" && passes(18) && (node.input_size() < 2 || node.input(1).empty()))
    set_integer(node, "num_outputs", node.output_size());
  if (type != "GridSample" || !passes(20)) return;
  // Its modes "bilinear" and "bicubic" lost their first letters.
  if (const std::optional<AttributeProto> mode = take_attribute(node, "mode"))
    set_text(node, "mode", mode->s().substr(mode->s().starts_with("bi") ? 2 : 0));
}

}  // namespace

void add_in_newer_opset(NodeProto node, int64_t from, int64_t to, NodeBuilder& builder) {
  for (AttributeProto& attribute : *node.mutable_attribute()) {
    if (!attribute.has_g()) continue;
    const auto nodes = attribute.g().node();
    attribute.mutable_g()->clear_node();
    NodeBuilder inner = builder.inside(*attribute.mutable_g());
    for (const NodeProto& each : nodes) add_in_newer_opset(each, from, to, inner);
  }
  if (!node.domain().empty() && node.domain() != "ai.onnx") return builder.add(std::move(node));

  const auto passes = [&](int64_t opset) { return from < opset && opset <= to; };
  builder.set_stem(name_of(node));
  for (const auto& [opset, ops] : changed_meanings) {
    if (!passes(opset) || !is_among(ops, node.op_type())) continue;
    throw UnsupportedError(
        "its quantisers need opset {}, in which {} has another meaning than in opset {}; upgrade "
        "the model with onnx.version_converter first",
        to, node.op_type(), from);
  }
  for (const auto& [opset, ops, attributes] : moved_attributes) {
    if (passes(opset) && is_among(ops, node.op_type())) move_to_inputs(node, attributes, builder);
  }
  spell_out_defaults(node, passes);
  if (passes(13) && is_among("Hardmax LogSoftmax Softmax", node.op_type()))
    return add_flattened(std::move(node), builder);
  builder.add(std::move(node));
}

int64_t ir_version_for(int64_t opset) {
  int64_t version = 7;
  for (const int64_t first_opset : {15, 19, 21, 23, 24}) version += opset >= first_opset ? 1 : 0;
  return version;
}

}  // namespace opdiff::onnx
