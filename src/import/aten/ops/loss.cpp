// The losses that most training ends in. PyTorch's decompositions serve the others.

#include "import/aten/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"
#include "ops/movement/indexing.h"

namespace opdiff::aten {
namespace {

using namespace ops;

// PyTorch's codes.
constexpr int64_t unreduced = 0;
constexpr int64_t averaged = 1;

Tensor total_of(const Tensor& x) { return sum(x, iota(0, x.rank())); }

// Both have the scores' shape, but for one entry on the axis of classes.
struct Targets {
  Tensor classes;
  Tensor counts;  // false where the target is ignored
  Tensor weights;
  int64_t axis;
};

Targets targets_of(const Arguments& in, Shape scores) {
  const int64_t axis = scores.size() == 1 ? 0 : 1;
  scores.at(axis) = 1;
  const Tensor given = reshape(cast(in.raw("target"), DType::i64), scores);
  const Tensor counts = logical_not(equal(given, scalar_like(given, in.number("ignore_index"))));
  const Tensor classes = select(counts, given, scalar_like(given, 0));
  const Tensor weights = in.has("weight") ? gather(in["weight"], classes, 0) : in.constant(1);
  return {classes, counts, select(counts, weights, in.constant(0)), axis};
}

Results lower_likelihood(const Arguments& in) {
  const Tensor scores = in["self"];
  const auto [classes, counts, weights, axis] = targets_of(in, scores.shape());
  const Tensor losses =
      select(counts, -gather_elements(scores, classes, axis) * weights, in.constant(0));
  const int64_t reduction = in.integer("reduction");
  if (reduction == unreduced && scores.rank() > 1) return Tensors{losses, in.constant(0)};
  const Tensor weight = total_of(weights);
  return Tensors{reduction == averaged ? total_of(losses) / weight : total_of(losses), weight};
}

Results lower_likelihood_backward(const Arguments& in) {
  const Shape& shape = in.result().shape;
  const auto [classes, counts, weights, axis] = targets_of(in, shape);
  Tensor incoming = in["grad_output"];
  if (incoming.size() > 1) incoming = reshape(incoming, classes.shape());
  if (in.integer("reduction") == averaged) incoming = incoming / in["total_weight"];
  const Tensor gradients = select(counts, -incoming * weights, in.constant(0));
  return scatter_elements(in.zeros(shape), classes, gradients, axis, std::nullopt);
}

Results lower_squared_error(const Arguments& in) {
  const Tensor error = in["self"] - in["target"];
  const Tensor squares = error * error;
  if (in.integer("reduction") == unreduced) return squares;
  return in.integer("reduction") == averaged ? mean(squares, iota(0, squares.rank()))
                                             : total_of(squares);
}

Results lower_squared_error_backward(const Arguments& in) {
  const auto count =
      static_cast<double>(in.integer("reduction") == averaged ? in.raw("self").size() : 1);
  return (in["self"] - in["target"]) * in.constant(2 / count) * in["grad_output"];
}

}  // namespace

Rows loss_rows() {
  return {{"nll_loss_forward nll_loss2d_forward", "self target weight reduction ignore_index",
           lower_likelihood, InnerRounding::steps_and_sums, 2},
          {"nll_loss_backward nll_loss2d_backward",
           "grad_output -self target weight reduction ignore_index total_weight",
           lower_likelihood_backward},
          {"mse_loss", "self target reduction", lower_squared_error},
          {"mse_loss_backward", "grad_output self target reduction", lower_squared_error_backward}};
}

}  // namespace opdiff::aten
