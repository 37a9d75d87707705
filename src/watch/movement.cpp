#include "watch/movement.h"

#include <cmath>
#include <utility>

#include "core/shape.h"
#include "watch/limits.h"

namespace opdiff::watch {
namespace {

constexpr double least_share = 0.1;

double root_mean_square(size_t count, auto element) {
  double sum = 0;
  for (size_t i = 0; i < count; ++i) sum += element(i) * element(i);
  return std::sqrt(sum / static_cast<double>(count));
}

// The sample of a large embedding may miss every row that is trained, and show only weight decay.
bool has_only_decayed(const UpdatedTensor& tensor, const Movement& movement) {
  const size_t count = tensor.start.size();
  const double scale =
      root_mean_square(count, [&](size_t i) { return tensor.reference[i]; }) / movement.size;
  const double rest = root_mean_square(
      count, [&](size_t i) { return tensor.reference[i] - scale * tensor.start[i]; });
  return scale <= 1 && rest < 1e-6 * movement.wanted;
}

}  // namespace

std::optional<Movement> stalled_movement(const UpdatedTensor& tensor) {
  const size_t count = tensor.start.size();
  if (tensor.steps < least_steps_of_updates || count == 0) return std::nullopt;
  Movement movement{
      tensor.name, tensor.steps, root_mean_square(count, [&](size_t i) { return tensor.start[i]; }),
      root_mean_square(count, [&](size_t i) { return tensor.real[i] - tensor.start[i]; }),
      root_mean_square(count, [&](size_t i) { return tensor.reference[i] - tensor.start[i]; })};
  // Less than this is noise, as in the average of a weight that is frozen.
  const double floor = std::min(1e-4, 8 * roundoff_of(tensor.dtype)) * movement.size;
  const bool is_stalled = movement.wanted > floor && movement.moved < least_share * movement.wanted;
  if (!is_stalled || !std::isfinite(movement.wanted)) return std::nullopt;
  const bool is_sample = std::cmp_less(count, element_count(tensor.shape));
  if (is_sample && has_only_decayed(tensor, movement)) return std::nullopt;
  return movement;
}

}  // namespace opdiff::watch
