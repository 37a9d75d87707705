#include "onnx/writer.h"

#include "core/text.h"
#include "onnx/excerpt.h"
#include "onnx/retype.h"

namespace opdiff::onnx {
namespace {

constexpr int64_t no_opset = INT64_MAX;

// The first opset in which an op takes a type, from ONNX's operator schemas.
struct Since {
  int64_t opset;
  std::string_view types;
};

constexpr std::array fp16_since{Since{14, "CumSum"}, Since{20, "IsInf"}, Since{28, "Celu"}};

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
        "ThresholdedRelu"},
    Since{24, "TopK"},
    Since{28, "Celu Einsum"},
    Since{no_opset, "OneHot Resize Scatter Shrink Upsample"}};

int64_t first_opset(std::string_view op, DType type) {
  if (size_of(type) > 2) return 0;
  const bool is_half = type == DType::f16;
  for (const Since& row : is_half ? std::span<const Since>(fp16_since) : bf16_since) {
    if (std::ranges::count(words_of(row.types), op) > 0) return row.opset;
  }
  return is_half ? 0 : 13;
}

// The executor holds some inputs exact, and narrows some results, where ONNX's types differ.
void follow_type_constraints(Graph& graph, int64_t opset) {
  for (Node& node : graph.nodes) {
    if (node.type == "CastLike") node.exact_inputs.clear();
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
  }

  std::string objection(NodeId id, DType type) const override {
    const std::string& op = reading_.graph.nodes[id].type;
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
};

}  // namespace

std::unique_ptr<ModelWriter> open_writer(io::ModelFiles& files, const std::string& path) {
  return std::make_unique<OnnxWriter>(files, path);
}

}  // namespace opdiff::onnx
