#pragma once

#include <map>
#include <tuple>

#include "watch/arrival.h"
#include "watch/call.h"
#include "watch/movement.h"
#include "watch/range_history.h"

namespace opdiff::watch {

// Follows the suspects of one program, and gives the verdict. It holds no tensor: the adapter of a
// framework keeps each Taint beside the memory that it marks, and runs ops in FP64 when asked.
class Watcher {
 public:
  struct Outcome {
    std::optional<Taint> taint;  // empty if the result is sound
    bool is_new = false;         // the op is a suspect itself, which `taint` now stands for
  };

  // Whether `follow` needs the op's results in FP64. `is_finite` is about the program's.
  static bool needs_fp64(const Call& call, bool is_finite);

  // For one result of an op. It fills `shadow`, if the result has values in FP64.
  Outcome follow(const Call& call, const Result& result, std::span<double> shadow);

  // Whether an op that does not run in FP64 can only pass on what it was given. Then `pass_on`
  // takes the place of `follow`, and needs no values.
  bool is_heir(const Call& call) const;
  std::optional<Taint> pass_on(const Call& call, DType type, NonFiniteCounts counts);

  // For a tensor that is wrong before any op has read it. `on_shadow` is what it should hold.
  Taint mark(Event event, const Call& call, const Result& tensor);

  // Whether the program diverges there.
  bool reach(const Taint& taint, const SinkValues& values);

  // The program has taken marked values out of the framework, as a plain number.
  void escape(const Taint& taint, const SinkValues& values);

  // Finite marked values have gone through an op that FP64 cannot follow.
  void lose_track(const Taint& taint, const Site& site);

  // A loss scaler has found inf or NaN in these gradients.
  void skip_step(std::span<const Taint> gradients);
  void set_loss_scale(double scale, int64_t step);
  void end_step();

  void judge_updates(const UpdatedTensor& tensor);
  void add_gap(Gap gap);

  // Takes the verdict on one checked step. `site` is that of its culprit, if it has one. A faulty
  // kernel or backward displaces the culprit that following its NaN has given.
  void take_check(RunReport check, const Site& site, bool is_allowed);
  void add_surrogate(const Site& site);
  RangeHistory& history() { return history_; }

  bool has_ruined_number() const { return escaped_ && is_escape_float_; }
  bool has_skipped_step() const { return skipped_for_.has_value(); }
  // Whether it diverged with inf or NaN, after which a program cannot recover.
  bool has_met_non_finite() const;
  const std::optional<Culprit>& culprit() const { return culprit_; }
  const std::shared_ptr<void>& evidence() const { return evidence_; }

  // Completes what the adapter knows of the run. `sinks` counts the results, losses and updates.
  WatchReport report(WatchReport run, int64_t sinks) const;

 private:
  using FindingKey = std::tuple<std::string, std::string, int64_t, Phase, Event>;

  Taint open(Suspect suspect, bool is_allowed, Reference reference, const Deviation& deviation);
  // Counts one more time.
  std::shared_ptr<Finding> finding_at(const Site& site, Event event, Cause cause, bool is_allowed);
  Outcome follow_in_fp64(const Call& call, const Result& result, std::span<double> shadow);
  const Taint* surely_wrong(const Call& call) const;
  void convict(const Taint& taint, Arrival arrival);

  std::map<FindingKey, std::shared_ptr<Finding>> findings_by_place_;
  std::vector<std::shared_ptr<Finding>> findings_;
  std::vector<std::weak_ptr<OpenSuspect>> suspects_;
  int64_t opened_ = 0;
  int64_t checked_ops_ = 0;
  std::map<std::string, double> peaks_;  // of each output of a checked step, so far
  std::optional<Taint> escaped_;         // in this step
  bool is_escape_float_ = false;
  int64_t latest_skipped_ = -1;       // the order of the latest suspect before a skipped step
  std::optional<Taint> skipped_for_;  // the latest step, if a scaler skipped it
  std::vector<Culprit> stalled_;
  std::optional<Culprit> culprit_;
  std::shared_ptr<void> evidence_;
  std::vector<Gap> gaps_;
  RangeHistory history_;
};

Verdict verdict_of(const WatchReport& report);

}  // namespace opdiff::watch
