#include "ops/layers/normalization.h"
#include "import/tensorflow/ops/data_format.h"
#include "import/tensorflow/ops/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"

namespace opdiff::tf {
namespace {

using namespace ops;

// Lets a value for each channel meet the images in their own layout, which spares two transposes.
class Channels {
 public:
  Channels(const DataFormat& format, const Tensor& images)
      : axis_(resolve_axis(format.channel_axis(), images.rank())),
        line_(images.rank(), 1),
        others_(iota(0, images.rank())) {
    line_[axis_] = images.size(axis_);
    others_.erase(others_.begin() + axis_);
  }

  Tensor spread(const Tensor& values) const { return reshape(values, line_); }
  Tensor vector(const Tensor& spread) const { return reshape(spread, {line_[axis_]}); }
  const Ints& others() const { return others_; }

 private:
  int64_t axis_;
  Shape line_;
  Ints others_;
};

Lowering bind_bias(Binding& node) {
  return [format = DataFormat(node)](const Operands& in) {
    return in[0] + Channels(format, in[0]).spread(in[1]);
  };
}

Lowering bind_bias_gradient(Binding& node) {
  return [format = DataFormat(node)](const Operands& in) {
    const Channels channels(format, in[0]);
    return channels.vector(sum(in[0], channels.others()));
  };
}

struct FusedNorm {
  explicit FusedNorm(Binding& node)
      : format(node),
        epsilon(node.real("epsilon", 1e-4F)),
        training(node.flag("is_training", true)) {
    node.keeps_outputs_exact(1);
    node.has_scratch_outputs(3);
    for (size_t output = 1; output < node.output_count(); ++output)
      node.yields(node.type("U", DType::f32), output);
  }

  DataFormat format;
  double epsilon;
  bool training;
};

Tensor nothing_like(const Tensor& x) { return broadcast_to(scalar_like(x, 0), {0}); }

Lowering bind_batch_norm(Binding& node) {
  node.keeps_exact({1, 2, 3, 4});
  return [op = FusedNorm(node), rate = node.real("exponential_avg_factor", 1)](const Operands& in) {
    const Tensor& x = in[0];
    const Channels channels(op.format, x);
    const auto spread = [&](size_t input) { return channels.spread(in[input]); };
    if (!op.training) {
      const Tensor y =
          folded_norm(x, spread(3), spread(1) / sqrt(spread(4) + op.epsilon), spread(2));
      return Tensors{y, in[3], in[4], in[3], in[4], nothing_like(x)};
    }
    const Standardised batch = standardise(x, channels.others(), op.epsilon);
    const Tensor centre = channels.vector(batch.mean);
    const Tensor variance = channels.vector(batch.variance);
    const double count = static_cast<double>(x.size()) / static_cast<double>(centre.size());
    const auto running = [&](size_t input, const Tensor& now) {
      return rate == 1 ? now : in[input] * (1 - rate) + now * rate;
    };
    return Tensors{affine(batch.values, spread(1), spread(2)),
                   running(3, centre),
                   running(4, variance * (count / std::max(count - 1, 1.0))),
                   centre,
                   variance,
                   nothing_like(x)};
  };
}

// In training it takes the batch's statistics anew, since devices hand them on in different forms.
Lowering bind_batch_norm_gradient(Binding& node) {
  const FusedNorm op(node);
  node.keeps_exact({2, 3, 4});
  node.reads_only(op.training ? 3 : 5);
  return [op](const Operands& in) {
    const Tensor& dy = in[0];
    const Channels channels(op.format, dy);
    const Ints& axes = channels.others();
    Standardised x;
    if (op.training) {
      x = standardise(in[1], axes, op.epsilon);
    } else {
      x.variance = channels.spread(in[4]);
      x.values = (in[1] - channels.spread(in[3])) / sqrt(x.variance + op.epsilon);
    }
    const Tensor scaled = dy * x.values;
    const Tensor free = op.training ? dy - mean(dy, axes) - x.values * mean(scaled, axes) : dy;
    return Tensors{free * (channels.spread(in[2]) / sqrt(x.variance + op.epsilon)),
                   channels.vector(sum(scaled, axes)), channels.vector(sum(dy, axes)),
                   nothing_like(dy), nothing_like(dy)};
  };
}

// It takes x, the mean, the variance, the offset and the scale.
Lowering bind_global_norm(Binding& node) {
  return [epsilon = node.real("variance_epsilon"),
          scaled = node.flag("scale_after_normalization")](const Operands& in) {
    const Tensor factor = reciprocal(sqrt(in[2] + epsilon));
    return folded_norm(in[0], in[1], scaled ? factor * in[4] : factor, in[3]);
  };
}

Lowering bind_local_response(Binding& node) {
  const int64_t size = 2 * std::min<int64_t>(node.integer("depth_radius", 5), INT32_MAX) + 1;
  // Unlike ONNX, TensorFlow does not divide alpha by the size.
  const LocalResponse response{size, node.real("alpha", 1) * static_cast<double>(size),
                               node.real("beta", 0.5), node.real("bias", 1)};
  return [response](const Operands& in) {
    return move_axis(local_response_norm(move_axis(in[0], -1, 1), response), 1, -1);
  };
}

}  // namespace

OpRows normalization_ops() {
  constexpr std::string_view forward =
      "y batch_mean batch_variance reserve_space_1 reserve_space_2";
  constexpr std::string_view backward =
      "x_backprop scale_backprop offset_backprop reserve_space_3 reserve_space_4";
  return {
      {"BiasAdd BiasAddV1", Role::sum, bind_bias},
      {"BiasAddGrad", Role::sum, bind_bias_gradient},
      {"FusedBatchNorm", Role::centre, bind_batch_norm, "T", forward},
      {"FusedBatchNormV2", Role::centre, bind_batch_norm, "T U", forward},
      {"FusedBatchNormV3", Role::centre, bind_batch_norm, "T U",
       "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"},
      {"FusedBatchNormGrad", Role::centre, bind_batch_norm_gradient, "T", backward},
      {"FusedBatchNormGradV2", Role::centre, bind_batch_norm_gradient, "T U", backward},
      {"FusedBatchNormGradV3", Role::centre, bind_batch_norm_gradient, "T U",
       "x_backprop scale_backprop offset_backprop reserve_space_4 reserve_space_5"},
      {"BatchNormWithGlobalNormalization", Role::centre, bind_global_norm},
      {"LRN", Role::general, bind_local_response, ""},
  };
}

}  // namespace opdiff::tf
