#pragma once

// https://github.com/huggingface/safetensors#format

#include <string>

#include "io/mapped_file.h"
#include "tensor/named_array.h"

namespace opdiff::io {

bool is_safetensors(const Bytes& bytes);

// The arrays point into `bytes`, but for FP8 and FP4, which become FP32.
NamedArrays parse_safetensors(const Bytes& bytes, const std::string& label);

}  // namespace opdiff::io
