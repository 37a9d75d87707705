#include "policy/op_lists.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/text.h"

namespace opdiff {
namespace {

// In the order of AmpList.
constexpr std::array<std::string_view, 4> tensorflow_lists{
    "BatchMatMul BatchMatMulV2 BlockLSTM BlockLSTMGrad BlockLSTMGradV2 BlockLSTMV2 Conv2D "
    "Conv2DBackpropFilter Conv2DBackpropInput Conv3D Conv3DBackpropFilter Conv3DBackpropFilterV2 "
    "Conv3DBackpropInput Conv3DBackpropInputV2 CudnnRNN CudnnRNNBackprop CudnnRNNBackpropV2 "
    "CudnnRNNBackpropV3 CudnnRNNV2 CudnnRNNV3 DepthwiseConv2dNative "
    "DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput Einsum "
    "FastUnsortedSegmentMax FusedConv2DBiasActivation FusedSparseConvGpuV2 GRUBlockCell "
    "GRUBlockCellGrad LSTMBlockCell LSTMBlockCellGrad MatMul Mha MhaV2 Pmlp Tmlp TmlpV2 TmlpV3 "
    "VoxelMax",

    "Add AddN AddV2 AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad BiasAdd BiasAddGrad BiasAddV1 Elu "
    "EluGrad Erf Erfc FloorDiv FusedBatchNormGradV2 FusedBatchNormGradV3 FusedBatchNormV2 "
    "FusedBatchNormV3 Inv LeakyRelu LeakyReluGrad Log Log1p LogSoftmax Mul Prod RealDiv Reciprocal "
    "Selu SeluGrad Sigmoid SigmoidGrad Softmax Softplus SoftplusGrad Softsign SoftsignGrad Sqrt "
    "Sub "
    "Tanh TanhGrad _FusedBatchNormEx",

    "Exp Expm1 L2Loss Mean Pow SaveV2 SoftmaxCrossEntropyWithLogits "
    "SparseSoftmaxCrossEntropyWithLogits Sum",

    "Abs ArgMax ArgMin BatchToSpace BatchToSpaceND BroadcastTo Ceil CheckNumerics ClipByValue "
    "Concat ConcatV2 DepthToSpace DynamicPartition DynamicStitch EnsureShape Enter Equal Exit "
    "ExpandDims Fill Floor Gather GatherNd GatherV2 Greater GreaterEqual Identity IdentityN "
    "IsFinite IsInf IsNan Less LessEqual Max MaxPool MaxPool3D MaxPool3DGrad MaxPool3DGradGrad "
    "MaxPoolGrad MaxPoolGradGrad MaxPoolGradGradV2 MaxPoolGradV2 MaxPoolV2 Maximum Merge Min "
    "Minimum MirrorPad MirrorPadGrad Neg NextIteration NotEqual OneHot OnesLike Pack Pad PadV2 "
    "PreventGradient Rank Relu Relu6 Relu6Grad ReluGrad Reshape ResizeNearestNeighbor "
    "ResizeNearestNeighborGrad Reverse ReverseSequence ReverseV2 Round Select SelectV2 Shape "
    "ShapeN "
    "Sign Size Slice Snapshot SpaceToBatch SpaceToBatchND SpaceToDepth Split SplitV Squeeze "
    "StopGradient StridedSlice StridedSliceGrad Switch TensorListConcat TensorListConcatLists "
    "TensorListConcatV2 TensorListFromTensor TensorListGather TensorListGetItem TensorListPopBack "
    "TensorListPushBack TensorListPushBackBatch TensorListScatter "
    "TensorListScatterIntoExistingList TensorListScatterV2 TensorListSetItem TensorListSplit "
    "TensorListStack Tile TopK TopKV2 Transpose Unpack Where ZerosLike",
};

// Each list's name in the variables, and its name before TensorFlow 2.4.
constexpr std::array<std::array<const char*, 2>, 4> list_names{
    {{"ALLOW", "WHITE"}, {"INFER", "GRAY"}, {"DENY", "BLACK"}, {"CLEAR", nullptr}}};
constexpr std::string_view variable_prefix = "TF_AUTO_MIXED_PRECISION_GRAPH_REWRITE_";

using TypeSet = std::set<std::string, std::less<>>;

// A stateful op keeps its type even then, and so does a Cast.
bool can_be_forced(const Node& node) {
  return !node.housekeeping && !node.is_random() && node.kind != OpKind::cast &&
         !is_among("ReadVariableOp ResourceGather SoftmaxCrossEntropyWithLogits", node.type);
}

}  // namespace

AmpLists::AmpLists() {
  for (size_t list = 0; list < tensorflow_lists.size(); ++list) {
    for (const std::string_view type : words_of(tensorflow_lists.at(list))) {
      lists_.emplace(type, static_cast<AmpList>(list));
    }
  }
}

AmpLists::AmpLists(const Environment& environment) : AmpLists() {
  const auto setting = [&](const std::string& name) -> std::string {
    const std::string variable = std::string(variable_prefix) + name;
    const char* value = environment(variable.c_str());
    if (value == nullptr || *value == '\0') return {};
    changes_.push_back(fmt::format("{}={}", variable, value));
    return value;
  };
  const std::string level = uppercase(setting("LEVEL"));
  forces_all_ = level == "UNSAFE_FORCE_ALL";
  std::array<TypeSet, 4> sets;
  for (auto& [type, list] : lists_)
    sets.at(static_cast<size_t>(std::exchange(list, AmpList::none))).insert(type);
  for (size_t list = 0; list < sets.size(); ++list) {
    for (const char* name : list_names.at(list)) {
      if (name == nullptr) continue;
      const std::string added = setting(fmt::format("{}LIST_ADD", name));
      const std::string removed = setting(fmt::format("{}LIST_REMOVE", name));
      for (const std::string_view type : words_of(added, ", ")) sets.at(list).emplace(type);
      for (const std::string_view type : words_of(removed, ", ")) {
        sets.at(list).erase(std::string(type));
        lists_.try_emplace(std::string(type), AmpList::none);
      }
    }
  }
  const size_t lists_in_use = level == "TENSOR_CORES_ONLY" ? 1 : sets.size();
  for (size_t index = 0; index < lists_in_use; ++index) {
    const auto named = static_cast<AmpList>(index);
    const bool is_denied = named == AmpList::infer && level == "TREAT_INFER_AS_DENY";
    for (const std::string& type : sets.at(index)) enlist(type, is_denied ? AmpList::deny : named);
  }
}

void AmpLists::enlist(const std::string& type, AmpList list) {
  AmpList& now = lists_.try_emplace(type, AmpList::none).first->second;
  // TensorFlow gives up on the whole graph then, which is never what was meant.
  if (now != AmpList::none && now != list) {
    throw InputError("{} is on two lists; take it off one with {}{}LIST_REMOVE or {}{}LIST_REMOVE",
                     type, variable_prefix, list_names.at(static_cast<size_t>(now))[0],
                     variable_prefix, list_names.at(static_cast<size_t>(list))[0]);
  }
  now = list;
}

AmpList AmpLists::of(const Graph& graph, const Node& node) const {
  if (forces_all_) return can_be_forced(node) ? AmpList::allow : AmpList::none;
  static const AmpLists standard;
  const std::string_view twin = tensorflow_type(graph, node);
  // ONNX's Sum, for one, is not the Sum on TensorFlow's lists.
  const bool by_own_name = lists_.contains(node.type) && !standard.lists_.contains(node.type);
  const auto found = lists_.find(by_own_name ? node.type : twin);
  return found == lists_.end() ? AmpList::none : found->second;
}

}  // namespace opdiff
