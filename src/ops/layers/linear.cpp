#include "ops/layers/linear.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "core/error.h"
#include "ops/math/arithmetic.h"
#include "ops/math/reduction.h"
#include "ops/movement/indexing.h"
#include "ops/movement/layout.h"

namespace opdiff::ops {
namespace {

// A label is a letter, or a negative number for an axis of the ellipsis, counted from its end.
struct Term {
  Tensor tensor;
  Ints labels;

  bool has(int64_t label) const { return std::ranges::count(labels, label) > 0; }
  int64_t axis(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
};

Ints parse_labels(std::string_view text, int64_t ellipsis_axes) {
  Ints labels;
  while (!text.empty()) {
    if (text.starts_with("...")) {
      labels = join(labels, iota(-ellipsis_axes, 0));
      text.remove_prefix(3);
    } else if (std::isalpha(static_cast<unsigned char>(text[0])) != 0) {
      labels.push_back(text[0]);
      text.remove_prefix(1);
    } else {
      throw OpError("its equation has a stray \"{}\"", text[0]);
    }
  }
  return labels;
}

// A repeated label takes the diagonal.
Term read_term(std::string_view text, const Tensor& x) {
  const Ints labels = parse_labels(text, x.rank() - std::ssize(parse_labels(text, 0)));
  if (std::ssize(labels) != x.rank()) {
    throw OpError("\"{}\" does not fit shape {}", text, to_string(x.shape()));
  }
  Term term;
  Shape shape;
  Ints strides;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!term.has(labels[axis])) {
      term.labels.push_back(labels[axis]);
      shape.push_back(x.size(axis));
      strides.push_back(0);
    }
    const int64_t merged = term.axis(labels[axis]);
    if (shape[merged] != x.size(axis)) throw OpError("\"{}\" asks for an uneven diagonal", text);
    strides[merged] += x.strides()[axis];
  }
  term.tensor = x.restrided(shape, strides);
  return term;
}

// Sums over the other labels, and puts the axes in the order of `labels`.
Tensor arranged(const Term& term, const Ints& labels) {
  Ints order;
  for (const int64_t label : labels) order.push_back(term.axis(label));
  for (const int64_t label : term.labels) {
    if (std::ranges::count(labels, label) == 0) order.push_back(term.axis(label));
  }
  const Ints summed = iota(std::ssize(labels), term.tensor.rank());
  return squeeze(sum(permute(term.tensor, order), summed), summed);
}

Term contract(const Term& a, const Term& b, const Ints& needed) {
  Ints batch;
  Ints rows;
  Ints inner;
  Ints columns;
  const auto is_needed = [&](int64_t label) { return std::ranges::count(needed, label) > 0; };
  for (const int64_t label : a.labels) {
    if (b.has(label)) (is_needed(label) ? batch : inner).push_back(label);
    if (!b.has(label) && is_needed(label)) rows.push_back(label);
  }
  std::ranges::copy_if(b.labels, std::back_inserter(columns),
                       [&](int64_t label) { return !a.has(label) && is_needed(label); });
  const auto sizes = [](const Term& term, const Ints& labels) {
    Shape shape;
    for (const int64_t label : labels) shape.push_back(term.tensor.size(term.axis(label)));
    return shape;
  };
  const Shape depth = broadcast_shapes(sizes(a, inner), sizes(b, inner));
  const auto matrices = [&](const Term& term, const Ints& own) {
    const Shape outer = sizes(term, batch);
    const Tensor x = broadcast_to(arranged(term, join(join(batch, own), inner)),
                                  join(join(outer, sizes(term, own)), depth));
    return reshape(x, join(outer, Ints{element_count(sizes(term, own)), element_count(depth)}));
  };
  const Tensor product = matmul(matrices(a, rows), transposed(matrices(b, columns)));
  const Shape shape =
      join(IntSpan(product.shape()).first(batch.size()), join(sizes(a, rows), sizes(b, columns)));
  return {reshape(product, shape), join(batch, join(rows, columns))};
}

// With no arrow, the output has the ellipsis and then the letters that occur once, sorted.
std::string implicit_output(std::string_view inputs) {
  std::string letters;
  std::ranges::copy_if(inputs, std::back_inserter(letters), [&](char c) {
    return c != ',' && c != '.' && std::ranges::count(inputs, c) == 1;
  });
  std::ranges::sort(letters);
  return "..." + letters;
}

}  // namespace

Tensor transposed(const Tensor& x) { return move_axis(x, -1, -2); }

Tensor matrix_product(const Tensor& a, const Tensor& b) {
  if (b.rank() == 1) return entry(matrix_product(a, insert_axis(b, 1)), -1, 0);
  if (a.rank() == 1) return entry(matrix_product(insert_axis(a, 0), b), -2, 0);
  const Tensor whole = whole_product(a, b, 1, {}, 0);
  return whole ? whole : matmul(a, b);
}

Tensor einsum(std::string_view equation, std::span<const Tensor> operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow);
  if (std::ranges::count(inputs, ',') + 1 != std::ssize(operands)) {
    throw OpError("\"{}\" does not take {} operands", equation, operands.size());
  }
  std::vector<Term> terms;
  int64_t ellipsis_axes = 0;
  size_t start = 0;
  for (const Tensor& operand : operands) {
    const size_t end = inputs.find(',', start);
    terms.push_back(read_term(inputs.substr(start, end - start), operand));
    for (const int64_t label : terms.back().labels) ellipsis_axes = std::max(ellipsis_axes, -label);
    start = end + 1;
  }
  const Ints output = parse_labels(
      arrow == std::string::npos ? implicit_output(inputs) : text.substr(arrow + 2), ellipsis_axes);

  Term result = terms.front();
  for (size_t next = 1; next < terms.size(); ++next) {
    Ints needed = output;
    for (const Term& later : std::span(terms).subspan(next + 1))
      needed = join(needed, later.labels);
    result = contract(result, terms[next], needed);
  }
  return arranged(result, output);
}

Tensor grouped_product(const Tensor& x, const Tensor& matrices, const Tensor& choices) {
  if (x.rank() != 2 || matrices.rank() != 3 || choices.rank() != 2 || choices.size(0) != x.size(0))
    throw OpError("choices {} do not fit {} and {}", to_string(choices.shape()),
                  to_string(x.shape()), to_string(matrices.shape()));
  std::map<int64_t, Ints> places;
  int64_t count = 0;
  for (const int64_t choice : choices.download().values<int64_t>())
    places[choice].push_back(count++);
  Tensors products{full(x.backend(), x.dtype(), {0, matrices.size(2)}, 0)};
  Ints order(count);
  count = 0;
  for (const auto& [choice, group] : places) {
    Ints rows;
    for (const int64_t place : group) {
      order[place] = count++;
      rows.push_back(place / choices.size(1));
    }
    products.push_back(matmul(take(x, 0, std::move(rows)), entry(matrices, 0, choice)));
  }
  return reshape(take(concat(products, 0), 0, std::move(order)),
                 join(choices.shape(), Ints{matrices.size(2)}));
}

// Gaussian elimination, on the largest pivot of each column.
Tensor determinant(const Tensor& x) {
  if (x.size(-1) != x.size(-2)) throw OpError("{} holds no square matrices", to_string(x.shape()));
  const Shape batch(x.shape().begin(), x.shape().end() - 2);
  Tensor rest = reshape(x, {element_count(batch), x.size(-1), x.size(-1)});
  Tensor product = full(x.backend(), x.dtype(), {rest.size(0), 1, 1}, 1);
  for (int64_t size = x.size(-1); size > 0; --size) {
    const Tensor best = reduce_axis(Reduce::arg_maximum, abs(narrow(rest, 2, 0, 1)), 1);
    const Tensor row = gather_elements(rest, broadcast_to(best, {rest.size(0), 1, size}), 1);
    const Tensor pivot = narrow(row, 2, 0, 1);
    product = product * select(best > 0, -pivot, pivot);
    const Tensor swapped =
        select(equal(coordinates(x.backend(), rest.shape(), 1), best), narrow(rest, 1, 0, 1), rest);
    const Tensor below = narrow(swapped, 1, 1, size - 1);
    const Tensor factors = select(logical_not(pivot), pivot, narrow(below, 2, 0, 1) / pivot);
    rest = narrow(below - factors * row, 2, 1, size - 1);
  }
  return reshape(product, batch);
}

}  // namespace opdiff::ops
