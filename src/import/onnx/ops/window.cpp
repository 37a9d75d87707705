#include <algorithm>

#include "import/onnx/ops/op_table.h"
#include "import/onnx/ops/windows.h"
#include "ops/layers/convolution.h"
#include "ops/layers/pooling.h"
#include "ops/math/arithmetic.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

WindowSpec window_of(Binding& node) {
  WindowSpec spec{node.integers("kernel_shape"), node.integers("strides"),
                  node.integers("dilations"), node.integers("pads")};
  spec.padding = node.choice<Padding>("auto_pad", {{"NOTSET", Padding::given},
                                                   {"", Padding::given},
                                                   {"VALID", Padding::given},
                                                   {"SAME_UPPER", Padding::same_upper},
                                                   {"SAME_LOWER", Padding::same_lower}});
  if (node.text("auto_pad", "") == "VALID") spec.pads.clear();
  return spec;
}

WindowSpec pool_window_of(Binding& node) {
  WindowSpec spec = window_of(node);
  if (spec.kernel.empty()) throw InputError("its attribute \"kernel_shape\" is missing");
  spec.round_up = node.flag("ceil_mode");
  return spec;
}

Lowering bind_conv(Binding& node) {
  return [spec = convolution_of(node)](const Operands& in) {
    return convolve(in[0], in[1], in.optional(2), spec);
  };
}

Lowering bind_conv_transpose(Binding& node) {
  const Convolution spec{window_of(node), node.integer("group", 1), node.integers("output_padding"),
                         node.integers("output_shape")};
  return [spec](const Operands& in) {
    return convolve_transposed(in[0], in[1], in.optional(2), spec);
  };
}

Lowering bind_max_pool(Binding& node) {
  node.yields(DType::i64, 1);
  return [spec = pool_window_of(node), column_major = node.flag("storage_order"),
          indexed = node.wants_output(1)](const Operands& in) {
    return Tensors{max_pool(in[0], spec),
                   indexed ? max_pool_indices(in[0], spec, column_major) : Tensor()};
  };
}

Lowering bind_average_pool(Binding& node) {
  const WindowSpec spec = pool_window_of(node);
  const bool padded = node.flag("count_include_pad");
  // ONNX's own test counts what hangs over the padding there, and nowhere else.
  if (padded && spec.round_up &&
      std::ranges::any_of(spec.dilations, [](int64_t x) { return x > 1; }))
    throw UnsupportedError(
        "count_include_pad with ceil_mode and dilations, on which implementations differ");
  return [=](const Operands& in) { return average_pool(in[0], spec, padded); };
}

Lowering bind_lp_pool(Binding& node) {
  const auto p = static_cast<double>(node.integer("p", 2));
  return [p, spec = pool_window_of(node)](const Operands& in) {
    const Tensor sums = sum_pool(power(abs(in[0]), scalar_like(in[0], p)), spec);
    return power(sums, scalar_like(sums, 1 / p));
  };
}

Lowering bind_max_unpool(Binding& node) {
  return [spec = pool_window_of(node)](const Operands& in) {
    const Window window = unplaced_window(spec, in[0]);
    Shape shape = in[0].shape();
    for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
      shape[axis + 2] = (shape[axis + 2] - 1) * window.strides[axis] + window.kernel[axis] -
                        window.pads_before[axis] - window.pads_after[axis];
    }
    if (in.has(2)) shape = in.integers(2);
    const Tensor zeros = broadcast_to(scalar_like(in[0], 0), {element_count(shape), 1});
    return reshape(scatter_rows(zeros, in.integers(1), in[0], std::nullopt), shape);
  };
}

Lowering bind_col2im(Binding& node) {
  return [given = window_of(node)](const Operands& in) {
    WindowSpec spec = given;
    spec.kernel = in.integers(2);
    return fold_columns(in[0], in.integers(1), spec);
  };
}

}  // namespace

Convolution convolution_of(Binding& node) { return {window_of(node), node.integer("group", 1)}; }

OpRows window_ops() {
  return {
      {"Conv", Role::product, bind_conv},
      {"ConvTranspose", Role::product, bind_conv_transpose},
      {"MaxPool", Role::general, bind_max_pool},
      {"AveragePool", Role::sum, bind_average_pool},
      {"LpPool", Role::sum, bind_lp_pool},
      {"MaxUnpool", Role::move, bind_max_unpool},
      {"Col2Im", Role::sum, bind_col2im},
  };
}

}  // namespace opdiff::onnx
