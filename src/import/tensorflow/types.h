#pragma once

// TensorFlow's element types, shapes and tensors.

#include <tensorflow.pb.h>

#include <optional>

#include "graph/graph.h"

namespace opdiff::tf {

// A reference to a variable has the variable's type. None for a type that opdiff cannot hold.
std::optional<DType> find_dtype(int code);
// Throws UnsupportedError.
DType dtype_from_code(int code);
DataType code_of(DType dtype);
bool is_float_code(int code);
// "type string"
std::string describe_type(int code);

// None if even the rank is unknown.
std::optional<Dimensions> dimensions_of(const TensorShapeProto& shape);
// An unknown size is -1.
Shape sizes_of(const TensorShapeProto& shape);

// The array may point into the tensor, which `owner` keeps alive.
Array read_tensor(const TensorProto& tensor, const std::shared_ptr<const void>& owner);

void write_shape(const Shape& shape, TensorShapeProto& proto);
void write_tensor(const Array& array, TensorProto& proto);

bool has_function(const NodeDef& node);
// Null if the node has none of that name.
const AttrValue* find_attribute(const NodeDef& node, std::string_view name);

}  // namespace opdiff::tf
