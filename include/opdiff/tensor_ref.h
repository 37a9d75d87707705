#pragma once

#include <memory>
#include <string>

#include "opdiff/number.h"

namespace opdiff {

// A tensor in the host's memory, which opdiff reads and never writes. The fields are DLPack's.
struct TensorRef {
  const void* data = nullptr;
  DType type = DType::f32;
  Shape shape;
  Ints strides;  // in elements; none means dense, with the last axis fastest
  // Keeps the data alive. Without one, the data must outlive the call that it is given to.
  std::shared_ptr<const void> owner;
};

struct NamedTensor {
  std::string name;  // those without one go to the model's inputs by position
  TensorRef tensor;
};

}  // namespace opdiff
