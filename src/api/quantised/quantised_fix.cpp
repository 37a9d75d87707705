#include "api/quantised/quantised_fix.h"

#include "api/options/arguments.h"
#include "compare/judge.h"
#include "tools/quantise/written_recipe.h"

namespace opdiff::api {
namespace {

// The written file flips other near ties than the trials did, and may so just miss the tolerance.
// The search then aims at the next of these shares of it.
constexpr std::array aims{1.0, 0.96, 0.85};

class QuantisedFix {
 public:
  QuantisedFix(Call& call, Run& run, const Model& original, const std::vector<std::string>& kept)
      : call_(&call), run_(&run), original_(&original) {
    for (const Sample& sample : run.samples()) {
      const PreparedSample prepared = run.prepare(sample);
      run.quantisation()->add_sample(run.float_program(prepared));
      outputs_.clear();
      for (const auto& [name, id] : prepared.output_names) outputs_.push_back(name);
    }
    quantisation_ = run.quantisation();
    const StageTimer timer(call.monitor, Stage::ranking);
    study_ = quantisation_->study(
        run.options().ranking == RankingChoice::each ? RankingChoice::each : RankingChoice::quick);
    constants_ = std::make_unique<ConstantFolder>(*study_->trials().context().program,
                                                  *quantisation_->backends().target, call.monitor);
    find_forced(kept);
    OpSet forced;
    for (const auto& [id, reason] : forced_) forced.insert(id);
    search_ =
        std::make_unique<ExclusionSearch>(study_->trials(), study_->ranking(), std::move(forced));
  }

  // False if no exclusion is enough.
  bool search(double aim) {
    const double limit = aim * study_->trials().context().tolerance;
    const std::optional<std::vector<NodeId>> found = search_->shortest(limit);
    if (found) excluded_ = search_->pruned(*found, limit);
    return found.has_value();
  }

  void write(FixedFiles& files) const {
    if (constants_->graph().framework != Framework::onnx)
      throw UnsupportedError("opdiff writes quantised models only as ONNX");
    OpSet all(excluded_.begin(), excluded_.end());
    for (const auto& [id, reason] : forced_) all.insert(id);
    const Adoption* adoption = quantisation_->adoption();
    const Quantising quantising =
        adoption != nullptr ? adoption->without(all)
                            : quantisers_of(*constants_, quantisation_->subject().without(all));
    const ModelCopier copier(original_->contents().imported());
    files.write([&](const Destination& to) { copier.writer().write_quantised(quantising, to); },
                call_->destinations);
  }

  const std::vector<std::string>& outputs() const { return outputs_; }
  double tolerance() const { return study_->trials().context().tolerance; }

  void describe(RunReport& report) {
    const Adoption* adoption = quantisation_->adoption();
    const Recipe recipe = adoption != nullptr ? adoption->nearest_recipe()
                                              : run_->settings().policy.recipe.value_or(Recipe());
    FixReport& fix = report.fix.emplace();
    fix.recipe = adoption != nullptr ? "as given" : recipe.name;
    fix.format = recipe.element();
    fix.drift_before = search_->drift_without_first(0);
    fix.drift_after =
        report.outputs.empty() ? search_->drift_without(excluded_) : worst_drift(report.outputs);
    fix.was_needed = !excluded_.empty();
    fix.low_share = 1 - search_->share_of(excluded_);
    fact::ExclusionList list;
    for (const auto& [id, reason] : forced_) fix.kept.push_back({name_of_op(id), reason});
    for (const NodeId id : excluded_) {
      const Sensitivity* found = study_->find(id);
      fix.kept.push_back(
          {name_of_op(id), found != nullptr
                               ? fact::KeepReason(fact::CostlyToQuantise{found->drift, found->why})
                               : fact::Text{"it shares a quantiser with one of these"}});
    }
    for (const KeptOp& kept : fix.kept) list.ops.push_back(kept.op);

    QuantisationReport& found = report.quantisation.emplace(study_->report());
    found.trade = search_->trade();
    found.excluded = list.ops;
    fix.lists = std::move(list);
    fix.trials = found.trials;
    OpSet left;
    for (const NodeId id : quantisation_->subject().ops()) {
      if (!forced_.contains(id) && std::ranges::count(excluded_, id) == 0) left.insert(id);
    }
    fix.low_ops = std::ssize(left);
    fix.float_ops = fix.low_ops + std::ssize(fix.kept);
  }

 private:
  OpName name_of_op(NodeId id) const { return constants_->graph().nodes[id].op_name(); }

  void find_forced(const std::vector<std::string>& patterns) {
    const Graph& graph = constants_->graph();
    const std::vector<bool> kept = matched_by(graph, patterns, "--keep-fp32");
    if (quantisation_->adoption() != nullptr) {
      for (const NodeId id : quantisation_->subject().ops()) {
        if (kept[id]) forced_.emplace(id, fact::KeptOnRequest());
      }
      return;
    }
    Policy of_all = run_->settings().policy;
    of_all.keep_fp32.clear();
    const Plan plan = make_plan(*study_->trials().context().program, of_all);
    for (NodeId id = 0; id < std::ssize(plan); ++id) {
      if (!plan[id].quantised) continue;
      // Where no file is written, the list need not suit one.
      const std::string objection = graph.framework == Framework::onnx
                                        ? why_unwritable(*constants_, id, *plan[id].quantised)
                                        : "";
      if (kept[id]) forced_.emplace(id, fact::KeptOnRequest());
      if (!objection.empty()) forced_.emplace(id, fact::Text{objection});
    }
  }

  Call* call_;
  Run* run_;
  const Model* original_;
  const Quantisation* quantisation_ = nullptr;
  std::vector<std::string> outputs_;
  std::unique_ptr<QuantisationStudy> study_;
  std::unique_ptr<ConstantFolder> constants_;
  std::map<NodeId, fact::KeepReason> forced_;
  std::unique_ptr<ExclusionSearch> search_;
  std::vector<NodeId> excluded_;
};

RunOptions options_for_the_file(RunOptions options, const Model& original, const std::string& file,
                                const QuantisedFix& fix) {
  options.arguments = without(std::move(options.arguments), "--reference --recipe --calibration");
  options = options_for_verifying(std::move(options), original, file, fix.outputs());
  options.recipe.clear();
  options.calibration.clear();
  options.ranking = RankingChoice::none;
  options.tolerance = fix.tolerance();
  return options;
}

}  // namespace

bool asks_for_quantising(const Model& model, const RunOptions& options) {
  if (options.precision > Precision::bf16) return true;
  return options.original && !model.contents().obstacle && !options.original->contents().obstacle &&
         is_quantised_from(options.original->contents().imported().graph,
                           model.contents().imported().graph);
}

RunReport fix_quantised(Call& call, const Model& model, const RunOptions& options,
                        const std::string& output, FixedFiles& files) {
  if (!options.recorded.empty())
    throw InputError("fix cannot run a recording again; leave out --recorded");
  const bool has_recipe = options.precision > Precision::bf16;
  if (has_recipe && options.original)
    throw InputError(
        "fix takes a recipe for a float model, or --reference for a quantised one, not both");
  const Model& original = options.original ? *options.original : model;
  RunOptions searching = quietly(options);
  // The patterns are for the original's ops, which the file may have renamed.
  if (!has_recipe) searching.keep_fp32.clear();
  Run run(call, model, searching);
  std::unique_ptr<QuantisedFix> fix;
  bool is_curable = true;
  std::unique_ptr<Run> check;
  RunReport verified;
  RunReport stopped = run.or_give_up([&] {
    fix = std::make_unique<QuantisedFix>(call, run, original, options.keep_fp32);
    for (const double aim : aims) {
      if (!fix->search(aim)) {
        is_curable = check != nullptr;
        break;
      }
      check.reset();
      fix->write(files);
      check = std::make_unique<Run>(call, files.read_back(),
                                    options_for_the_file(options, original, output, *fix));
      verified = check->judge();
      if (verified.verdict != Verdict::diverged) break;
    }
    return RunReport();
  });
  if (stopped.obstacle || !check) {
    // The ordinary report says what stands in the way.
    if (!is_curable) stopped = Run(call, model, options).judge();
    stopped.fix.emplace();
    if (fix && is_curable) fix->describe(stopped);
    return stopped;
  }
  fix->describe(verified);
  if (verified.verdict == Verdict::agree && verified.fix) verified.fix->files = files.publish();
  return check->finish(std::move(verified));
}

}  // namespace opdiff::api
