// Unfolding a depthwise convolution would copy each element once for each product that it is in.

#include <algorithm>
#include <cstring>

#include "core/vectorised.h"
#include "reference/host/dispatch.h"
#include "reference/host/host_backend.h"

namespace opdiff::host {
namespace {

// Sums that are kept in registers at a time.
template <class T>
constexpr int64_t held_sums = 128 / sizeof(T);

// A padded axis, dealt out into `stride` phases. Each element of the window then reads neighbours.
struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;

  int64_t phase_length() const { return output + (kernel - 1) * dilation / stride; }
  int64_t source(int64_t phase, int64_t at) const { return at * stride + phase - pad; }
  // How many places of a phase have their source before this one.
  int64_t places_below(int64_t phase, int64_t limit) const {
    return std::min(ceil_div(std::max<int64_t>(limit + pad - phase, 0), stride), phase_length());
  }
};

struct Layout {
  Axis y;
  Axis x;

  int64_t offset(int64_t row_phase, int64_t column_phase, int64_t row, int64_t column) const {
    return ((row_phase * x.stride + column_phase) * y.phase_length() + row) * x.phase_length() +
           column;
  }

  Ints taps() const {
    Ints offsets;
    for (int64_t row = 0; row < y.kernel * y.dilation; row += y.dilation) {
      for (int64_t column = 0; column < x.kernel * x.dilation; column += x.dilation)
        offsets.push_back(
            offset(row % y.stride, column % x.stride, row / y.stride, column / x.stride));
    }
    return offsets;
  }
};

// It leaves the padding as it is.
template <class T>
void deal_out(const Layout& layout, const T* plane, T* phases) {
  const auto& [y, x] = layout;
  for (int64_t phase = 0; phase < y.stride * x.stride; ++phase) {
    const int64_t down = phase / x.stride;
    const int64_t across = phase % x.stride;
    const int64_t first = x.places_below(across, 0);
    const int64_t count = x.places_below(across, x.input) - first;
    const int64_t end = count > 0 ? y.places_below(down, y.input) : 0;
    const int64_t width = x.phase_length();
    T* corner = phases + layout.offset(down, across, 0, first);
    for (int64_t row = y.places_below(down, 0); row < end; ++row) {
      const T* from = plane + y.source(down, row) * x.input + x.source(across, first);
      if (x.stride == 1) std::copy_n(from, count, corner + row * width);
      for (int64_t i = 0; x.stride > 1 && i < count; ++i)
        corner[row * width + i] = from[i * x.stride];
    }
  }
}

// Over the rows laid end to end, so a narrow plane fills the registers too.
template <class T>
OPDIFF_VECTORISED void add_taps(const T* phases, IntSpan taps, const T* filter, T offset,
                                std::span<T> sums) {
  using Vector [[gnu::vector_size(32)]] = T;
  constexpr int64_t width = sizeof(Vector) / sizeof(T);
  for (size_t at = 0; at < sums.size(); at += held_sums<T>) {
    Vector sum[held_sums<T> / width] =
        {};  // NOLINT(*-avoid-c-arrays): a template drops the attribute
    for (size_t tap = 0; tap < taps.size(); ++tap) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < held_sums<T> / width; ++i) {
        Vector terms;
        std::memcpy(&terms, phases + taps[tap] + at + i * width, sizeof terms);
        sum[i] += filter[tap] * terms;
      }
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < held_sums<T> / width; ++i) {
      const Vector result = sum[i] + offset;
      std::memcpy(&sums[at + i * width], &result, sizeof result);
    }
  }
}

template <class T>
void convolve(ThreadPool& threads, const Layout& layout, View images, View filters, View offsets,
              View out) {
  const Axis& y = layout.y;
  const Axis& x = layout.x;
  const Ints taps = layout.taps();
  const int64_t outputs = out.shape[1];
  const int64_t width = x.phase_length();
  const int64_t area = y.output * x.output;
  threads.split(out.shape[0] * outputs, 2 * task_grain / area, [&](int64_t begin, int64_t end) {
    std::vector<T> phases(layout.offset(y.stride, 0, 0, held_sums<T>));
    std::vector<T> sums(ceil_div((y.output - 1) * width + x.output, held_sums<T>) * held_sums<T>);
    for (int64_t plane = begin; plane < end; ++plane) {
      deal_out(layout, images.as<T>() + plane / (outputs / images.shape[1]) * y.input * x.input,
               phases.data());
      add_taps<T>(phases.data(), taps, filters.as<T>() + plane % outputs * taps.size(),
                  offsets.as<T>()[plane % outputs], sums);
      for (int64_t row = 0; row < y.output; ++row)
        std::copy_n(&sums[row * width], x.output, out.as<T>() + plane * area + row * x.output);
    }
  });
}

}  // namespace

bool HostBackend::convolve_channels(const Window& window, View images, View filters, View offsets,
                                    View out) {
  const size_t axes = window.kernel.size();
  // A long sum is better added in OpenBLAS's blocks.
  constexpr int64_t most_taps = 256;
  if (axes > 2 || filters.shape[1] > most_taps || !has_plain_products()) return false;
  const auto axis = [&](size_t at) {
    return Axis{images.shape[at + 2], window.output[at],    window.kernel[at],
                window.strides[at],   window.dilations[at], window.pads_before[at]};
  };
  const Layout layout{axes == 2 ? axis(0) : Axis(), axis(axes - 1)};
  const auto padded = [](const Axis& x) {
    return static_cast<double>(x.stride * x.phase_length());
  };
  if (padded(layout.y) * padded(layout.x) > 1 << 21) return false;
  out.dtype == DType::f32 ? convolve<float>(threads(), layout, images, filters, offsets, out)
                          : convolve<double>(threads(), layout, images, filters, offsets, out);
  return true;
}

}  // namespace opdiff::host
