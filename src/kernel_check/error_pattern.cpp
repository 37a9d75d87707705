#include "kernel_check/error_pattern.h"

#include <algorithm>
#include <numeric>

namespace opdiff {
namespace {

// Six axes have 720 orders.
constexpr size_t most_permuted_axes = 6;
// A few of the values that a fault leaves are right by chance, or by the bound's width.
constexpr double nearly_all = 0.9;

bool agrees_at(const BoundedResult& x, int64_t got_at, int64_t expected_at) {
  return error_over_bound(x.got.at<double>(got_at), x.expected.at<double>(expected_at),
                          x.radii.at<double>(expected_at)) <= 1;
}

struct Spread {
  int64_t first = -1;
  bool only_borders = true;  // of the last two axes
  bool all_zero = true;
  std::vector<std::vector<bool>> hit;  // for each index of each axis
};

Spread spread_of(const BoundedResult& bounded, const BoundErrors& errors) {
  const Shape& shape = errors.shape;
  Spread spread{.only_borders = shape.size() > 2 && std::ranges::min(IntSpan(shape).last(2)) > 4};
  for (const int64_t size : shape) spread.hit.emplace_back(size);
  Ints index(shape.size());
  const auto at_end = [&](size_t axis) { return index[axis] % (shape[axis] - 1) == 0; };
  for (int64_t at = 0; at < errors.size; ++at, next_index(index, shape)) {
    if (agrees_at(bounded, at, at)) continue;
    if (spread.first < 0) spread.first = at;
    spread.all_zero &= bounded.got.at<double>(at) == 0;
    spread.only_borders =
        spread.only_borders && (at_end(shape.size() - 1) || at_end(shape.size() - 2));
    for (size_t axis = 0; axis < shape.size(); ++axis) spread.hit[axis][index[axis]] = true;
  }
  // Integers too long for a double can hide from the test above.
  if (spread.first < 0) spread.first = errors.worst;
  return spread;
}

// Whether the wrong elements nearly fill a box that is less than the tensor.
bool find_box(const Spread& spread, const BoundErrors& errors, fact::ErrorPlace& place) {
  int64_t volume = 1;
  for (const std::vector<bool>& hit : spread.hit) {
    place.box_begin.push_back(std::find(hit.begin(), hit.end(), true) - hit.begin());
    place.box_end.push_back(hit.rend() - std::find(hit.rbegin(), hit.rend(), true));
    volume *= place.box_end.back() - place.box_begin.back();
  }
  return volume != errors.size && 4 * errors.outside >= volume;
}

fact::ErrorPlace place_of_errors(const Spread& spread, const BoundErrors& errors,
                                 bool is_matrix_product) {
  using enum fact::ErrorPlace::Pattern;
  fact::ErrorPlace place{.first = unravel(spread.first, errors.shape)};
  if (errors.outside < 3) return place;
  const auto outside = static_cast<double>(errors.outside);
  const auto size = static_cast<double>(errors.size);
  const auto tail = static_cast<double>(errors.size - spread.first);
  if (outside >= nearly_all * size && tail >= 0.99 * size) {
    place.pattern = everywhere;
  } else if (outside >= nearly_all * tail) {
    place.has_gaps = outside != tail;
    if (is_matrix_product && errors.shape.size() > 2)
      place.product = spread.first / element_count(IntSpan(errors.shape).last(2));
    place.pattern = place.product > 0 ? from_product : from_first;
  } else if (find_box(spread, errors, place)) {
    place.pattern = box;
  } else if (spread.only_borders && !is_matrix_product) {
    place.pattern = borders;
  }
  return place;
}

Shape in_order(const Shape& shape, const Ints& order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

// Whether `agrees(place in the transposed array, place in the array)` holds for every element.
template <class Agrees>
bool holds_transposed(const Shape& shape, const Ints& order, Agrees agrees) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  const Shape sizes = in_order(shape, order);
  const Ints steps = in_order(strides, order);
  Ints index(shape.size());
  const int64_t count = element_count(shape);
  for (int64_t at = 0; at < count; ++at, next_index(index, sizes)) {
    if (!agrees(at, std::inner_product(index.begin(), index.end(), steps.begin(), int64_t{0})))
      return false;
  }
  return true;
}

// Between NCHW and NHWC.
bool is_usual_order(const Ints& order) {
  return order == Ints{0, 2, 3, 1} || order == Ints{0, 3, 1, 2};
}

// With axes of size 1 several orders fit, and the usual ones say the most.
std::vector<Ints> orders_to_try(size_t rank) {
  std::vector<Ints> orders;
  Ints order = iota(0, static_cast<int64_t>(rank));
  while (std::ranges::next_permutation(order).found) orders.push_back(order);
  std::ranges::stable_partition(orders, is_usual_order);
  return orders;
}

}  // namespace

fact::Evidence find_error_pattern(const BoundedResult& bounded, const BoundErrors& errors,
                                  bool is_matrix_product,
                                  std::optional<fact::LowerPrecision> fits) {
  if (errors.outside == 0) return fact::WrongShape{bounded.got.shape, errors.shape};
  const Spread spread = spread_of(bounded, errors);
  return fact::OutsideBound{
      .shape = errors.shape,
      .count = errors.outside,
      .place = place_of_errors(spread, errors, is_matrix_product),
      .all_nan = errors.nan == errors.outside,
      .all_zero = spread.all_zero,
      .worst = {unravel(errors.worst, errors.shape), errors.expected, errors.got},
      .radius = errors.radius,
      .fits = fits};
}

std::optional<fact::Permutation> find_permutation(const BoundedResult& bounded) {
  const Shape& shape = bounded.expected.shape;
  const Shape& given = bounded.got.shape;
  if (shape.size() < 2 || shape.size() > most_permuted_axes ||
      bounded.got.size() != bounded.expected.size())
    return {};
  const auto written = [&](int64_t got, int64_t right) { return agrees_at(bounded, got, right); };
  const auto read = [&](int64_t right, int64_t got) { return agrees_at(bounded, got, right); };
  const std::vector<Ints> orders = orders_to_try(shape.size());
  for (const Ints& order : orders) {
    if ((given != shape && given != in_order(shape, order)) ||
        !holds_transposed(shape, order, written))
      continue;
    return fact::Permutation{order, false};
  }
  for (const Ints& order : orders) {
    if (given != shape || !holds_transposed(shape, order, read)) continue;
    return fact::Permutation{order, true};
  }
  return {};
}

}  // namespace opdiff
