#pragma once

// The ATen ops that opdiff lowers itself.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "import/aten/arguments.h"

namespace opdiff::aten {

struct Row {
  std::string_view ops;  // without an overload, and without the underscore of "in place"
  // All that a call may have, in the order of the node's inputs. After "-" comes one that does not
  // bear on the results, and after "=" one that no policy narrows. "chosen" is no argument of
  // PyTorch's: it holds the indices or the mask that the real kernel gave as its last result.
  std::string_view arguments;
  // A result may have any shape of the right size, or one that broadcasts.
  std::function<Results(const Arguments&)> lower;
  InnerRounding inner_rounding = InnerRounding::steps;
  size_t results = 1;  // those after them are the kernel's own business
};
using Rows = std::vector<Row>;

Rows elementwise_rows();
Rows activation_rows();
Rows reduction_rows();
Rows ranking_rows();
Rows movement_rows();
Rows product_rows();
Rows normalization_rows();
Rows attention_rows();
Rows loss_rows();

// The first row of this op that has all these arguments; null if there is none.
const Row* find_row(std::string_view op, std::span<const std::string> arguments);

struct Meaning {
  std::string_view type;  // ONNX's name for it, if that has one
  OpKind kind = OpKind::other;
  Role role = Role::general;
};
Meaning meaning_of(std::string_view op);

// The axes that a reduction's "dim" names, where none means all.
Ints reduced_axes(const Arguments& in, const Tensor& x);
// PyTorch gives a tensor with no axes the axis 0 all the same.
Tensor with_an_axis(const Tensor& x);
// Whether what the real kernel chose is as good as `best`, but for rounding. A tape goes on as that
// kernel chose, so a near tie must not send FP64 elsewhere.
Tensor is_as_good(const Arguments& in, const Tensor& at_chosen, const Tensor& best);

}  // namespace opdiff::aten
