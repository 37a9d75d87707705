// Normalisations, which also give the statistics that their gradients need.

#include "ops/layers/normalization.h"

#include "import/aten/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"

namespace opdiff::aten {
namespace {

using namespace ops;

struct Moments {
  Tensor mean;
  Tensor variance;
};

Moments moments_of(const Tensor& x, IntSpan axes) {
  const Tensor centre = mean(x, axes);
  const Tensor deviation = x - centre;
  return {centre, mean(deviation * deviation, axes)};
}

Tensor inverse_root(const Tensor& variance, double epsilon) {
  return reciprocal(sqrt(variance + epsilon));
}

// A bound must allow for a kernel that folds the mean into the bias.
Tensor normalised(const Arguments& in, const Tensor& x, const Tensor& centre,
                  const Tensor& factor) {
  return in.is_bounding() ? x * factor - centre * factor : (x - centre) * factor;
}

Ints trailing_axes(const Arguments& in) {
  const int64_t rank = in.raw("input").rank();
  return iota(rank - std::ssize(in.integers("normalized_shape")), rank);
}

// In the shape that a reduction of x over these axes has.
Tensor as_statistic(const Tensor& values, const Tensor& x, IntSpan axes) {
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape.at(axis) = 1;
  return reshape(values, shape);
}

// Of the operand of a normalisation over these axes. `scaled` is the gradient of `unit`.
Tensor gradient_through(const Tensor& scaled, const Tensor& unit, const Tensor& factor,
                        IntSpan axes) {
  return (scaled - mean(scaled, axes) - unit * mean(scaled * unit, axes)) * factor;
}

Results lower_layer_norm(const Arguments& in) {
  const Tensor x = in["input"];
  const auto [centre, variance] = moments_of(x, trailing_axes(in));
  const Tensor factor = inverse_root(variance, in.number("eps"));
  return Tensors{
      affine(normalised(in, x, centre, factor), in.optional("weight"), in.optional("bias")), centre,
      factor};
}

Results lower_layer_norm_backward(const Arguments& in) {
  const Tensor x = in["input"];
  const Tensor incoming = in["grad_out"];
  const Ints axes = trailing_axes(in);
  const Ints others = iota(0, x.rank() - std::ssize(axes));
  const Tensor factor = as_statistic(in["rstd"], x, axes);
  const Tensor unit = normalised(in, x, as_statistic(in["mean"], x, axes), factor);
  Tensors gradients(3);
  if (in.wants(0))
    gradients[0] =
        gradient_through(affine(incoming, in.optional("weight"), {}), unit, factor, axes);
  if (in.wants(1)) gradients[1] = sum(incoming * unit, others);
  if (in.wants(2)) gradients[2] = sum(incoming, others);
  return gradients;
}

Results lower_rms_norm(const Arguments& in) {
  const Tensor x = in["input"];
  const double epsilon = in.number("eps", in.result().type == DType::f64 ? 0x1p-52 : 0x1p-23);
  const Tensor factor = inverse_root(mean(x * x, trailing_axes(in)), epsilon);
  return Tensors{affine(x * factor, in.optional("weight"), {}), factor};
}

Results lower_rms_norm_backward(const Arguments& in) {
  const Tensor x = in["input"];
  const Ints axes = trailing_axes(in);
  const Tensor factor = as_statistic(in["rstd"], x, axes);
  const Tensor unit = x * factor;
  const Tensor scaled = affine(in["grad_out"], in.optional("weight"), {});
  return Tensors{(scaled - unit * mean(scaled * unit, axes)) * factor,
                 sum(in["grad_out"] * unit, iota(0, x.rank() - std::ssize(axes)))};
}

// [images, groups, the channels of a group, pixels]
Tensor in_groups(const Arguments& in, std::string_view name) {
  const int64_t groups = std::max<int64_t>(in.integer("group"), 1);
  const int64_t members = in.integer("C") / groups;
  if (!in.has(name)) return {};
  if (name == "weight" || name == "bias") return reshape(in[name], {groups, members, 1});
  return reshape(in[name], {in.integer("N"), groups, members, in.integer("HxW")});
}

Results lower_group_norm(const Arguments& in) {
  const Tensor x = in_groups(in, "input");
  const auto [centre, variance] = moments_of(x, Ints{2, 3});
  const Tensor factor = inverse_root(variance, in.number("eps"));
  return Tensors{
      affine(normalised(in, x, centre, factor), in_groups(in, "weight"), in_groups(in, "bias")),
      centre, factor};
}

Results lower_group_norm_backward(const Arguments& in) {
  const Tensor x = in_groups(in, "input");
  const Tensor incoming = in_groups(in, "grad_out");
  const Ints axes{2, 3};
  const Tensor factor = as_statistic(in["rstd"], x, axes);
  const Tensor unit = normalised(in, x, as_statistic(in["mean"], x, axes), factor);
  return Tensors{
      gradient_through(affine(incoming, in_groups(in, "weight"), {}), unit, factor, axes),
      sum(incoming * unit, Ints{0, 3}), sum(incoming, Ints{0, 3})};
}

Ints all_but_channels(const Tensor& x) { return join(Ints{0}, iota(2, x.rank())); }

// The running statistics follow as results, since training writes them.
Results lower_batch_norm(const Arguments& in) {
  const Tensor x = in["input"];
  const auto channels = [&](const char* name) { return per_channel(in.optional(name), x); };
  const bool trains = in.flag("training");
  const auto [centre, variance] = trains
                                      ? moments_of(x, all_but_channels(x))
                                      : Moments{channels("running_mean"), channels("running_var")};
  if (!centre || !variance) throw OpError("it has no running statistics");
  const Tensor factor = inverse_root(variance, in.number(in.has("eps") ? "eps" : "epsilon"));
  Tensors results{affine(normalised(in, x, centre, factor), channels("weight"), channels("bias")),
                  centre, factor};
  if (!trains) return results;
  const double share = in.number(in.has("momentum") ? "momentum" : "exponential_average_factor");
  const double count = static_cast<double>(x.size()) / static_cast<double>(x.size(1));
  const auto blend = [&](const char* name, const Tensor& value) {
    if (in.has(name))
      results.push_back(channels(name) * in.constant(1 - share) + value * in.constant(share));
  };
  blend("running_mean", centre);
  blend("running_var", variance * (count / (count - 1)));
  return results;
}

Results lower_batch_norm_backward(const Arguments& in) {
  const Tensor x = in["input"];
  const auto channels = [&](const char* name) { return per_channel(in.optional(name), x); };
  const Tensor incoming = in[in.has("grad_out") ? "grad_out" : "grad_output"];
  const Ints axes = all_but_channels(x);
  const bool trains = !in.has("train") || in.flag("train");
  // What cuDNN saves as the variance is its inverse root too.
  const Tensor factor = trains ? channels(in.has("save_invstd") ? "save_invstd" : "save_var")
                               : inverse_root(per_channel(in["running_var"], x), in.number("eps"));
  const Tensor unit =
      normalised(in, x, per_channel(in[trains ? "save_mean" : "running_mean"], x), factor);
  Tensors gradients{{}, sum(incoming * unit, axes), sum(incoming, axes)};
  if (!in.wants(0)) return gradients;
  const double count = static_cast<double>(x.size()) / static_cast<double>(x.size(1));
  const Tensor centred =
      trains ? incoming - gradients[2] / count - unit * (gradients[1] / count) : incoming;
  gradients[0] = centred * affine(factor, channels("weight"), {});
  return gradients;
}

}  // namespace

Rows normalization_rows() {
  using enum InnerRounding;
  return {
      {"native_layer_norm", "input weight bias normalized_shape eps", lower_layer_norm, none, 3},
      {"native_layer_norm_backward",
       "grad_out input =mean =rstd weight -bias normalized_shape -output_mask",
       lower_layer_norm_backward, steps_and_sums, 3},
      {"_fused_rms_norm", "input weight normalized_shape eps", lower_rms_norm, none, 2},
      {"_fused_rms_norm_backward", "grad_out input =rstd weight normalized_shape -output_mask",
       lower_rms_norm_backward, steps, 2},
      {"native_group_norm", "input weight bias N C HxW group eps", lower_group_norm, steps, 3},
      {"native_group_norm_backward", "grad_out input =mean =rstd weight N C HxW group -output_mask",
       lower_group_norm_backward, steps_and_sums, 3},
      {"native_batch_norm cudnn_batch_norm miopen_batch_norm",
       "input weight bias running_mean running_var training momentum exponential_average_factor "
       "eps epsilon",
       lower_batch_norm, steps, 3},
      {"native_batch_norm_backward cudnn_batch_norm_backward miopen_batch_norm_backward",
       "grad_out grad_output input weight running_mean running_var =save_mean =save_invstd "
       "=save_var train eps "
       "-epsilon -reserveSpace -output_mask",
       lower_batch_norm_backward, steps, 3}};
}

}  // namespace opdiff::aten
