#pragma once

#include "compare/original.h"
#include "tools/quantise/constants.h"

namespace opdiff {

// A quantised constant beside its original.
struct ConstantFit {
  StoredConstant constant;  // laid out as the original is
  ScalingLoss loss;
  // If some value has moved by more than a step. The cause is clipping where only those have that
  // lie at the end of their codes' range.
  std::optional<AlteredConstant> alteration;
};

// Tools store a matrix either way round. None if the sizes differ, or the original is absent.
std::optional<ConstantFit> fit_constant(StoredConstant constant, const Tensor& original);

}  // namespace opdiff
