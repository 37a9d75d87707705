#include <algorithm>
#include <map>

#include "import/tensorflow/ops/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/indexing.h"

namespace opdiff::tf {
namespace {

using namespace ops;

// Each entry of the first `batch` axes has indices of its own.
Tensor gather_in_batches(const Tensor& x, const Tensor& indices, int64_t axis, int64_t batch) {
  if (batch == 0) return gather(x, indices, axis);
  if (x.size(0) != indices.size(0)) {
    throw OpError("indices {} do not fit {}", to_string(indices.shape()), to_string(x.shape()));
  }
  Tensors rows;
  for (int64_t row = 0; row < x.size(0); ++row) {
    rows.push_back(
        gather_in_batches(entry(x, 0, row), entry(indices, 0, row), axis - 1, batch - 1));
  }
  return stack(rows, 0);
}

Lowering bind_gather(Binding& node) {
  node.yields(node.input_type(0));
  node.looks_up(node.constant_integer(2).value_or(0));
  return [given = node.integer("batch_dims", 0)](const Operands& in) {
    const int64_t batch = given < 0 ? given + in[1].rank() : given;
    const int64_t axis = resolve_axis(in.has(2) ? in.scalar<int64_t>(2) : batch, in[0].rank());
    if (batch < 0 || batch > axis) throw OpError("axis {} lies among the batch's", axis);
    return gather_in_batches(in[0], non_negative(in[1]), axis, batch);
  };
}

Bind scattering(std::optional<Reduce> fold, double sign = 1) {
  return plain([=](const Operands& in) {
    return scatter_nd(in[0], non_negative(in[1]), in[2] * sign, fold);
  });
}

Results scatter_into_zeros(const Operands& in) {
  const Tensor zeros = broadcast_to(scalar_like(in[1], 0), in.integers(2));
  return scatter_nd(zeros, non_negative(in[0]), in[1], Reduce::sum);
}

// Folds the slices of `data` into the rows that `indices` names. A negative index drops its slice.
Tensor into_rows(const Tensor& table, const Tensor& indices, const Tensor& data,
                 std::optional<Reduce> fold) {
  const Ints all = indices.download().values<int64_t>();
  Ints kept = iota(0, std::ssize(all));
  std::erase_if(kept, [&](int64_t at) { return all[at] < 0; });
  Ints rows;
  for (const int64_t at : kept) rows.push_back(all[at]);
  const int64_t width = element_count(IntSpan(table.shape()).subspan(1));
  const Tensor slices = take(reshape(data, {indices.size(), width}), 0, kept);
  return reshape(scatter_rows(reshape(table, {table.size(0), width}), rows, slices, fold),
                 table.shape());
}

// The update of a variable's rows may be one number for them all.
Bind writing_rows(std::optional<Reduce> fold, double sign = 1) {
  return plain([=](const Operands& in) {
    if (in[0].rank() == 0) throw OpError("a scalar has no rows");
    const Shape shape = join(in[1].shape(), IntSpan(in[0].shape()).subspan(1));
    return into_rows(in[0], non_negative(in[1]), broadcast_to(in[2] * sign, shape), fold);
  });
}

// In the order in which they first occur.
Lowering bind_unique(Binding& node) {
  if (is_float(node.input_type(0))) throw UnsupportedError("floats");
  node.yields(node.type("out_idx", DType::i32), 1);
  return [](const Operands& in) {
    std::map<int64_t, int64_t> places;
    Ints values;
    Ints indices;
    for (const int64_t value : in.integers(0)) {
      const auto [place, is_new] = places.emplace(value, std::ssize(values));
      if (is_new) values.push_back(value);
      indices.push_back(place->second);
    }
    return Tensors{index_tensor(in[0].backend(), {std::ssize(values)}, values),
                   index_tensor(in[0].backend(), {std::ssize(indices)}, indices)};
  };
}

Tensor empty_rows(int64_t count, const Tensor& indices, const Tensor& data) {
  if (indices.rank() > data.rank()) {
    throw OpError("indices {} do not fit {}", to_string(indices.shape()), to_string(data.shape()));
  }
  return broadcast_to(scalar_like(data, 0),
                      join(Ints{count}, IntSpan(data.shape()).subspan(indices.rank())));
}

Results segment_sum(const Operands& in) {
  return into_rows(empty_rows(in.scalar<int64_t>(2), in[1], in[0]), in[1], in[0], Reduce::sum);
}

// It takes several sets of indices, and then as many of data.
Results stitch(const Operands& in) {
  const size_t count = in.all().size() / 2;
  int64_t last = -1;
  for (size_t part = 0; part < count; ++part) {
    for (const int64_t index : in.integers(part)) last = std::max(last, index);
  }
  Tensor result = empty_rows(last + 1, in[0], in[count]);
  for (size_t part = 0; part < count; ++part)
    result = into_rows(result, in[part], in[count + part], std::nullopt);
  return result;
}

Lowering bind_one_hot(Binding& node) {
  return [axis = node.integer("axis", -1)](const Operands& in) {
    const Tensor hot = one_hot(in[0], in.scalar<int64_t>(1), axis);
    // Here a negative index matches nothing.
    return select(minimum(hot, insert_axis(in[0], axis) > -1), in[2], in[3]);
  };
}

Lowering bind_top_k(Binding& node) {
  node.ignore("sorted");
  node.yields(node.type("index_type", DType::i32), 1);
  node.ranks({-1, 1});
  return [](const Operands& in) {
    const Tensor indices = top_indices(in[0], -1, in.scalar<int64_t>(1), true);
    return Tensors{gather_elements(in[0], indices, -1), indices};
  };
}

Results in_top_k(const Operands& in) {
  const Tensor wanted = gather_elements(in[0], insert_axis(non_negative(in[1]), 1), 1);
  const Tensor better = reduce_axis(Reduce::sum, cast(wanted < in[0], DType::i64), 1);
  return entry(better < in[2], 1, 0);
}

Results band(const Operands& in) {
  const auto lower = in.scalar<int64_t>(1);
  const auto upper = in.scalar<int64_t>(2);
  const Tensor x = lower < 0 ? in[0] : triangle(in[0], -lower, true);
  return upper < 0 ? x : triangle(x, upper, false);
}

}  // namespace

OpRows indexing_ops() {
  using In = const Operands&;
  return {
      {"Gather", Role::move, bind_gather, "Tparams Tindices"},
      {"GatherV2", Role::move, bind_gather, "Tparams Tindices Taxis"},
      {"ResourceGather", Role::move, bind_gather, "dtype Tindices"},
      {"GatherNd", Role::move,
       plain([](In in) { return gather_nd(in[0], non_negative(in[1]), 0); }), "Tparams Tindices"},
      {"ScatterNd", Role::sum, plain(scatter_into_zeros), "T Tindices"},
      {"TensorScatterUpdate ScatterNdUpdate ResourceScatterNdUpdate", Role::general,
       scattering(std::nullopt), "T Tindices"},
      {"TensorScatterAdd ScatterNdAdd ResourceScatterNdAdd", Role::sum, scattering(Reduce::sum),
       "T Tindices"},
      {"TensorScatterSub ScatterNdSub ResourceScatterNdSub", Role::sum, scattering(Reduce::sum, -1),
       "T Tindices"},
      {"ScatterUpdate ResourceScatterUpdate", Role::general, writing_rows(std::nullopt),
       "Tindices"},
      {"ScatterAdd ResourceScatterAdd", Role::sum, writing_rows(Reduce::sum), "Tindices"},
      {"ScatterSub ResourceScatterSub", Role::sum, writing_rows(Reduce::sum, -1), "Tindices"},
      {"Unique", Role::general, bind_unique, "T", "y idx"},
      {"UnsortedSegmentSum", Role::sum, plain(segment_sum), "T Tindices"},
      {"DynamicStitch", Role::general, plain(stitch)},
      {"OneHot", Role::general, bind_one_hot},
      {"Where", Role::general,
       yielding(DType::i64, [](In in) { return move_axis(nonzero(in[0]), 0, 1); }), ""},
      {"TopKV2", Role::general, bind_top_k, "T", "values indices"},
      {"InTopKV2", Role::general, yielding(DType::boolean, in_top_k), ""},
      {"MatrixBandPart", Role::general, plain(band)},
  };
}

}  // namespace opdiff::tf
