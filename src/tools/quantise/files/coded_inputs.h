#pragma once

// Reads off a quantised file how each input of an op is quantised, whatever the form of the file.

#include <variant>

#include "tools/quantise/constants.h"
#include "tools/quantise/files/op_pairs.h"

namespace opdiff {

struct CodedInput {
  size_t place;   // among the inputs of the float op
  ValueId codes;  // in the file
  // A constant has the shape of its codes.
  std::variant<StoredConstant, TensorQuantiser> form;
};

class CodeReader {
 public:
  // Both must outlive it.
  CodeReader(const Program& file, const ConstantFolder& constants)
      : graph_(&file.graph()), constants_(&constants), readers_(readers_in(file)) {}

  const Readers& readers() const { return readers_; }
  std::vector<CodedInput> inputs_of(const Node& node) const;
  // Of a float tensor that a dequantiser has made.
  std::optional<CodedInput> behind(ValueId id, size_t place) const;
  // The one scale and zero point by which the op quantises its result, if it does.
  std::optional<ScaleStep> step_of_result(const Node& node) const;

 private:
  Tensors constant_parts(const Node& node, const CodedTensor& coded) const;
  std::optional<CodedInput> read(const Node& node, const CodedTensor& coded, size_t place) const;
  std::optional<CodedInput> table_of(const Node& lookup) const;
  std::optional<TensorQuantiser> quantiser_of(ValueId codes, const Tensors& parts) const;
  TensorQuantiser dynamic_quantiser(const Node& node) const;
  Tensor scale_after(const Node& product) const;
  const Node* producer(ValueId id) const;

  const Graph* graph_;
  const ConstantFolder* constants_;
  Readers readers_;
};

}  // namespace opdiff
