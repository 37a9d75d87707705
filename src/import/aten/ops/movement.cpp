// Ops that make, copy, join, pick and place elements.

#include "import/aten/op_table.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/indexing.h"
#include "ops/movement/layout.h"

namespace opdiff::aten {
namespace {

using namespace ops;

Row filled(std::string_view ops, double value) {
  return {ops, "-self", [value](const Arguments& in) { return in.constant(value); },
          InnerRounding::none};
}

Results lower_arange(const Arguments& in) {
  const Tensor counts = coordinates(in.backend(), in.result().shape, 0);
  const Tensor start = in.has("start") ? in["start"] : in.constant(0);
  const Tensor step = in.has("step") ? in["step"] : in.constant(1);
  return start + cast(counts, start.dtype()) * step;
}

Results lower_cat(const Arguments& in) {
  Tensors parts = in.list("tensors");
  // One of shape [0] may stand beside tensors of any shape.
  std::erase_if(parts, [](const Tensor& x) { return x.size() == 0; });
  return concat(parts, in.integer("dim"));
}

Results lower_flip(const Arguments& in) {
  Tensor x = with_an_axis(in.raw("self"));
  for (const int64_t axis : in.integers("dims")) x = flip(x, axis);
  return x;
}

Results lower_repeat(const Arguments& in) {
  const Ints repeats = in.integers("repeats");
  Tensor x = in.raw("self");
  while (x.rank() < std::ssize(repeats)) x = insert_axis(x, 0);
  return tile(x, repeats);
}

// The amounts come in pairs, from the last axis back.
Results lower_pad(const Arguments& in) {
  const Tensor x = in["self"];
  const Ints amounts = in.integers("pad");
  if (std::ssize(amounts) > 2 * x.rank()) throw OpError("it pads more axes than there are");
  Ints before(x.rank(), 0);
  Ints after(x.rank(), 0);
  for (size_t pair = 0; pair < amounts.size() / 2; ++pair) {
    before[before.size() - 1 - pair] = amounts[2 * pair];
    after[after.size() - 1 - pair] = amounts[2 * pair + 1];
  }
  return pad(x, before, after, PadMode::constant, in["value"]);
}

// The tensors in brackets after a tensor: x[a, :, b].
class Indexing {
 public:
  Indexing(const Tensors& given, int64_t rank) {
    Tensors indices;
    Ints free;
    int64_t axis = 0;
    for (const Tensor& index : given) {
      if (!index) {
        free.push_back(axis++);
        continue;
      }
      const Tensor rows = index.dtype() == DType::boolean ? nonzero(index) : insert_axis(index, 0);
      for (int64_t row = 0; row < rows.size(0); ++row) {
        indices.push_back(entry(rows, 0, row));
        picks_ = broadcast_shapes(picks_, indices.back().shape());
        order_.push_back(axis++);
      }
    }
    if (order_.empty() || axis > rank) throw OpError("its indices do not fit {} axes", rank);
    // Where the indexed axes are neighbours, what they pick takes their place. Else it comes first.
    if (order_.back() - order_.front() + 1 == std::ssize(order_)) leading_ = order_.front();
    for (Tensor& index : indices) index = broadcast_to(index, picks_);
    tuples_ = stack(indices, -1);
    order_ = join(join(order_, free), iota(axis, rank));
  }

  Tensor read(const Tensor& x) const {
    const Tensor picked = gather_nd(permute(x, order_), tuples_, 0);
    return permute(picked, swapping(std::ssize(picks_), leading_, picked.rank()));
  }

  Tensor write(const Tensor& x, const Tensor& values, std::optional<Reduce> fold) const {
    const Tensor turned = permute(x, order_);
    const IntSpan rest = IntSpan(turned.shape()).subspan(tuples_.size(-1));
    const Shape shape = join(join(rest.first(leading_), picks_), rest.subspan(leading_));
    Tensor updates = values;
    while (updates.rank() > std::ssize(shape)) updates = entry(updates, 0, 0);
    updates = permute(broadcast_to(updates, shape),
                      swapping(leading_, std::ssize(picks_), std::ssize(shape)));
    Ints back(order_.size());
    for (size_t at = 0; at < back.size(); ++at) back[order_[at]] = static_cast<int64_t>(at);
    return permute(scatter_nd(turned, tuples_, updates, fold), back);
  }

 private:
  // The order in which the first two groups of axes, of these sizes, change places.
  static Ints swapping(int64_t first, int64_t second, int64_t rank) {
    return join(join(iota(first, first + second), iota(0, first)), iota(first + second, rank));
  }

  Ints order_;  // the indexed axes first
  Shape picks_;
  Tensor tuples_;
  int64_t leading_ = 0;  // axes before the picks
};

Results lower_index_put(const Arguments& in) {
  const Tensor x = in["self"];
  const auto fold = in.flag("accumulate") ? std::optional(Reduce::sum) : std::nullopt;
  return Indexing(in.raw_list("indices"), x.rank()).write(x, in["values"], fold);
}

Tensor scattered(const Arguments& in, std::optional<Reduce> fold) {
  const Tensor index = with_an_axis(in.raw("index"));
  if (index.size() == 0) return in["self"];
  Tensor updates =
      in.has("src") ? with_an_axis(in["src"]) : broadcast_to(in["value"], index.shape());
  for (int64_t axis = 0; axis < index.rank(); ++axis)
    updates = narrow(updates, axis, 0, index.size(axis));
  return scatter_elements(with_an_axis(in["self"]), index, updates, in.integer("dim"), fold);
}

Results lower_embedding_backward(const Arguments& in) {
  const Tensor indices = reshape(in.raw("indices"), {in.raw("indices").size()});
  const Shape& shape = in.result().shape;
  Tensor rows = reshape(in["grad_output"], {indices.size(), shape.at(1)});
  const Tensor is_padding = equal(indices, scalar_like(indices, in.number("padding_idx")));
  rows = select(insert_axis(is_padding, 1), scalar_like(rows, 0), rows);
  const Ints places = indices.download().values<int64_t>();
  const Tensor sums = scatter_rows(in.zeros(shape), places, rows, Reduce::sum);
  if (!in.flag("scale_grad_by_freq")) return sums;
  const Tensor counts =
      scatter_rows(in.zeros({shape[0], 1}), places,
                   broadcast_to(in.constant(1), {indices.size(), 1}), Reduce::sum);
  return sums / maximum(counts, in.constant(1));
}

Results lower_slice_backward(const Arguments& in) {
  const Tensor whole = clone(in.zeros(in.result().shape));
  const int64_t axis = in.integer("dim");
  copy_into(in.has("index")
                ? entry(whole, axis, resolve_index(in.integer("index"), whole.size(axis)))
                : slice(whole, axis, in.integer("start"), in.integer("end"), in.integer("step")),
            in["grad_output"]);
  return whole;
}

}  // namespace

Rows movement_rows() {
  using In = const Arguments&;
  using enum InnerRounding;
  return {
      {"clone _to_copy", "self", [](In in) { return in.raw("self"); }, none},
      {"copy", "-self src", [](In in) { return in["src"]; }, none},
      filled("zero zeros zeros_like new_zeros", 0),
      filled("ones ones_like new_ones", 1),
      {"full full_like new_full", "-self fill_value", [](In in) { return in["fill_value"]; }, none},
      {"fill", "-self value", [](In in) { return in["value"]; }, none},
      {"scalar_tensor", "s", [](In in) { return in["s"]; }, none},
      {"arange", "start -end step", lower_arange},
      {"cat", "tensors dim", lower_cat, none},
      {"stack", "tensors dim", [](In in) { return stack(in.list("tensors"), in.integer("dim")); },
       none},
      {"flip", "self dims", lower_flip},
      {"repeat", "self repeats", lower_repeat},
      {"constant_pad_nd", "self pad value", lower_pad, none},
      {"tril", "self diagonal",
       [](In in) { return triangle(in["self"], in.integer("diagonal"), false); }},
      {"triu", "self diagonal",
       [](In in) { return triangle(in["self"], in.integer("diagonal"), true); }},
      {"embedding", "weight indices -padding_idx -scale_grad_by_freq -sparse",
       [](In in) { return gather(in.raw("weight"), in.raw("indices"), 0); }},
      {"index_select", "self index dim",
       [](In in) {
         return gather(with_an_axis(in.raw("self")), in.raw("index"), in.integer("dim"));
       }},
      {"gather", "self index dim -sparse_grad",
       [](In in) {
         return gather_elements(with_an_axis(in.raw("self")), with_an_axis(in.raw("index")),
                                in.integer("dim"));
       }},
      {"index", "self indices",
       [](In in) {
         return Indexing(in.raw_list("indices"), in.raw("self").rank()).read(in.raw("self"));
       }},
      // These add into the result itself, and so in its type.
      {"index_put _index_put_impl", "self values indices accumulate -unsafe", lower_index_put,
       steps_and_sums},
      {"scatter", "self src value index dim", [](In in) { return scattered(in, std::nullopt); },
       none},
      {"scatter_add", "self src index dim", [](In in) { return scattered(in, Reduce::sum); },
       steps_and_sums},
      {"embedding_dense_backward",
       "grad_output indices -num_weights padding_idx scale_grad_by_freq", lower_embedding_backward,
       steps_and_sums},
      {"slice_backward select_backward", "grad_output -input_sizes dim start end step index",
       lower_slice_backward}};
}

}  // namespace opdiff::aten
