#include "import/onnx/ops/op_table.h"

#include <algorithm>
#include <map>

namespace opdiff::onnx {
namespace {

// By domain and type.
const std::map<std::array<std::string_view, 2>, OpRow>& table() {
  static const auto rows = [] {
    std::map<std::array<std::string_view, 2>, OpRow> all;
    for (const auto family : {activation_ops,
                              attention_ops,
                              bit_ops,
                              elementwise_ops,
                              indexing_ops,
                              layout_ops,
                              loss_ops,
                              normalization_ops,
                              product_ops,
                              quantization_ops,
                              recurrent_ops,
                              reduction_ops,
                              resize_ops,
                              runtime_attention_ops,
                              runtime_fusion_ops,
                              runtime_quantised_ops,
                              sampling_ops,
                              sequence_ops,
                              signal_ops,
                              tensorrt_ops,
                              window_ops}) {
      for (const OpRow& row : family()) all.insert({{row.domain, row.type}, row});
    }
    return all;
  }();
  return rows;
}

}  // namespace

const OpRow* find_op(std::string_view domain, std::string_view type) {
  const auto found = table().find({domain, type});
  return found == table().end() ? nullptr : &found->second;
}

std::vector<std::string_view> supported_ops(std::string_view domain) {
  std::vector<std::string_view> types;
  if (domain.empty()) types = {"Constant", "If", "Loop", "Scan", "SequenceMap"};
  for (const auto& [key, row] : table()) {
    if (row.domain == domain) types.push_back(row.type);
  }
  std::ranges::sort(types);
  return types;
}

}  // namespace opdiff::onnx
