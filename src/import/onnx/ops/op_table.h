#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "import/onnx/ops/binding.h"

namespace opdiff::onnx {

constexpr std::string_view runtime_domain = "com.microsoft";
constexpr std::string_view tensorrt_domain = "trt";

struct OpRow {
  // In an aggregate, clang's analyzer takes a function's memory for a leak.
  OpRow(std::string_view type, Role role, std::function<Lowering(Binding&)> bind,
        std::string_view domain = {})
      : type(type), role(role), bind(std::move(bind)), domain(domain) {}

  std::string_view type;
  Role role;
  std::function<Lowering(Binding&)> bind;
  std::string_view domain;  // empty for the default
};
using OpRows = std::vector<OpRow>;

// For an op with no attributes.
inline std::function<Lowering(Binding&)> plain(Lowering lowering) {
  return [lowering = std::move(lowering)](Binding&) { return lowering; };
}

// Each family has a file of its own.
OpRows activation_ops();
OpRows attention_ops();
OpRows bit_ops();
OpRows elementwise_ops();
OpRows indexing_ops();
OpRows layout_ops();
OpRows loss_ops();
OpRows normalization_ops();
OpRows product_ops();
OpRows quantization_ops();
OpRows recurrent_ops();
OpRows reduction_ops();
OpRows resize_ops();
OpRows runtime_attention_ops();
OpRows runtime_fusion_ops();
OpRows runtime_quantised_ops();
OpRows sampling_ops();
OpRows sequence_ops();
OpRows signal_ops();
OpRows tensorrt_ops();
OpRows window_ops();

// ONNX Runtime's Attention, whose inputs its quantised twin has in other places.
Lowering bind_attention_with_weights(Binding& node);

OpKind kind_of(std::string_view type);

// Null if opdiff lacks it.
const OpRow* find_op(std::string_view domain, std::string_view type);

// Sorted, with the ops that the importer handles itself.
std::vector<std::string_view> supported_ops(std::string_view domain = {});

}  // namespace opdiff::onnx
