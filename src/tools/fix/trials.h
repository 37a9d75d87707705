#pragma once

// Runs the target on every sample with some ops kept in FP32, against references that ran once.

#include <deque>
#include <set>

#include "compare/first_pass.h"
#include "explain/diagnose.h"

namespace opdiff {

using NodeSet = std::set<NodeId>;

struct Score {
  double drift = 0;  // of the worst output
  double share = 0;  // of its tolerance, at the output that uses most
};

class Trials {
 public:
  // The samples are programs of one graph. Throws BlockedOp, ReferenceFailure or Interrupted.
  Trials(const std::vector<Program>& samples, const Backends& backends, const Settings& settings);
  Trials(const Trials&) = delete;
  Trials& operator=(const Trials&) = delete;

  const Program& program() const { return cases_.front().program; }
  const Graph& graph() const { return program().graph(); }
  // As the policy has it.
  const Plan& plan() const { return plan_; }
  Score before() const { return before_; }
  // False if an op cannot run, the reference has NaN, or a kernel is wrong.
  bool is_curable() const { return is_curable_; }
  int64_t count() const { return count_; }

  // The largest finite size on the reference, over all samples; 0 for a constant.
  double magnitude(ValueId id) const { return magnitudes_[id]; }
  // The least value of a result, likewise.
  double least(ValueId id) const;
  // The findings of the policy's own runs.
  std::vector<Event> events() const;

  // It gives up after the first sample that uses more than `most_share`.
  Score run(const Plan& plan, double most_share);
  // For each node, its multiplications and other operations in the latest run's last sample.
  const std::vector<double>& work() const { return work_; }

  // For each node, how far it would be off by itself, on the reference's inputs.
  std::vector<double> own_errors(const NodeSet& nodes) const;

  // For each attention op whose usual kernel holds its scores in 16 bits, the largest of them.
  std::map<NodeId, double> largest_scores() const;

 private:
  struct Case {
    Program program;
    RunContext context;
    std::optional<FirstPass> first_pass;
  };

  void take_stock(const RunContext& context, const FirstPass& first_pass);
  Score run_case(RunContext context, const FirstPass& first_pass, const Plan& plan);

  Plan plan_;
  std::deque<Case> cases_;
  Score before_;
  bool is_curable_ = true;
  int64_t count_ = 0;
  std::vector<double> magnitudes_;
  std::vector<double> work_;
};

Plan with_fp32(Plan plan, const NodeSet& kept);

// Of any tensor that a file holds.
double magnitude_of(const Array& array);

}  // namespace opdiff
