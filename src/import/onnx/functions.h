#pragma once

namespace opdiff::onnx {

class ModelProto;

// Replaces each call of one of the model's own functions by its nodes, whose names get the caller's
// before them. Throws InputError.
void inline_functions(ModelProto& model);

}  // namespace opdiff::onnx
