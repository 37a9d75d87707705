#include "onnx/op_table.h"

#include <algorithm>
#include <map>

namespace opdiff::onnx {
namespace {

const std::map<std::string_view, OpRow>& table() {
  static const auto rows = [] {
    std::map<std::string_view, OpRow> all;
    for (const auto family :
         {activation_ops, elementwise_ops, indexing_ops, layout_ops, normalization_ops, product_ops,
          recurrent_ops, reduction_ops, resize_ops, window_ops}) {
      for (const OpRow& row : family()) all.emplace(row.type, row);
    }
    return all;
  }();
  return rows;
}

}  // namespace

const OpRow* find_op(std::string_view type) {
  const auto found = table().find(type);
  return found == table().end() ? nullptr : &found->second;
}

std::vector<std::string_view> supported_ops() {
  std::vector<std::string_view> types{"Constant", "If", "Loop"};
  for (const auto& [type, row] : table()) types.push_back(type);
  std::ranges::sort(types);
  return types;
}

}  // namespace opdiff::onnx
