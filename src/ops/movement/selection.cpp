#include "ops/movement/selection.h"

#include <algorithm>
#include <map>

#include "core/error.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/indexing.h"

namespace opdiff::ops {

Tensor compress(const Tensor& x, const Tensor& condition, int64_t axis) {
  return gather(x, entry(nonzero(reshape(condition, {condition.size()})), 0, 0), axis);
}

Tensors unique(const Tensor& x, int64_t axis, bool sorted) {
  // A long double holds every int64.
  using Entry = std::vector<std::pair<bool, long double>>;
  const Array values = move_axis(x, axis, 0).download();
  const int64_t count = x.size(axis);
  const int64_t width = element_count(IntSpan(values.shape).subspan(1));
  std::map<Entry, Ints> places;
  for (int64_t index = 0; index < count; ++index) {
    Entry key;
    for (int64_t at = index * width; at < (index + 1) * width; ++at) {
      const auto value = values.at<long double>(at);
      key.emplace_back(std::isnan(value), std::isnan(value) ? 0 : value);
    }
    places[key].push_back(index);
  }
  std::vector<Ints> groups;
  groups.reserve(places.size());
  for (auto& [key, group] : places) groups.push_back(std::move(group));
  if (!sorted) std::ranges::sort(groups);
  Ints firsts;
  Ints counts;
  Ints inverse(count);
  for (const Ints& group : groups) {
    for (const int64_t index : group) inverse[index] = std::ssize(firsts);
    firsts.push_back(group.front());
    counts.push_back(std::ssize(group));
  }
  const auto list = [&](const Ints& items) {
    return index_tensor(x.backend(), {std::ssize(items)}, items);
  };
  return {take(x, axis, firsts), list(firsts), list(inverse), list(counts)};
}

Tensor reverse_starts(const Tensor& x, IntSpan lengths, int64_t batch, int64_t time) {
  if (std::ssize(lengths) != x.size(batch))
    throw OpError("{} lengths do not fit {}", lengths.size(), to_string(x.shape()));
  Tensor result = clone(x);
  for (int64_t sample = 0; sample < x.size(batch); ++sample) {
    const auto start = [&](const Tensor& whole) {
      return narrow(narrow(whole, batch, sample, 1), time, 0, lengths[sample]);
    };
    copy_into(start(result), flip(start(x), time));
  }
  return result;
}

Tensor write_at(const Tensor& cache, const Tensor& update, const Tensor& starts, int64_t axis,
                bool circular) {
  Shape line(update.rank(), 1);
  line[resolve_axis(0, update.rank())] = starts.size();
  Tensor places = coordinates(cache.backend(), update.shape(), axis) + reshape(starts, line);
  if (circular)
    places = floored_remainder(places, scalar_like(places, static_cast<double>(cache.size(axis))));
  return scatter_elements(cache, broadcast_to(non_negative(places), update.shape()), update, axis,
                          std::nullopt);
}

}  // namespace opdiff::ops
