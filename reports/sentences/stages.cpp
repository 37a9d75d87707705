#include <fmt/format.h>

#include "core/text.h"
#include "reports/sentences/facts.h"

namespace opdiff {

std::string stage_phrase(Stage stage) {
  return reports::words_for(stage, {"sample",
                                    "loading of inputs",
                                    "check of the recording",
                                    "first pass",
                                    "judging of the outputs",
                                    "check of quantisation steps",
                                    "search for a loss scale",
                                    "trial of a loss scale",
                                    "search for the culprit",
                                    "replay",
                                    "search for the cause",
                                    "tracing of NaN",
                                    "look at the culprit",
                                    "search for a cure",
                                    "trial of a cure",
                                    "weighing of ops",
                                    "trial of a fix",
                                    "trial of a reproducer",
                                    "writing of the trace",
                                    "test of the GPU",
                                    "test of the CPU",
                                    "calibration",
                                    "ranking of quantised ops",
                                    "trial of quantised ops",
                                    "trial of real kernels",
                                    "trial of the headroom"});
}

std::string stage_line(const StageTime& time) {
  std::string text =
      fmt::format("{:9.3f} s  {:{}}{}", time.seconds, "", 2 * time.depth, stage_phrase(time.stage));
  using enum Stage;
  const std::array numbered{sample, loss_scale_trial, replay, cure_trial, fix_trial, reduce_trial};
  if (std::ranges::count(numbered, time.stage) > 0) text += fmt::format(" {}", time.number);
  if (time.step) text += fmt::format(", with {} on the target", counted(*time.step, "step"));
  return time.drift ? fmt::format("{}: drift {}", text, number(*time.drift)) : text;
}

}  // namespace opdiff
