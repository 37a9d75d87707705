#include "watch/range_history.h"

#include <cmath>

#include "watch/limits.h"

namespace opdiff::watch {
namespace {

constexpr int64_t most_points = 128;
constexpr size_t most_modules = 4096;

void halve(ModuleRange& history) {
  std::vector<double>& peaks = history.peaks;
  for (size_t i = 0; i < peaks.size(); i += 2)
    peaks[i / 2] = std::fmax(peaks[i], peaks[std::min(i + 1, peaks.size() - 1)]);
  peaks.resize((peaks.size() + 1) / 2);
  history.steps_per_point *= 2;
}

}  // namespace

void RangeHistory::add(const std::string& module, int64_t step, DType dtype, const Range& range) {
  auto place = places_.find(module);
  if (place == places_.end()) {
    if (ranges_.size() == most_modules) return;
    place = places_.emplace(module, ranges_.size()).first;
    ranges_.push_back({module, dtype, step});
  }
  ModuleRange& history = ranges_[place->second];
  // Steps start again from 0 when a program that has only called its model gets an optimiser.
  if (step < history.first_step) history = {module, dtype, step};
  if (largest_of(dtype) < largest_of(history.dtype)) history.dtype = dtype;
  while ((step - history.first_step) / history.steps_per_point >= most_points) halve(history);
  const auto point = static_cast<size_t>((step - history.first_step) / history.steps_per_point);
  if (point >= history.peaks.size()) history.peaks.resize(point + 1, std::nan(""));
  const bool holds_a_mask = range.low == -largest_of(dtype);
  history.peaks[point] =
      std::fmax(history.peaks[point], holds_a_mask ? std::abs(range.high) : range.magnitude());
}

}  // namespace opdiff::watch
