#include "tools/reduce/shrink.h"

#include <bit>

namespace opdiff {
namespace {

constexpr int most_shrink_trials = 1500;
// With more axes of one size, only all of them together or each alone are tried.
constexpr size_t most_combined_axes = 6;

struct Axis {
  ValueId tensor;
  size_t index;
};
using Axes = std::vector<Axis>;

Array narrowed_array(const Array& array, size_t axis, int64_t start, int64_t length) {
  Shape shape = array.shape;
  shape[axis] = length;
  const int64_t row = element_count(IntSpan(shape).subspan(axis + 1)) * size_of(array.dtype);
  const int64_t outer = element_count(IntSpan(shape).first(axis));
  std::vector<std::byte> bytes(outer * length * row);
  for (int64_t at = 0; at < outer; ++at) {
    std::copy_n(array.data.get() + (at * array.shape[axis] + start) * row, length * row,
                bytes.begin() + at * length * row);
  }
  return make_array(array.dtype, shape, std::move(bytes));
}

// By size, the longest first. A constant of integers is a shape, or a list of axes.
std::map<int64_t, Axes, std::greater<>> axes_of(const Excerpt& excerpt) {
  std::map<int64_t, Axes, std::greater<>> axes;
  for (const auto* tensors : {&excerpt.inputs, &excerpt.constants}) {
    for (const auto& [id, array] : *tensors) {
      if (tensors == &excerpt.constants && !is_float(array.dtype)) continue;
      for (size_t index = 0; index < array.shape.size(); ++index) {
        if (array.shape[index] > 1) axes[array.shape[index]].push_back({id, index});
      }
    }
  }
  return axes;
}

// Nothing says which axes must stay equal, so the ops decide. The most at once come first.
std::vector<Axes> choices_among(const Axes& axes) {
  std::vector<Axes> choices{axes};
  if (axes.size() > most_combined_axes) {
    for (const Axis axis : axes) choices.push_back({axis});
    return choices;
  }
  for (uint32_t bits = 1; bits + 1 < 1U << axes.size(); ++bits) {
    Axes& choice = choices.emplace_back();
    for (size_t at = 0; at < axes.size(); ++at) {
      if ((bits >> at & 1) != 0) choice.push_back(axes[at]);
    }
  }
  std::ranges::stable_sort(choices, std::greater(), &Axes::size);
  return choices;
}

class Shrinker {
 public:
  Shrinker(Reproducer& reproducer, const Reproduces& reproduces)
      : reproducer_(&reproducer), reproduces_(&reproduces) {}

  // Whether anything shrank.
  bool sweep() {
    bool shrank = false;
    for (const auto& [size, axes] : axes_of(reproducer_->excerpt)) {
      for (const Axes& choice : choices_among(axes)) {
        int64_t left = size;
        while (left > 1 && halve(choice, left)) left = ceil_div(left, 2);
        if (left == size) continue;
        shrank = true;
        break;
      }
    }
    return shrank;
  }

 private:
  bool halve(const Axes& axes, int64_t size) {
    const int64_t length = ceil_div(size, 2);
    for (const int64_t start : {int64_t{0}, size - length}) {
      if (++trials_ > most_shrink_trials) return false;
      Reproducer smaller = *reproducer_;
      for (const auto& [id, index] : axes) {
        Excerpt& excerpt = smaller.excerpt;
        Array& array = (excerpt.inputs.contains(id) ? excerpt.inputs : excerpt.constants).at(id);
        array = narrowed_array(array, index, start, length);
      }
      if (!(*reproduces_)(smaller)) continue;
      *reproducer_ = std::move(smaller);
      return true;
    }
    return false;
  }

  Reproducer* reproducer_;
  const Reproduces* reproduces_;
  int trials_ = 0;
};

}  // namespace

void shrink_tensors(Reproducer& reproducer, const Reproduces& reproduces) {
  for (Shrinker shrinker(reproducer, reproduces); shrinker.sweep();) {
  }
}

}  // namespace opdiff
