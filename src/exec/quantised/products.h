#pragma once

#include <list>
#include <span>

#include "exec/quantised/probe.h"
#include "tensor/product_rule.h"

namespace opdiff {

// The products of one run of one op, under a recipe.
class QuantisedProducts final : public ProductRule {
 public:
  // `inputs` are the op's, and must outlive it.
  QuantisedProducts(const QuantisedOp& op, std::span<const Tensor> inputs)
      : op_(&op), inputs_(inputs) {}

  Tensor multiply(const Tensor& a, const Tensor& b) override;
  Tensor before_patches(const Tensor& images, const Tensor& weights) override;

 private:
  struct Weights {
    Tensor given;
    Tensor values;
    CodesAndScales codes;
  };

  bool models_sums() const;
  const Weights& quantised_weights(const Tensor& given, bool sums_last);
  Interval range_of_activations(const ProductOperand& x, size_t weight);
  Tensor quantised_activations(const ProductOperand& x, bool sums_last, Interval range,
                               ChannelLayout layout) const;

  const QuantisedOp* op_;
  std::span<const Tensor> inputs_;
  // A convolution or a recurrent layer uses them many times.
  std::list<Weights> weights_;
  // Of a convolution.
  std::optional<Interval> range_of_images_;
  bool are_images_quantised_ = false;
  int64_t kernel_size_ = 1;
};

}  // namespace opdiff
