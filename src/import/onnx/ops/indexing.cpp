#include "ops/movement/indexing.h"
#include "import/onnx/ops/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/selection.h"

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

using Scatter =
    std::function<Tensor(const Tensor&, const Tensor&, const Tensor&, std::optional<Reduce>)>;

Lowering scattering(Binding& node, const Scatter& scatter) {
  if (node.text("reduction", "none") != "mean")
    return [scatter, fold = fold_of(node)](const Operands& in) {
      return scatter(in[0], in[1], in[2], fold);
    };
  // The value that was there counts once, and integers round down.
  return [scatter](const Operands& in) {
    const auto ones = [](const Tensor& x) { return broadcast_to(scalar_like(x, 1), x.shape()); };
    const Tensor sums = scatter(in[0], in[1], in[2], Reduce::sum);
    const Tensor counts = scatter(ones(in[0]), in[1], ones(in[2]), Reduce::sum);
    return (is_float(sums.dtype()) ? sums : sums - floored_remainder(sums, counts)) / counts;
  };
}

Lowering bind_scatter_elements(Binding& node) {
  return scattering(
      node, [axis = node.integer("axis", 0)](const Tensor& x, const Tensor& indices,
                                             const Tensor& updates, std::optional<Reduce> fold) {
        return scatter_elements(x, indices, updates, axis, fold);
      });
}

Lowering bind_scatter_nd(Binding& node) { return scattering(node, scatter_nd); }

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

// With no axis, these work on the flattened tensor.
template <class Function>
Lowering along_optional_axis(Binding& node, Function apply) {
  return [apply, flattens = !node.has("axis"), axis = node.integer("axis", 0)](const Operands& in) {
    return apply(flattens ? reshape(in[0], {in[0].size()}) : in[0], axis, in);
  };
}

Lowering bind_compress(Binding& node) {
  return along_optional_axis(node, [](const Tensor& x, int64_t axis, const Operands& in) {
    return compress(x, in[1], axis);
  });
}

Lowering bind_unique(Binding& node) {
  for (const size_t output : {1, 2, 3}) node.yields(DType::i64, output);
  return along_optional_axis(
      node, [sorted = node.flag("sorted", true)](const Tensor& x, int64_t axis, const Operands&) {
        return unique(x, axis, sorted);
      });
}

Lowering bind_reverse_sequence(Binding& node) {
  const int64_t batch = node.integer("batch_axis", 1);
  if (batch < 0 || batch > 1 || node.integer("time_axis", 0) != 1 - batch)
    throw InputError("its two axes must be 0 and 1");
  return [batch](const Operands& in) {
    return reverse_starts(in[0], in.integers(1), batch, 1 - batch);
  };
}

Lowering bind_eye_like(Binding& node) {
  node.keeps_exact({0});
  if (node.has("dtype")) node.yields(dtype_from_code(node.integer("dtype")));
  return [diagonal = node.integer("k", 0)](const Operands& in) {
    return triangle(triangle(full(in[0].backend(), DType::i64, in[0].shape(), 1), diagonal, true),
                    diagonal, false);
  };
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
      {"Compress", Role::move, bind_compress},
      {"Unique", Role::general, bind_unique},
      {"ReverseSequence", Role::move, bind_reverse_sequence},
      {"EyeLike", Role::general, bind_eye_like},
  };
}

}  // namespace opdiff::onnx
