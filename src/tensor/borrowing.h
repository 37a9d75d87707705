#pragma once

// Between the library's tensors and those of its callers.

#include "opdiff/tensor_ref.h"
#include "tensor/array.h"

namespace opdiff {

// It copies only a tensor that is not dense. Throws InputError.
Array borrow_array(const TensorRef& tensor);
TensorRef lend_array(const Array& array);

}  // namespace opdiff
