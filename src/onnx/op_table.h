#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "onnx/binding.h"

namespace opdiff::onnx {

struct OpRow {
  std::string_view type;
  Role role;
  std::function<Lowering(Binding&)> bind;
};
using OpRows = std::vector<OpRow>;

// For an op with no attributes.
inline std::function<Lowering(Binding&)> plain(Lowering lowering) {
  return [lowering = std::move(lowering)](Binding&) { return lowering; };
}

// Each family has a file of its own.
OpRows activation_ops();
OpRows elementwise_ops();
OpRows indexing_ops();
OpRows layout_ops();
OpRows normalization_ops();
OpRows product_ops();
OpRows recurrent_ops();
OpRows reduction_ops();
OpRows resize_ops();
OpRows window_ops();

// Null if the default domain has no such op, or opdiff lacks it.
const OpRow* find_op(std::string_view type);

// Sorted, with the ops that the importer handles itself.
std::vector<std::string_view> supported_ops();

}  // namespace opdiff::onnx
