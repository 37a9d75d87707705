#include "backend/primitives.h"
#include "onnx/op_table.h"
#include "ops/indexing.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

std::optional<Reduce> fold_of(Binding& node) {
  return node.choice<std::optional<Reduce>>("reduction", {{"none", std::nullopt},
                                                          {"add", Reduce::sum},
                                                          {"mul", Reduce::product},
                                                          {"min", Reduce::minimum},
                                                          {"max", Reduce::maximum}});
}

Lowering bind_gather(Binding& node) {
  const int64_t axis = node.integer("axis", 0);
  node.looks_up(axis);
  return [axis](const Operands& in) { return gather(in[0], in[1], axis); };
}

Lowering bind_gather_elements(Binding& node) {
  const int64_t axis = node.integer("axis", 0);
  node.looks_up(axis);
  return [axis](const Operands& in) { return gather_elements(in[0], in[1], axis); };
}

Lowering bind_gather_nd(Binding& node) {
  return [batch_axes = node.integer("batch_dims", 0)](const Operands& in) {
    return gather_nd(in[0], in[1], batch_axes);
  };
}

Lowering bind_scatter_elements(Binding& node) {
  return [axis = node.integer("axis", 0), fold = fold_of(node)](const Operands& in) {
    return scatter_elements(in[0], in[1], in[2], axis, fold);
  };
}

Lowering bind_scatter_nd(Binding& node) {
  return
      [fold = fold_of(node)](const Operands& in) { return scatter_nd(in[0], in[1], in[2], fold); };
}

Lowering bind_top_k(Binding& node) {
  const int64_t axis = node.integer("axis", -1);
  const bool largest = node.flag("largest", true);
  const int64_t fixed_count = node.opset() < 10 ? node.integer("k") : -1;
  // Any order will do when it is not asked for.
  node.ignore("sorted");
  node.yields(DType::i64, 1);
  node.ranks({axis, 1});
  return [=](const Operands& in) {
    const int64_t count = fixed_count < 0 ? in.scalar<int64_t>(1) : fixed_count;
    const Tensor indices = top_indices(in[0], axis, count, largest);
    return Tensors{gather_elements(in[0], indices, axis), indices};
  };
}

Lowering bind_nonzero(Binding& node) {
  node.yields(DType::i64);
  return [](const Operands& in) { return nonzero(in[0]); };
}

Lowering bind_one_hot(Binding& node) {
  node.yields(node.input_type(2));
  node.keeps_exact({0, 1});
  return [axis = node.integer("axis", -1)](const Operands& in) {
    const Tensor values = reshape(in[2], {2});
    return select(one_hot(in[0], in.scalar<int64_t>(1), axis), entry(values, 0, 1),
                  entry(values, 0, 0));
  };
}

Lowering bind_trilu(Binding& node) {
  return [upper = node.flag("upper", true)](const Operands& in) {
    return triangle(in[0], in.has(1) ? in.scalar<int64_t>(1) : 0, upper);
  };
}

Lowering bind_range(Binding& node) {
  // The bounds fix the result's length.
  node.keeps_exact({0, 1, 2});
  node.ignore("stash_type");
  return [](const Operands& in) { return range(in[0], in[1], in[2]); };
}

}  // namespace

OpRows indexing_ops() {
  return {
      {"Gather", Role::move, bind_gather},
      {"GatherElements", Role::move, bind_gather_elements},
      {"GatherND", Role::move, bind_gather_nd},
      {"Scatter", Role::general, bind_scatter_elements},
      {"ScatterElements", Role::general, bind_scatter_elements},
      {"ScatterND", Role::general, bind_scatter_nd},
      {"TopK", Role::general, bind_top_k},
      {"NonZero", Role::general, bind_nonzero},
      {"OneHot", Role::general, bind_one_hot},
      {"Trilu", Role::general, bind_trilu},
      {"Range", Role::general, bind_range},
  };
}

}  // namespace opdiff::onnx
