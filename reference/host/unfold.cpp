#include <algorithm>

#include "number/convert.h"
#include "reference/host/dispatch.h"
#include "reference/host/host_backend.h"

namespace opdiff::host {
namespace {

// Columns that lie side by side on the last axis of one image.
struct Line {
  int64_t image;
  Ints position;  // of its first column in the output
  int64_t length;
};

// For one element of the window, a line reads padding, then the input, then padding.
struct Run {
  int64_t before;
  int64_t inside;
  int64_t after;
  int64_t offset;
};

std::vector<Line> lines_of(const Window& window, int64_t begin, int64_t end) {
  const int64_t positions = element_count(window.output);
  std::vector<Line> lines;
  while (begin < end) {
    Ints position = unravel(begin % positions, window.output);
    const int64_t length = std::min(window.output.back() - position.back(), end - begin);
    lines.push_back({begin / positions, std::move(position), length});
    begin += length;
  }
  return lines;
}

Run run_of(const Window& window, const Line& line, const Ints& element, View x) {
  const auto coordinate = [&](size_t axis) {
    return line.position[axis] * window.strides[axis] + element[axis] * window.dilations[axis] -
           window.pads_before[axis];
  };
  const size_t last = element.size() - 1;
  int64_t offset = line.image * x.strides[0];
  for (size_t axis = 0; axis < last; ++axis) {
    const int64_t at = coordinate(axis);
    if (at < 0 || at >= x.shape[axis + 2]) return {line.length, 0, 0, 0};
    offset += at * x.strides[axis + 2];
  }
  const int64_t start = coordinate(last);
  const int64_t stride = window.strides[last];
  const auto columns_below = [&](int64_t limit) {
    return std::min(ceil_div(std::max<int64_t>(limit - start, 0), stride), line.length);
  };
  const int64_t before = columns_below(0);
  const int64_t inside = columns_below(x.shape.back()) - before;
  return {before, inside, line.length - before - inside,
          inside > 0 ? offset + start + before * stride : 0};
}

template <class T>
void fill_row(std::span<const Run> runs, const T* channel, int64_t stride, T fill, T* out) {
  for (const Run& run : runs) {
    const T* from = channel + run.offset;
    out = std::fill_n(out, run.before, fill);
    if (stride == 1) {
      std::copy_n(from, run.inside, out);
    } else {
      for (int64_t i = 0; i < run.inside; ++i) out[i] = from[i * stride];
    }
    out = std::fill_n(out + run.inside, run.after, fill);
  }
}

}  // namespace

void HostBackend::unfold(const Window& window, int64_t first_column, double fill, View x,
                         View out) {
  const int64_t elements = out.shape[1];
  const int64_t columns = out.shape[2];
  const std::vector<Line> lines = lines_of(window, first_column, first_column + columns);
  // The runs are the same for every channel.
  std::vector<Run> runs;
  runs.reserve(elements * lines.size());
  Ints element(window.kernel.size(), 0);
  for (int64_t index = 0; index < elements; ++index, next_index(element, window.kernel)) {
    for (const Line& line : lines) runs.push_back(run_of(window, line, element, x));
  }
  visit_arithmetic(x.dtype, [&]<class T>(T) {
    threads().split(out.shape[0] * elements, task_grain / columns, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        fill_row(std::span(runs).subspan(row % elements * lines.size(), lines.size()),
                 x.as<T>() + row / elements * x.strides[1], window.strides.back(), convert<T>(fill),
                 out.as<T>() + row * columns);
      }
    });
  });
}

}  // namespace opdiff::host
