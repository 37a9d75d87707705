#include "import/tensorflow/ops/op_table.h"

#include <algorithm>
#include <map>

#include "core/text.h"

namespace opdiff::tf {
namespace {

const std::map<std::string_view, OpRow>& table() {
  static const auto rows = [] {
    std::map<std::string_view, OpRow> all;
    for (const auto family : {activation_ops, control_ops, elementwise_ops, image_ops, indexing_ops,
                              layout_ops, list_ops, normalization_ops, random_ops, reduction_ops,
                              shape_ops, signal_ops, update_ops, window_ops}) {
      for (const OpRow& row : family()) {
        for (const std::string_view type : words_of(row.types)) all.emplace(type, row);
      }
    }
    return all;
  }();
  return rows;
}

std::string_view without(std::string_view prefix, std::string_view type) {
  return type.starts_with(prefix) ? type.substr(prefix.size()) : type;
}

}  // namespace

const OpRow* find_op(std::string_view type) {
  const auto found = table().find(type);
  return found == table().end() ? nullptr : &found->second;
}

std::vector<std::string_view> supported_ops() {
  std::vector<std::string_view> types = words_of(
      "Const If PartitionedCall Placeholder PlaceholderV2 StatefulPartitionedCall StatelessIf "
      "StatelessWhile VarHandleOp Variable VariableV2 While");
  for (const auto& [type, row] : table()) types.push_back(type);
  std::ranges::sort(types);
  return types;
}

bool writes_variables(std::string_view type) {
  const std::string_view stem = without("Resource", type);
  return stem.starts_with("Assign") || without("Sparse", stem).starts_with("Apply") ||
         (stem.starts_with("Scatter") && type != "ScatterNd" &&
          type != "ScatterNdNonAliasingAdd") ||
         stem == "StridedSliceAssign" || stem == "CountUpTo" || type == "RngReadAndSkip";
}

bool is_housekeeping(std::string_view type) {
  static const std::vector<std::string_view> types = words_of(
      "Assert ControlTrigger DestroyResourceOp DisableCopyOnRead IsVariableInitialized "
      "MergeV2Checkpoints NoOp PrintV2 Restore RestoreSlice RestoreV2 Save SaveSlices SaveV2 "
      "ShardedFilename StringFormat VarIsInitializedOp");
  return std::ranges::count(types, type) > 0 || type.starts_with("Assign") ||
         type.starts_with("ResourceScatter") || type.find("Summary") != std::string_view::npos ||
         without("Sparse", without("Resource", type)).starts_with("Apply");
}

std::optional<size_t> gradient_input(std::string_view type) {
  static const std::map<std::string_view, size_t> places{
      {"ApplyAdaMax", 8},
      {"ApplyAdadelta", 6},
      {"ApplyAdagrad", 3},
      {"ApplyAdagradDA", 3},
      {"ApplyAdagradV2", 4},
      {"ApplyAdam", 9},
      {"ApplyAdamWithAmsgrad", 10},
      {"ApplyAddSign", 6},
      {"ApplyCenteredRMSProp", 8},
      {"ApplyFtrl", 3},
      {"ApplyFtrlV2", 3},
      {"ApplyGradientDescent", 2},
      {"ApplyKerasMomentum", 3},
      {"ApplyMomentum", 3},
      {"ApplyPowerSign", 6},
      {"ApplyProximalAdagrad", 5},
      {"ApplyProximalGradientDescent", 4},
      {"ApplyRMSProp", 7},
  };
  const auto found = places.find(without("Sparse", without("Resource", type)));
  return found == places.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace opdiff::tf
