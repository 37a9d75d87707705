#pragma once

// How an op, a constant or a tensor differs between two graphs or two runs.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "opdiff/facts/text.h"
#include "opdiff/statistics.h"

namespace opdiff::fact {

struct ChangedType {
  std::string was;
};

struct ChangedAttribute {
  std::string name;
  std::optional<std::string> now;
  std::optional<std::string> was;
};

struct Operand {
  enum class Kind : uint8_t { absent, constant, result };
  Kind kind = Kind::absent;
  std::string name;  // of the constant, or of the op
  size_t output = 0;
};

struct ChangedInput {
  size_t index;
  Operand now;
  Operand was;
};

struct ChangedData {
  std::string constant;
  Shape shape;
  Shape was_shape;
  int64_t count = 0;
  double largest_change = 0;
  // All its values, if it has only a few.
  std::vector<double> now;
  std::vector<double> was;
};

using OpChange = std::variant<ChangedType, ChangedAttribute, ChangedInput, ChangedData>;

// A converter has changed it by more than rounding.
struct ChangedConstant {
  std::string name;
  Shape shape;
  Shape original_shape;
  int64_t count = 0;
  Element worst{};  // the original's value is its reference
};

using ConstantChange = std::variant<Text, ChangedConstant>;

// The shapes are as the files give them.
struct ChangedShape {
  std::string was;
  std::string now;
};

// Only the digests of the values are known.
struct ChangedDigest {};

struct ChangedValues {
  double drift;
  int64_t count;
  int64_t size;
  Element worst;  // the first file's value is its reference
};

using TensorChange = std::variant<ChangedShape, ChangedDigest, ChangedValues>;

}  // namespace opdiff::fact
