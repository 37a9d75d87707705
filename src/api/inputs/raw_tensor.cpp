#include "api/inputs/raw_tensor.h"

#include <fmt/format.h>

#include "core/text.h"

namespace opdiff::api {
namespace {

std::optional<Shape> fixed_shape(const Value& value) {
  if (!value.shape) return std::nullopt;
  Shape shape;
  for (const Dimension& dimension : *value.shape) {
    if (!dimension.size) return std::nullopt;
    shape.push_back(*dimension.size);
  }
  return shape;
}

// Any file has some size that would fit an open axis, so this is only ever a hint.
std::string likely_shape(const Value& value, size_t bytes) {
  if (!value.shape) return std::to_string(bytes / size_of(value.dtype));
  Shape shape;
  for (const Dimension& dimension : *value.shape) shape.push_back(dimension.size.value_or(1));
  const int64_t known = std::max<int64_t>(checked_bytes(shape, value.dtype), 1);
  for (size_t axis = shape.size(); axis-- > 0;) {
    if ((*value.shape)[axis].size) continue;
    shape[axis] = std::max<int64_t>(static_cast<int64_t>(bytes) / known, 1);
    break;
  }
  return fmt::format("{}", fmt::join(shape, "x"));
}

bool is_plain_text(std::string_view bytes) {
  return bytes.size() >= 16 && bytes.find_first_of(" \t\n,") != std::string_view::npos &&
         bytes.find_first_not_of("0123456789+-.eE,; \t\r\n") == std::string_view::npos;
}

}  // namespace

RawTensor::RawTensor(const Graph& graph, ValueId id, const GivenShapes& shapes)
    : value_(&graph.values[id]),
      shape_(shapes.contains(id) ? shapes.at(id) : fixed_shape(*value_)) {}

bool RawTensor::fits(const io::Bytes& bytes) const {
  return shape_ && static_cast<size_t>(checked_bytes(*shape_, value_->dtype)) == bytes.size;
}

Array RawTensor::read(const std::string& path, const io::Bytes& bytes) const {
  const std::string start = path + " is in no known format, so it is taken for raw elements";
  if (value_->encoding || value_->is_sequence || !value_->foreign_type.empty())
    throw InputError("{}, which the type of \"{}\" rules out", start, value_->name);
  if (value_->dtype != DType::u8 && is_plain_text(bytes.text()))
    throw InputError("{} holds numbers as text. Save them with numpy.save", path);
  if (!shape_) {
    throw InputError("{}. Give their shape, as in --shape {}", start,
                     shell_word(value_->name + '=' + likely_shape(*value_, bytes.size)));
  }
  if (fits(bytes)) return adopt_array(value_->dtype, *shape_, bytes.data);
  throw InputError("{}. But it has {} bytes, and \"{}\", {} {}, takes {}", start, bytes.size,
                   value_->name, name_of(value_->dtype), to_string(*shape_),
                   checked_bytes(*shape_, value_->dtype));
}

}  // namespace opdiff::api
