#pragma once

#include <cstdint>

namespace opdiff {

// A piece of a command's work. Some lie inside others, as replays do inside the search.
enum class Stage : uint8_t {
  sample,
  loading,
  recording_check,
  first_pass,
  judging,
  quantiser_flips,
  loss_scales,
  loss_scale_trial,
  search,
  replay,
  explaining,
  nan_tracing,
  culprit_tensors,
  cures,
  cure_trial,
  weighing,
  fix_trial,
  reduce_trial,
  writing,
  gpu_products,
  cpu_products,
  calibration,
  ranking,
  ranking_trial,
  kernel_trial,
  headroom_trial,
};

}  // namespace opdiff
