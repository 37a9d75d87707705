#include <algorithm>

#include "import/tensorflow/ops/data_format.h"
#include "import/tensorflow/ops/op_table.h"
#include "ops/layers/convolution.h"
#include "ops/layers/pooling.h"
#include "ops/math/arithmetic.h"

namespace opdiff::tf {
namespace {

using namespace ops;

// TensorFlow gives a window an entry for the batch and the channels too.
Ints spatial_part(std::string_view name, const Ints& given, const DataFormat& format,
                  int64_t none) {
  if (given.empty()) return given;
  const Ints all = format.to_library(given);
  if (all.size() < 3) throw InputError("its {} {} has too few entries", name, to_string(given));
  if (all[0] != none || all[1] != none) {
    throw UnsupportedError("{} {} across the batch or the channels", name, to_string(given));
  }
  return {all.begin() + 2, all.end()};
}

struct Sliding {
  explicit Sliding(Binding& node) : format(node) {
    const auto list = [&](const char* name) {
      return spatial_part(name, node.integers(name), format, 1);
    };
    spec = {list("ksize"), list("strides"), list("dilations")};
    // Written or left out, the default must compare as the same.
    if (std::ranges::count(spec.dilations, 1) == std::ssize(spec.dilations))
      node.unnote("dilations");
    const std::string padding = node.text("padding");
    const Ints pairs = node.integers("explicit_paddings");
    if (padding == "SAME") spec.padding = Padding::same_upper;
    if (padding == "SAME" || padding == "VALID") return;
    if (padding != "EXPLICIT") throw InputError("its padding \"{}\" is unknown", padding);
    for (const size_t side : {0, 1}) {
      Ints pads;
      for (size_t at = side; at < pairs.size(); at += 2) pads.push_back(pairs[at]);
      spec.pads = join(spec.pads, spatial_part("padding", pads, format, 0));
    }
  }

  DataFormat format;
  WindowSpec spec;
};

// TensorFlow's filters are [kernel..., inputs / groups, outputs], or for a depthwise convolution
// [kernel..., inputs, outputs / inputs].
class Filtering : public Sliding {
 public:
  explicit Filtering(Binding& node)
      : Sliding(node), depthwise_(node.op_type().starts_with("Depthwise")) {}

  Tensor weights(Tensor filter) const {
    if (depthwise_) filter = reshape(filter, grouped(filter.shape()));
    return move_axis(move_axis(filter, -2, 0), -1, 0);
  }

  Convolution convolution(int64_t channels, const Shape& filter) const {
    const Shape shape = grouped(filter);
    return {spec, channels / std::max<int64_t>(shape[shape.size() - 2], 1)};
  }

 private:
  Shape grouped(Shape filter) const {
    if (filter.size() < 3) throw OpError("its filter {} has too few axes", to_string(filter));
    if (depthwise_) filter.back() *= std::exchange(filter[filter.size() - 2], 1);
    return filter;
  }

  bool depthwise_;
};

Lowering bind_convolution(Binding& node) {
  return [op = Filtering(node)](const Operands& in) {
    const Tensor x = op.format.to_library(in[0]);
    return op.format.from_library(
        convolve(x, op.weights(in[1]), {}, op.convolution(x.size(1), in[1].shape())));
  };
}

Lowering bind_input_gradient(Binding& node) {
  return [op = Filtering(node)](const Operands& in) {
    const Tensor dy = op.format.to_library(in[2]);
    Shape shape = in.integers(0);
    shape = std::ssize(shape) == dy.rank() - 2 ? join(Ints{dy.size(0), in[1].size(-2)}, shape)
                                               : op.format.to_library(shape);
    if (std::ssize(shape) != dy.rank()) {
      throw OpError("the input's sizes {} do not fit", to_string(in.integers(0)));
    }
    return op.format.from_library(convolution_input_gradient(
        shape, op.weights(in[1]), dy, op.convolution(shape[1], in[1].shape())));
  };
}

Lowering bind_filter_gradient(Binding& node) {
  return [op = Filtering(node)](const Operands& in) {
    const Tensor x = op.format.to_library(in[0]);
    const Shape filter = in.integers(1);
    Convolution spec = op.convolution(x.size(1), filter);
    spec.window.kernel.assign(filter.begin(), filter.end() - 2);
    const Tensor gradient = convolution_weight_gradient(x, op.format.to_library(in[2]), spec);
    return reshape(move_axis(move_axis(gradient, 0, -1), 0, -2), filter);
  };
}

Sliding pooling_of(Binding& node) {
  if (!node.has("ksize")) throw InputError("its attribute \"ksize\" is missing");
  return Sliding(node);
}

Lowering bind_max_pool(Binding& node) {
  return [op = pooling_of(node)](const Operands& in) {
    return op.format.from_library(max_pool(op.format.to_library(in[0]), op.spec));
  };
}

Lowering bind_max_pool_v2(Binding& node) {
  return [op = Sliding(node)](const Operands& in) {
    WindowSpec spec = op.spec;
    spec.kernel = spatial_part("ksize", in.integers(1), op.format, 1);
    spec.strides = spatial_part("strides", in.integers(2), op.format, 1);
    return op.format.from_library(max_pool(op.format.to_library(in[0]), spec));
  };
}

Lowering bind_average_pool(Binding& node) {
  return [op = pooling_of(node)](const Operands& in) {
    return op.format.from_library(average_pool(op.format.to_library(in[0]), op.spec, false));
  };
}

Lowering bind_max_pool_gradient(Binding& node) {
  return [op = pooling_of(node)](const Operands& in) {
    return op.format.from_library(
        max_pool_gradient(op.format.to_library(in[0]), op.format.to_library(in[2]), op.spec));
  };
}

Lowering bind_average_pool_gradient(Binding& node) {
  return [op = pooling_of(node)](const Operands& in) {
    return op.format.from_library(average_pool_gradient(op.format.to_library(in.integers(0)),
                                                        op.format.to_library(in[1]), op.spec));
  };
}

}  // namespace

OpRows window_ops() {
  return {
      {"Conv2D Conv3D DepthwiseConv2dNative", Role::product, bind_convolution},
      {"Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput",
       Role::product, bind_input_gradient},
      {"Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter",
       Role::product, bind_filter_gradient},
      {"MaxPool", Role::general, bind_max_pool, ""},
      {"MaxPool3D", Role::general, bind_max_pool},
      {"MaxPoolV2", Role::general, bind_max_pool_v2, ""},
      {"AvgPool AvgPool3D", Role::sum, bind_average_pool},
      {"MaxPoolGrad MaxPool3DGrad", Role::general, bind_max_pool_gradient, ""},
      {"AvgPoolGrad AvgPool3DGrad", Role::sum, bind_average_pool_gradient},
  };
}

}  // namespace opdiff::tf
