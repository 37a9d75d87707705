#include "observe/closeup_builder.h"
#include "tensor/large/double_reader.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <tuple>

namespace opdiff {
namespace {

constexpr int64_t most_map_rows = 32;
constexpr int64_t most_map_columns = 64;
constexpr int64_t tally_grain = 1 << 18;

// Of a double, subnormals included.
constexpr int64_t lowest_power = -1074;
constexpr int64_t exponent_count = 2098;

Exponents count_exponents(ThreadPool& threads, const Array& array) {
  Exponents total{lowest_power, Ints(exponent_count)};
  std::mutex mutex;
  threads.split(array.size(), tally_grain, [&](int64_t begin, int64_t end) {
    Exponents part{lowest_power, Ints(exponent_count)};
    DoubleReader values(array);
    for (int64_t at = begin; at < end; ++at) {
      const double x = values[at];
      const auto biased = static_cast<int64_t>(std::bit_cast<uint64_t>(x) >> 52 & 0x7ff);
      switch (std::fpclassify(x)) {
        case FP_ZERO: ++part.zero; break;
        case FP_INFINITE: ++part.inf; break;
        case FP_NAN: ++part.nan; break;
        case FP_NORMAL: ++part.counts[biased - 1023 - lowest_power]; break;
        default: ++part.counts[std::ilogb(x) - lowest_power];
      }
    }
    const std::lock_guard lock(mutex);
    std::ranges::transform(total.counts, part.counts, total.counts.begin(), std::plus());
    total.zero += part.zero;
    total.inf += part.inf;
    total.nan += part.nan;
  });
  while (!total.counts.empty() && total.counts.back() == 0) total.counts.pop_back();
  const auto first = std::ranges::find_if(total.counts, std::identity());
  total.least = total.counts.empty() ? 0 : total.least + (first - total.counts.begin());
  total.counts.erase(total.counts.begin(), first);
  total.counts.shrink_to_fit();
  return total;
}

// An axis, cut into cells that differ in length by at most one.
struct Ruler {
  int64_t length;
  int64_t cells;

  Ruler(int64_t length, int64_t most) : length(length), cells(std::min(length, most)) {}

  int64_t cell_of(int64_t index) const { return index * cells / length; }
  int64_t length_of(int64_t cell) const {
    return ceil_div((cell + 1) * length, cells) - ceil_div(cell * length, cells);
  }

  // `depth` elements lie at each index.
  std::string digits(IntSpan wrong, int64_t depth) const {
    std::string text;
    for (int64_t cell = 0; cell < cells; ++cell) {
      const int64_t grade = wrong[cell] == 0 ? 0 : 1 + 8 * wrong[cell] / (length_of(cell) * depth);
      text += static_cast<char>('0' + grade);
    }
    return text;
  }
};

// Where the wrong elements of a tensor that is not empty lie.
class WrongPlaces {
 public:
  explicit WrongPlaces(const Shape& shape)
      : size_(element_count(shape)),
        columns_(last_long_axis(shape), most_map_columns),
        rows_(size_ / columns_.length, most_map_rows),
        cells_(rows_.cells * columns_.cells),
        along_(shape.size() * most_map_columns) {
    for (const int64_t length : shape) axes_.emplace_back(length, most_map_columns);
  }

  void add(int64_t at, IntSpan index) {
    ++wrong_;
    ++cells_[rows_.cell_of(at / columns_.length) * columns_.cells +
             columns_.cell_of(at % columns_.length)];
    for (size_t axis = 0; axis < index.size(); ++axis)
      ++along_[axis * most_map_columns + axes_[axis].cell_of(index[axis])];
  }

  void merge(const WrongPlaces& other) {
    wrong_ += other.wrong_;
    std::ranges::transform(cells_, other.cells_, cells_.begin(), std::plus());
    std::ranges::transform(along_, other.along_, along_.begin(), std::plus());
  }

  void write_to(Closeup& closeup) const {
    closeup.wrong = wrong_;
    for (int64_t row = 0; row < rows_.cells; ++row) {
      closeup.map.push_back(
          columns_.digits(IntSpan(cells_).subspan(row * columns_.cells), rows_.length_of(row)));
    }
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      closeup.axes.push_back(axes_[axis].digits(IntSpan(along_).subspan(axis * most_map_columns),
                                                size_ / axes_[axis].length));
    }
  }

 private:
  static int64_t last_long_axis(const Shape& shape) {
    const auto found = std::find_if(shape.rbegin(), shape.rend(), [](int64_t n) { return n > 1; });
    return found == shape.rend() ? 1 : *found;
  }

  int64_t size_;
  Ruler columns_;
  Ruler rows_;
  std::vector<Ruler> axes_;
  int64_t wrong_ = 0;
  Ints cells_;
  Ints along_;
};

// Among equally wrong elements the larger comes first, and then the earlier.
class Podium {
 public:
  using Entry = std::tuple<double, double, int64_t>;  // wrongness, size, negated index

  explicit Podium(size_t places) : places_(places) {}

  void offer(const Entry& entry) {
    if (entries_.size() == places_ && entry < entries_.back()) return;
    entries_.insert(std::ranges::upper_bound(entries_, entry, std::greater()), entry);
    if (entries_.size() > places_) entries_.pop_back();
  }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  size_t places_;
  std::vector<Entry> entries_;
};

}  // namespace

Closeup build_closeup(ThreadPool& threads, const Array& reference, const Array& target,
                      const ErrorRule& error_rule, size_t most_worst) {
  Closeup closeup{.shape = reference.shape,
                  .reference = count_exponents(threads, reference),
                  .target = count_exponents(threads, target)};
  if (reference.shape != target.shape) return closeup;
  closeup.rule = error_rule.rule;
  if (reference.size() == 0) return closeup;

  WrongPlaces places(closeup.shape);
  Podium podium(most_worst);
  std::mutex mutex;
  threads.split(reference.size(), tally_grain, [&](int64_t begin, int64_t end) {
    WrongPlaces found(closeup.shape);
    Podium leaders(most_worst);
    Ints index = unravel(begin, closeup.shape);
    DoubleReader rights(reference);
    DoubleReader results(target);
    for (int64_t at = begin; at < end; ++at, next_index(index, closeup.shape)) {
      const double right = rights[at];
      const double wrongness = error_rule.wrongness(at, right, results[at]);
      if (wrongness > 1) found.add(at, index);
      if (wrongness > 0) leaders.offer({wrongness, std::isnan(right) ? 0 : std::abs(right), -at});
    }
    const std::lock_guard lock(mutex);
    places.merge(found);
    for (const Podium::Entry& entry : leaders.entries()) podium.offer(entry);
  });
  places.write_to(closeup);
  for (const auto& [wrongness, size, negated] : podium.entries()) {
    closeup.worst.push_back({unravel(-negated, closeup.shape), reference.at<double>(-negated),
                             target.at<double>(-negated)});
  }
  return closeup;
}

}  // namespace opdiff
