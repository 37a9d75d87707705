#pragma once

// Windows that slide over images [batch, channels, spatial...].

#include <functional>

#include "tensor/tensor.h"

namespace opdiff::ops {

// "Same" pads so that the output is the input over the stride; an odd pad goes after or before.
enum class Padding : uint8_t { given, same_upper, same_lower };

// A window as a file describes it. An empty list stands for the default on every axis.
struct WindowSpec {
  Ints kernel;
  Ints strides;
  Ints dilations;
  Ints pads;  // all those before, then all those after
  Padding padding = Padding::given;
  bool round_up = false;  // keep a last window that hangs over the edge
};

// Checks the spec and fills in its defaults, but leaves the output's shape open.
Window unplaced_window(const WindowSpec& spec, const Tensor& images);
Window place_window(const WindowSpec& spec, const Tensor& images);

// The distance from a window's first element to just past its last.
int64_t extent(const Window& window, size_t axis);

// How many columns to unfold at a time.
int64_t tile_columns(const Tensor& images, const Window& window);

// Unfolds the images a tile at a time. `function` maps [channels, window elements, columns] to
// the result's [channels, columns].
Tensor map_windows(const Tensor& images, const Window& window, double fill,
                   const std::function<Tensor(const Tensor&)>& function);

// Adds columns [batch, channels x window elements, windows] into images whose planes have this
// shape.
Tensor fold_columns(const Tensor& columns, const Shape& plane, const WindowSpec& spec);

}  // namespace opdiff::ops
