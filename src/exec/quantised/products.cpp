#include "exec/quantised/products.h"

#include <algorithm>

#include "tensor/pair_sums.h"
#include "tensor/primitives.h"

namespace opdiff {
namespace {

// Without fast accumulation, a tensor core's sum moves to FP32 after so many products.
constexpr int64_t promotion_interval = 128;

// Puts the backend's own arithmetic back when it goes.
class ArithmeticScope {
 public:
  ArithmeticScope(Backend& backend, Format operands, bool sums_fast = false)
      : backend_(&backend), own_(backend.arithmetic()) {
    backend.set_arithmetic({.operands = operands, .holds_codes = true, .sums_fast = sums_fast});
  }
  ~ArithmeticScope() { backend_->set_arithmetic(own_); }
  ArithmeticScope(const ArithmeticScope&) = delete;
  ArithmeticScope& operator=(const ArithmeticScope&) = delete;

 private:
  Backend* backend_;
  Arithmetic own_;
};

// An operand's codes, in groups of this length along the summed axis.
struct Factor {
  const CodesAndScales* parts;
  int64_t group;
  int64_t axis;

  Tensor codes(int64_t first, int64_t count) const {
    return narrow(parts->codes, axis, first, count);
  }
  Tensor of_group(const Tensor& x, int64_t first) const {
    return narrow(x, axis, first / group, 1);
  }
  Tensor centred(int64_t first, int64_t count) const {
    return binary(Binary::subtract, codes(first, count), of_group(parts->zeros, first));
  }
};

// Multiplies the codes, as hardware does, and scales each run of terms that share their scales.
Tensor product_of_codes(const Factor& a, const Factor& b, Sums sums, bool in_one_call) {
  const int64_t depth = a.parts->codes.size(-1);
  const auto left_of = [](int64_t first, int64_t size) { return size - first % size; };
  Tensor total;
  for (int64_t first = 0, count = 0; first < depth; first += count) {
    count =
        std::min({depth - first, left_of(first, a.group), left_of(first, b.group),
                  sums == Sums::wide && !in_one_call ? left_of(first, promotion_interval) : depth});
    Tensor part = matmul(a.centred(first, count), b.centred(first, count));
    if (sums == Sums::int16_pairs) {
      const Tensor saturation = pair_saturation(a.codes(first, count), b.codes(first, count));
      part = binary(Binary::add, part, cast(saturation, part.dtype()));
    }
    for (const Factor& side : {a, b})
      part = binary(Binary::multiply, part, side.of_group(side.parts->scales, first));
    total = total ? binary(Binary::add, total, part) : part;
  }
  return total;
}

}  // namespace

bool QuantisedProducts::models_sums() const {
  const Recipe& recipe = op_->recipe;
  if (!recipe.activations || !recipe.weights) return false;
  return recipe.sums == Sums::int16_pairs ||
         (op_->on_tensor_cores && is_fp8(recipe.activations->element) &&
          is_fp8(recipe.weights->element));
}

const QuantisedProducts::Weights& QuantisedProducts::quantised_weights(const Tensor& given,
                                                                       bool sums_last) {
  const auto known = std::ranges::find_if(weights_, [&](const Weights& x) {
    return x.given.view().data == given.view().data && x.given.shape() == given.shape() &&
           x.given.strides() == given.strides();
  });
  if (known != weights_.end()) return *known;
  Weights& made = weights_.emplace_back(Weights{given, given.as_weight({})});
  if (!op_->recipe.weights) return made;

  const Scheme& scheme = *op_->recipe.weights;
  const ProductOperand x(made.values, sums_last);
  // The op may have taken a part of the tensor, as of one gate.
  const Interval range =
      scheme.has_tensor_scale() ? interval_of(inputs_[given.weight().value_or(0)]) : Interval();
  if (models_sums()) made.codes = x.codes(scheme, range);
  OperandProbe* probe =
      op_->probe && !op_->probe->weights.is_complete ? &op_->probe->weights : nullptr;
  if (models_sums() && !probe) return made;
  made.values = x.quantised(scheme, range, probe ? &probe->loss : nullptr);
  if (probe) {
    const bool shares_across_rows = scheme.rows != 1;
    probe->look_at(x, {made.values, sums_last}, scheme,
                   {shares_across_rows, shares_across_rows ? 1 : kernel_size_});
  }
  return made;
}

Interval QuantisedProducts::range_of_activations(const ProductOperand& x, size_t weight) {
  if (range_of_images_) return *range_of_images_;
  const std::optional<Scheme>& scheme = op_->recipe.activations;
  if (op_->probe) {
    op_->probe->ranges[weight].include(x.range());
    if (op_->ranges.contains(weight)) op_->probe->activations.fixed = op_->ranges.at(weight);
  }
  if (op_->ranges.contains(weight)) return op_->ranges.at(weight);
  return scheme && scheme->has_tensor_scale() ? x.range() : Interval();
}

Tensor QuantisedProducts::quantised_activations(const ProductOperand& x, bool sums_last,
                                                Interval range, ChannelLayout layout) const {
  const Scheme scheme = op_->recipe.activations.value_or(Scheme{});
  OperandProbe* probe = op_->probe ? &op_->probe->activations : nullptr;
  Tensor values = x.quantised(scheme, range, probe ? &probe->loss : nullptr);
  if (probe) probe->look_at(x, {values, sums_last}, scheme, layout);
  return values;
}

Tensor QuantisedProducts::before_patches(const Tensor& images, const Tensor& weights) {
  if (images.size() == 0 || images.weight() || !weights.weight()) return images;
  kernel_size_ = element_count(IntSpan(weights.shape()).subspan(2));
  const int64_t channels = images.size(0) * images.size(1);
  const ProductOperand x(
      reshape(images, {images.size(0), images.size(1), images.size() / channels}), false);
  range_of_images_ = range_of_activations(x, weights.weight().value_or(0));
  const std::optional<Scheme>& scheme = op_->recipe.activations;
  are_images_quantised_ = scheme && scheme->is_per_tensor() && !models_sums();
  if (!are_images_quantised_) return images;
  // The mark keeps the convolution from rounding them to its own type.
  return reshape(quantised_activations(x, false, *range_of_images_, {}), images.shape())
      .known_to_fit(images.format());
}

Tensor QuantisedProducts::multiply(const Tensor& a, const Tensor& b) {
  const Recipe& recipe = op_->recipe;
  const bool a_is_weight = a.weight().has_value();
  const Tensor& weight = a_is_weight ? a : b;
  const Weights& weights = quantised_weights(weight, a_is_weight);
  Tensor values = a_is_weight ? b : a;
  const ProductOperand x(values, !a_is_weight);
  const Interval range = range_of_activations(x, weight.weight().value_or(0));
  if (recipe.activations && !are_images_quantised_ && (!models_sums() || op_->probe))
    values = quantised_activations(x, !a_is_weight, range, {false, kernel_size_});

  if (!recipe.activations || !recipe.weights || !models_sums()) {
    const ArithmeticScope scope(a.backend(), Format::fp64);
    return a_is_weight ? matmul(weights.values, values) : matmul(values, weights.values);
  }
  const CodesAndScales activations = x.codes(*recipe.activations, range);
  const auto factor = [&](bool is_weight, int64_t axis) {
    const int64_t length = (is_weight ? recipe.weights : recipe.activations)->length;
    return Factor{is_weight ? &weights.codes : &activations,
                  length == Scheme::all ? a.size(-1) : length, axis};
  };
  // Of two FP8 types, the one with more range says where subnormals begin.
  const Format elements = std::min(recipe.activations->element, recipe.weights->element);
  const ArithmeticScope scope(a.backend(),
                              is_fp8(recipe.weights->element) ? elements : Format::fp64,
                              recipe.sums == Sums::fast);
  return product_of_codes(factor(a_is_weight, -1), factor(!a_is_weight, -2), recipe.sums,
                          op_->in_one_call);
}

}  // namespace opdiff
