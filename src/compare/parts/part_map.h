#pragma once

// Which part each element of an output comes from. The parts get labels, and the ops that lead from
// them to an output move those labels as they move the values.

#include <map>

#include "exec/evaluate.h"

namespace opdiff {

// An operand of a join, or a tensor of probabilities.
struct Part {
  ValueId value;
  int64_t first_label = 0;
  bool has_rows = false;  // as a Softmax's result, with a label for each
  bool is_probability = false;
  bool is_fixed = false;  // a constant or a fill, and so padding if its values are all the same
};

class PartMap {
 public:
  // No value that an op pads with can pass for a label.
  static constexpr int64_t least_label = (int64_t{1} << 44) + 1;

  explicit PartMap(const Program& program);

  // Takes each step of the reference.
  void follow(NodeId id, const OpResult& op_result, Backend& backend);

  // Of an output's shape; absent if it is all of one piece, and no probability.
  Tensor labels_of(ValueId id) const;
  // In the order in which they were joined.
  const std::vector<Part>& parts() const { return parts_; }
  int64_t end_label() const { return end_label_; }
  // An index into `parts`; none for padding.
  std::optional<size_t> part_of(double label) const;

 private:
  Tensor add_part(Part part, const Shape& shape, std::optional<Rows> rows, Backend& backend);
  Tensors joined(const Node& node, const OpResult& op_result, Backend& backend);
  Tensors handed_on(const Node& node, const OpResult& op_result) const;
  void leave_branch(const Node& node);
  bool is_one_part(const Tensor& labels) const;
  void release(ValueId id);

  const Program* program_;
  std::vector<int> readers_;
  std::map<ValueId, Tensor> labels_;
  std::vector<Part> parts_;
  int64_t end_label_ = least_label;
};

}  // namespace opdiff
