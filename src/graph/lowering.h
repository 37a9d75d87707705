#pragma once

#include <functional>
#include <span>
#include <utility>

#include "core/error.h"
#include "tensor/tensor.h"

namespace opdiff {

// A node's inputs, in the types that the backend computes in.
class Operands {
 public:
  explicit Operands(std::span<const Tensor> tensors) : tensors_(tensors) {}

  bool has(size_t index) const { return index < tensors_.size() && tensors_[index]; }
  Tensor optional(size_t index) const { return has(index) ? tensors_[index] : Tensor(); }

  const Tensor& operator[](size_t index) const {
    if (!has(index)) throw OpError("its input {} is missing", index);
    return tensors_[index];
  }

  // For an op that takes any number of inputs, but at least one.
  std::span<const Tensor> all() const {
    for (size_t index = 0; index == 0 || index < tensors_.size(); ++index) (*this)[index];
    return tensors_;
  }

  Ints integers(size_t index) const { return (*this)[index].download().values<int64_t>(); }

  template <class T>
  T scalar(size_t index) const {
    const Tensor& x = (*this)[index];
    if (x.size() != 1) {
      throw OpError("its input {} must be one value, but has shape {}", index,
                    to_string(x.shape()));
    }
    return x.download().at<T>(0);
  }

 private:
  std::span<const Tensor> tensors_;
};

// Lets a lowering return one tensor or several.
struct Results {
  Results(Tensor tensor) : tensors{std::move(tensor)} {}
  Results(Tensors several) : tensors(std::move(several)) {}

  Tensors tensors;
};

// An op in terms of the primitives. The executor converts each result to the node's output type.
using Lowering = std::function<Results(const Operands&)>;

}  // namespace opdiff
