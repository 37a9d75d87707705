#pragma once

// Quantisation as files hold it, in words that belong to no file format.

#include <map>

#include "graph/graph.h"
#include "number/scaling.h"

namespace opdiff {

// A tensor of codes that an op reads or writes.
struct CodedTensor {
  size_t index;  // among the op's inputs, or its outputs
  size_t place;  // among the inputs of the float op that it stands for
  // Gives the codes, the scale and the zero point, laid out as that op would take them. Any may be
  // absent, and is so if the operand that holds it is.
  std::function<Tensors(const Operands&)> parts;
  int64_t axis = 1;  // along which the scales vary, if they do
  int64_t block = 0;
  Encoding element;  // if the type of the codes does not tell it
};

// What an op has to do with codes.
struct QuantisedForm {
  std::vector<CodedTensor> reads;
  std::optional<CodedTensor> writes;
  // It quantises its first input by scales that it finds as it runs.
  std::optional<Scheme> dynamic;
  // The input that holds the tensor's own scale, in a dynamic scheme of two levels.
  std::optional<size_t> tensor_scale;
  // Inputs that are no codes, with their places among those of the float op.
  std::vector<std::pair<size_t, size_t>> plain_inputs;
  bool multiplies = false;
  bool hides_codes = false;  // it quantises values that never leave it
};

// A constant as (codes - zero) * scale.
struct StoredConstant {
  Array codes;
  Encoding encoding;
  Array scale;  // one value, or one for each entry of the axis, or one for each block along it
  std::optional<Array> zero;
  int64_t axis = 0;
  int64_t block = 0;
  Shape shape;  // of the constant; the codes have as many elements
};

// Takes a tensor to its codes and back. Groups run along the last axis.
struct TensorQuantiser {
  Scheme scheme;
  std::optional<Interval> range;  // of the whole tensor, if that is fixed
  int64_t length = 0;             // of the last axis, if groups need it

  bool operator==(const TensorQuantiser&) const = default;
};

// An op and one of its inputs. A graph's output is `no_node` and the value.
using Edge = std::pair<NodeId, int64_t>;

// The quantisers to put into a float model.
struct Quantising {
  std::map<Edge, StoredConstant> constants;
  std::map<Edge, TensorQuantiser> tensors;
};

}  // namespace opdiff
