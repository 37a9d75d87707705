#include "tools/fix/fix_plan.h"

#include <numeric>

#include "tools/fix/better_cures.h"
#include "tools/fix/hazards.h"
#include "tools/fix/keep_list.h"
#include "tools/fix/precautions.h"

namespace opdiff {
namespace {

// Of the tolerance. The rest is for inputs that were never seen.
constexpr double aimed_share = 0.5;
// An overflow is harmless if it adds less than this, or less than half of what was there.
constexpr double negligible_share = 0.05;
constexpr int64_t most_range_trials = 32;
constexpr int64_t most_rounding_trials = 300;

using Units = std::vector<NodeSet>;

DType dtype_for(Format format) { return traits(format).holder; }

// Units that do the same job in different layers.
std::vector<Units> kin_of(const Graph& graph, const Units& units) {
  std::map<std::set<std::string>, size_t> places;
  std::vector<Units> groups;
  for (const NodeSet& unit : units) {
    std::set<std::string> key;
    for (const NodeId id : unit) key.insert(job_of(graph.nodes[id]));
    const size_t place = places.emplace(key, groups.size()).first->second;
    if (place == groups.size()) groups.emplace_back();
    groups[place].push_back(unit);
  }
  return groups;
}

class FixPlanner {
 public:
  FixPlanner(Trials& trials, const Policy& policy, const ModelWriter& writer, double headroom)
      : trials_(&trials),
        graph_(&trials.graph()),
        format_(policy.precision.value_or(Format::fp16)),
        headroom_(headroom),
        plan_(trials.plan()) {
    const std::vector<bool> asked = matched_by(*graph_, policy.keep_fp32, "--keep-fp32");
    for (const NodeId id : trials.program().nodes()) {
      const Node& node = graph_->nodes[id];
      if (!plan_[id].label || node.control != Control::none || node.implied) continue;
      floating_.insert(id);
      if (asked[id]) asked_.insert(id);
      if (asked[id] || plan_[id].label != format_) continue;
      const std::string objection = writer.objection(id, dtype_for(format_));
      if (objection.empty()) low_.insert(id);
      if (!objection.empty()) refused_[id] = objection;
    }
    for (const auto& [id, objection] : refused_)
      plan_[id] = {declared_format(*graph_, graph_->nodes[id]), std::nullopt};
    take(precautions_for(trials, format_));
    hazards_ = find_hazards(trials, low_, format_, headroom);
    for (const auto& [id, reason] : hazards_.reasons) {
      kept_.insert(id);
      plan_[id].headroom = hazards_.headrooms.at(id);
    }
  }

  void search() {
    now_ = attempt(kept_, infinite_drift);
    work_ = trials_->work();
    if (now_.share > aimed_share) cure_rounding();
    // With every other cause cured, an overflow shows whether it does harm.
    limit_ = std::min(std::max(aimed_share, now_.share),
                      std::max(1.5 * now_.share, now_.share + negligible_share));
    release(hazards_.clusters, most_range_trials);
    if (headroom_ > 1) protect_other_layers();
  }

  FixPlan result(const Policy& policy, const ModelWriter& writer) {
    FixPlan fix_plan{{.format = format_, .drift_before = trials_->before().drift}};
    FixReport& fix = fix_plan.fix;
    fix.was_needed = trials_->before().share > 1;
    const Plan plan = with_fp32(plan_, kept_);
    double all_work = 0;
    NodeSet chosen;
    for (const NodeId id : floating_) {
      const Node& node = graph_->nodes[id];
      const OpName op = node.op_name();
      const std::optional<Format> storage = plan[id].storage;
      if (storage && writer.objection(id, dtype_for(*storage)).empty())
        fix_plan.types[id] = dtype_for(*storage);
      all_work += work_[id];
      if (plan[id].label == format_) {
        ++fix.low_ops;
        fix.low_share += work_[id];
      } else if (refused_.contains(id)) {
        fix.kept.push_back({op, fact::Text{refused_.at(id)}});
      } else if (kept_.contains(id) || asked_.contains(id) || precautions_.contains(id)) {
        fix.kept.push_back({op, reason_for(id)});
        chosen.insert(id);
      }
    }
    fix.float_ops = std::ssize(floating_);
    fix.low_share = all_work > 0 ? fix.low_share / all_work : 0;
    fix.trials = trials_->count();
    fix.exhaustive = !ran_out_;
    fix.better = better_cures(*trials_, kept_, policy);
    fix.lists = keep_list(*graph_, chosen, policy.lists);
    return fix_plan;
  }

 private:
  Score attempt(const NodeSet& kept, double most_share) {
    return trials_->run(with_fp32(plan_, kept), most_share);
  }

  // No trial gives these back.
  void take(const Precautions& precautions) {
    NodeSet nodes;
    for (const auto& [id, precaution] : precautions) {
      if (kept_.contains(id) || low_.erase(id) == 0) continue;
      nodes.insert(id);
      precautions_.emplace(id, precaution);
    }
    plan_ = with_fp32(std::move(plan_), nodes);
  }

  void protect_other_layers() {
    NodeSet large;
    for (const auto& [id, reason] : hazards_.reasons) {
      if (kept_.contains(id) && reason.role != fact::TensorRole::constant) large.insert(id);
    }
    take(in_other_layers(*trials_, format_, large, low_));
  }

  fact::KeepReason reason_for(NodeId id) const {
    if (precautions_.contains(id)) return precautions_.at(id);
    if (!kept_.contains(id)) return fact::KeptOnRequest();
    if (hazards_.reasons.contains(id) && !rounding_.contains(id)) return hazards_.reasons.at(id);
    fact::HarmfulRounding rounding{format_};
    if (harms_.contains(id)) rounding.drift = harms_.at(id);
    if (signs_.contains(id)) rounding.sign = signs_.at(id);
    return rounding;
  }

  NodeSet with_neighbours(const NodeSet& nodes) const {
    NodeSet wider = nodes;
    for (const NodeId id : low_) {
      for (const ValueId input : graph_->nodes[id].inputs) {
        const NodeId producer = input == no_value ? no_node : graph_->values[input].producer;
        if (nodes.contains(producer)) wider.insert(id);
        if (nodes.contains(id) && low_.contains(producer)) wider.insert(producer);
      }
    }
    return wider;
  }

  // Those that lose a value to underflow, or are far off even on the reference's inputs.
  NodeSet suspects() {
    NodeSet nodes;
    const std::vector<double> errors = trials_->own_errors(low_);
    for (const NodeId id : low_) {
      if (kept_.contains(id) || errors[id] <= 8 * traits(format_).unit_roundoff()) continue;
      nodes.insert(id);
      signs_[id] = fact::OwnError{errors[id]};
    }
    for (const Event& event : trials_->events()) {
      if (event.finding.cause != Cause::underflow || !low_.contains(event.node)) continue;
      nodes.insert(event.node);
      signs_[event.node] = event.finding.evidence;
    }
    return nodes;
  }

  void cure_rounding() {
    NodeSet wider = suspects();
    const NodeSet for_range = kept_;
    for (int steps = 1; now_.share > aimed_share && kept_.size() < low_.size(); steps *= 2) {
      for (int step = 0; step < steps; ++step) wider = with_neighbours(wider);
      if (steps > 4 || wider.empty()) wider = low_;
      kept_.insert(wider.begin(), wider.end());
      now_ = attempt(kept_, infinite_drift);
      work_ = trials_->work();
    }
    Units units;
    for (const NodeId id : kept_) {
      if (!for_range.contains(id)) units.push_back({id});
      if (!for_range.contains(id)) rounding_.insert(id);
    }
    // Where not even FP32 agrees, nothing can be given back.
    if (now_.share > 1) return;
    limit_ = std::max(aimed_share, now_.share);
    release(units, most_rounding_trials);
  }

  // Gives back to the low precision all that the outputs can bear, the most arithmetic first.
  void release(const Units& units, int64_t budget) {
    if (now_.share > 1) return;
    last_trial_ = trials_->count() + budget;
    std::vector<Units> groups = kin_of(*graph_, units);
    const auto weight = [&](const Units& group) {
      double sum = 0;
      for (const NodeSet& unit : group) {
        for (const NodeId id : unit) sum += work_[id];
      }
      return sum;
    };
    std::ranges::stable_sort(groups, std::greater(), weight);
    std::erase_if(groups, [&](const Units& group) { return try_without(group); });
    for (const Units& group : groups) split(group);
  }

  // For units that cannot all go.
  void split(std::span<const NodeSet> units) {
    if (units.size() < 2) return;
    for (const auto half : {units.first(units.size() / 2), units.subspan(units.size() / 2)}) {
      if (!try_without(half)) split(half);
    }
  }

  bool try_without(std::span<const NodeSet> units) {
    ran_out_ |= trials_->count() >= last_trial_;
    if (trials_->count() >= last_trial_) return false;
    NodeSet fewer = kept_;
    for (const NodeSet& unit : units) {
      for (const NodeId id : unit) fewer.erase(id);
    }
    const Score outcome = attempt(fewer, limit_);
    if (outcome.share > limit_) {
      if (units.size() == 1) harms_[*units[0].begin()] = outcome.drift;
      return false;
    }
    kept_ = std::move(fewer);
    now_ = outcome;
    return true;
  }

  Trials* trials_;
  const Graph* graph_;
  Format format_;
  double headroom_;
  Plan plan_;
  NodeSet floating_;
  NodeSet asked_;
  NodeSet low_;  // those that may be either
  std::map<NodeId, std::string> refused_;
  Precautions precautions_;
  Hazards hazards_;
  NodeSet kept_;
  NodeSet rounding_;
  Score now_;  // with `kept_`
  std::vector<double> work_;
  std::map<NodeId, std::variant<fact::OwnError, fact::Evidence>> signs_;
  std::map<NodeId, double> harms_;
  double limit_ = aimed_share;
  int64_t last_trial_ = 0;
  bool ran_out_ = false;
};

}  // namespace

FixPlan find_fix_plan(Trials& trials, const Policy& policy, const ModelWriter& writer,
                      double headroom) {
  FixPlanner planner(trials, policy, writer, headroom);
  planner.search();
  FixPlan fix_plan = planner.result(policy, writer);
  fix_plan.fix.headroom = headroom;
  return fix_plan;
}

}  // namespace opdiff
