#pragma once

#include <deque>

#include "tools/quantise/subject.h"

namespace opdiff {

// The outputs' drift over the samples.
struct TrialDrift {
  // The root mean square. What a verdict forgives as too small counts here, so that ops differ.
  double typical = 0;
  double worst = 0;                            // as a verdict has it
  std::map<std::string, LogitsReport> logits;  // only if they have limits

  bool is_within(double tolerance) const {
    return worst <= tolerance &&
           std::ranges::all_of(logits, [](const auto& x) { return x.second.is_sound(); });
  }
};

// Runs a float model on all samples, with some of its ops quantised.
class QuantisedTrials {
 public:
  // Runs the reference on each. The subject must outlive it.
  QuantisedTrials(const std::vector<Program>& samples, const Subject& subject,
                  const Backends& backends, const Settings& settings);
  QuantisedTrials(const QuantisedTrials&) = delete;
  QuantisedTrials& operator=(const QuantisedTrials&) = delete;

  const Subject& subject() const { return *subject_; }
  const RunContext& context() const { return samples_.front().context; }
  int64_t samples() const { return std::ssize(samples_); }
  int64_t count() const { return count_; }
  // What the file's own types cost, with nothing quantised.
  TrialDrift floor() const { return floor_; }

  // One run of the float model on each sample, in which the subject examines each op.
  EvidenceByOp examine() const;
  // The plans share the float model's run as far as the first op that each quantises.
  std::vector<TrialDrift> measure(const std::vector<Plan>& plans);
  TrialDrift measure_without(const OpSet& excluded) {
    return measure({subject_->without(excluded)})[0];
  }

 private:
  struct Baseline {
    Program program;
    RunContext context;
    std::unique_ptr<FirstPass> first_pass;
  };

  // The run may have ended early, and its drift is then infinite.
  void add(TrialDrift& total, const Baseline& sample, const Interpreter& run) const;

  const Subject* subject_;
  Plan float_plan_;
  std::deque<Baseline> samples_;
  TrialDrift floor_;
  int64_t count_ = 0;
};

}  // namespace opdiff
