#pragma once

#include "graph/model_writer.h"
#include "import/onnx/reading.h"

namespace opdiff::onnx {

WrittenExcerpt write_excerpt(Reading& reading, const Excerpt& excerpt);

}  // namespace opdiff::onnx
