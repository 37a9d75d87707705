#include "kernel_check/error_pattern.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/text.h"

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

// "[:,3,0:2]", if the wrong elements nearly fill a box that is less than the tensor.
std::string box_of(const Spread& spread, const BoundErrors& errors) {
  std::vector<std::string> ranges;
  int64_t volume = 1;
  for (const std::vector<bool>& hit : spread.hit) {
    const int64_t begin = std::find(hit.begin(), hit.end(), true) - hit.begin();
    const int64_t end = hit.rend() - std::find(hit.rbegin(), hit.rend(), true);
    volume *= end - begin;
    ranges.push_back(end - begin == 1 ? std::to_string(begin) : fmt::format("{}:{}", begin, end));
    if (end - begin == std::ssize(hit)) ranges.back() = ":";
  }
  if (volume == errors.size || 4 * errors.outside < volume) return {};
  return fmt::format("[{}]", fmt::join(ranges, ","));
}

std::string place_of_errors(const Spread& spread, const BoundErrors& errors,
                            bool is_matrix_product) {
  const std::string first = to_string(unravel(spread.first, errors.shape));
  if (errors.outside < 3) return "the first at " + first;
  const auto tail = static_cast<double>(errors.size - spread.first);
  if (static_cast<double>(errors.outside) >= nearly_all * static_cast<double>(errors.size) &&
      tail >= 0.99 * static_cast<double>(errors.size))
    return "all over the tensor";
  const std::string box = box_of(spread, errors);
  if (static_cast<double>(errors.outside) >= nearly_all * tail) {
    const char* share = errors.outside == errors.size - spread.first ? "all" : "nearly all";
    if (is_matrix_product && errors.shape.size() > 2) {
      const int64_t product = spread.first / element_count(IntSpan(errors.shape).last(2));
      if (product > 0) return fmt::format("{} from product {} on", share, product);
    }
    return fmt::format("{} from {} on", share, first);
  }
  if (!box.empty()) return "all within " + box;
  if (spread.only_borders && !is_matrix_product) return "all at the borders of the last two axes";
  return "the first at " + first;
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

std::string name_of_order(const Ints& order) {
  if (order == Ints{0, 2, 3, 1}) return ": NHWC where the graph has NCHW";
  if (order == Ints{0, 3, 1, 2}) return ": NCHW where the graph has NHWC";
  return {};
}

// With axes of size 1 several orders fit, and the usual ones say the most.
std::vector<Ints> orders_to_try(size_t rank) {
  std::vector<Ints> orders;
  Ints order = iota(0, static_cast<int64_t>(rank));
  while (std::ranges::next_permutation(order).found) orders.push_back(order);
  std::ranges::stable_partition(orders, [](const Ints& x) { return !name_of_order(x).empty(); });
  return orders;
}

}  // namespace

std::string describe_errors(const BoundedResult& bounded, const BoundErrors& errors,
                            bool is_matrix_product) {
  if (errors.outside == 0) {
    return fmt::format("its result should have shape {}, but has {}", to_string(errors.shape),
                       to_string(bounded.got.shape));
  }
  const Spread spread = spread_of(bounded, errors);
  std::string text =
      fmt::format("{} of {} {} outside the rounding-error bound", errors.outside,
                  counted(errors.size, "result"), errors.outside == 1 ? "is" : "are");
  if (errors.outside > 1) {
    text += ", " + place_of_errors(spread, errors, is_matrix_product);
    if (errors.nan == errors.outside) return text + ". They are NaN, as if never written";
    if (spread.all_zero) text += ". They are 0, as if never written";
  }
  return fmt::format("{}. At {} it gives {:.7g} for {:.7g}, and the bound is {}", text,
                     to_string(unravel(errors.worst, errors.shape)), errors.got, errors.expected,
                     number(errors.radius));
}

std::string describe_permutation(const BoundedResult& bounded) {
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
    return fmt::format("its values are right, but its axes are in the order {}{}", to_string(order),
                       name_of_order(order));
  }
  for (const Ints& order : orders) {
    if (given != shape || !holds_transposed(shape, order, read)) continue;
    return fmt::format("its values are right, but were taken to have their axes in the order {}{}",
                       to_string(order), name_of_order(order));
  }
  return {};
}

}  // namespace opdiff
