#include "import/onnx/writer/writer.h"

#include <set>

#include "core/text.h"
#include "import/onnx/ops/op_table.h"
#include "import/onnx/writer/excerpt.h"
#include "import/onnx/writer/retype.h"

namespace opdiff::onnx {
namespace {

constexpr int64_t no_opset = INT64_MAX;

// The first opset in which an op takes a type, from ONNX's operator schemas.
struct Since {
  int64_t opset;
  std::string_view types;
};

constexpr std::array fp16_since{Since{14, "CumSum"}, Since{20, "IsInf"}, Since{28, "Celu"},
                                Since{no_opset, "NonMaxSuppression"}};

// Any other op takes it from opset 13.
constexpr std::array bf16_since{
    Since{14, "BatchNormalization CumSum Trilu"},
    Since{15, "Pow"},
    Since{16, "GreaterOrEqual LeakyRelu LessOrEqual PRelu Where"},
    Since{20, "ConstantOfShape IsInf"},
    Since{
        22,
        "Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cos Cosh Dropout Elu GRU "
        "GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish InstanceNormalization LSTM "
        "LpNormalization LpPool MaxPool Mish RNN Round Selu Sin Sinh Softplus Softsign Tan "
        "ThresholdedRelu DeformConv Det EyeLike GlobalLpPool GridSample MaxUnpool "
        "NegativeLogLikelihoodLoss RoiAlign RandomNormal RandomNormalLike"},
    Since{24, "TopK"},
    Since{28, "Celu Compress Einsum ReverseSequence Unique"},
    Since{no_opset, "NonMaxSuppression OneHot Resize Scatter Shrink Upsample"}};

int64_t first_opset(std::string_view op, DType type) {
  if (size_of(type) > 2) return 0;
  const bool is_half = type == DType::f16;
  for (const Since& row : is_half ? std::span<const Since>(fp16_since) : bf16_since) {
    if (is_among(row.types, op)) return row.opset;
  }
  return is_half ? 0 : 13;
}

// The executor holds some inputs exact, and narrows some results, where ONNX's types differ.
void follow_type_constraints(Graph& graph, int64_t opset) {
  for (Node& node : graph.nodes) {
    if (node.type == "CastLike" || node.type == "MatMulNBits" || node.type == "RandomNormalLike")
      node.exact_inputs.clear();
    if (node.type == "LayerNormalization") node.first_exact_output = 1;
    if (node.type != "Pow" || node.inputs.size() < 2 || node.inputs[1] == no_value) continue;
    // Before opset 12 the exponent has the base's type, and many runtimes still want that.
    const std::optional<Array>& exponent = graph.values[node.inputs[1]].constant;
    const bool is_round =
        exponent && exponent->size() == 1 &&
        convert_array(*exponent, DType::bf16).at<double>(0) == exponent->at<double>(0);
    if (opset < 12 || is_round) node.exact_inputs.clear();
  }
}

class OnnxWriter : public ModelWriter {
 public:
  OnnxWriter(io::ModelFiles& files, const std::string& path) : reading_(files, path) {
    follow_type_constraints(reading_.graph, reading_.opset);
    // Inner nodes have the lower ids.
    for (NodeId id = static_cast<NodeId>(reading_.graph.nodes.size()); id-- > 0;) {
      const Node& node = reading_.graph.nodes[id];
      if (!is_opaque(node) && !hidden_.contains(id)) continue;
      for (const Region& region : node.regions)
        hidden_.insert(region.nodes.begin(), region.nodes.end());
    }
  }

  std::string objection(NodeId id, DType type) const override {
    const Node& node = reading_.graph.nodes[id];
    const std::string& op = node.type;
    const auto touches = [&](auto is_such) {
      const auto test = [&](ValueId value) {
        return value != no_value && is_such(reading_.graph.values[value]);
      };
      return std::ranges::any_of(node.inputs, test) || std::ranges::any_of(node.outputs, test);
    };
    if (hidden_.contains(id)) return "opdiff does not rewrite the bodies of Scan and SequenceMap";
    if (touches([](const Value& x) { return x.is_sequence; })) return "a sequence keeps its type";
    if (node.quantises || op == "DequantizeLinear" || op == "GatherBlockQuantized" ||
        touches([](const Value& x) { return x.encoding.has_value(); }))
      return "quantisation keeps its types";
    if (type == DType::bf16 && find_op({}, op) == nullptr)
      return "ONNX Runtime's own ops may lack BF16";
    if (op == "BitCast") return "its bits would change";
    if (op == "Range") return "its bounds would lose digits";
    if (reading_.opset >= first_opset(op, type)) return {};
    return fmt::format("{} takes no {} in opset {}", op, uppercase(name_of(format_of(type))),
                       reading_.opset);
  }

  void write(const Retyping& retyping, const Destination& destination) override {
    write_retyped(reading_, retyping, destination);
  }

  WrittenExcerpt write(const Excerpt& excerpt) override { return write_excerpt(reading_, excerpt); }

 private:
  Reading reading_;
  std::set<NodeId> hidden_;
};

}  // namespace

std::unique_ptr<ModelWriter> open_writer(io::ModelFiles& files, const std::string& path) {
  return std::make_unique<OnnxWriter>(files, path);
}

}  // namespace opdiff::onnx
