#include "tools/quantise/study.h"

namespace opdiff {
namespace {

// A command with more would be hard to read, and `fix` gives the list.
constexpr size_t most_excluded_in_command = 8;
// Where more of the work would have to stay in float, another recipe is the better cure.
constexpr double modest_share = 1.0 / 3;

}  // namespace

std::vector<std::string> recipe_flags(const OptionChange& change) {
  std::vector<std::string> flags;
  if (!change.recipe.empty()) flags = {"--precision", change.recipe};
  for (const std::string& setting : change.recipe_settings)
    flags.insert(flags.end(), {"--recipe", setting});
  for (const std::string& name : change.keep_fp32) flags.insert(flags.end(), {"--keep-fp32", name});
  return flags;
}

QuantisationStudy::QuantisationStudy(const std::vector<Program>& samples, const Subject& subject,
                                     const Backends& backends, const Settings& settings,
                                     RankingChoice choice)
    : settings_(settings),
      trials_(samples, subject, backends, settings),
      ranking_(rank_ops(trials_, choice)) {}

const Sensitivity* QuantisationStudy::find(NodeId id) const {
  const auto found = std::ranges::find(ranking_, id, &RankedOp::node);
  return found == ranking_.end() ? nullptr : &found->sensitivity;
}

QuantisationReport QuantisationStudy::report() const {
  QuantisationReport report{std::ssize(trials_.subject().ops()), trials_.samples(), trials_.count(),
                            trials_.context().tolerance};
  for (const RankedOp& op : ranking_) report.ranking.push_back(op.sensitivity);
  return report;
}

std::optional<Cure> QuantisationStudy::seek_cures(bool is_stand_in, QuantisationReport& report) {
  ExclusionSearch search(trials_, ranking_);
  const std::optional<std::vector<NodeId>> excluded = search.shortest(report.tolerance);
  const bool agrees = excluded && excluded->empty();
  if (agrees) search.sketch();
  report.trade = search.trade();
  report.trials = trials_.count();
  if (agrees) return std::nullopt;

  std::optional<Cure> cure;
  bool is_modest = false;
  if (excluded) {
    OptionChange change;
    for (const NodeId id : *excluded) {
      report.excluded.push_back(trials_.context().op_name(id));
      change.keep_fp32.push_back(report.excluded.back().name);
    }
    const double drift = search.drift_without_first(excluded->size());
    report.cures.push_back({TriedCure::Kind::exclusion, recipe_flags(change), drift, true});
    is_modest = search.share_of(*excluded) <= modest_share;
    if (excluded->size() <= most_excluded_in_command)
      cure = {fact::Step::quantise_less, change, drift};
  }
  for (const RecipeTrial& trial :
       try_other_recipes(trials_, settings_.policy, is_stand_in, settings_.tolerance)) {
    report.cures.push_back({trial.kind, recipe_flags(trial.change), trial.drift, trial.works});
    if (!trial.works || (cure && is_modest)) continue;
    is_modest = true;
    cure = {fact::Step::quantise_less, trial.change, trial.drift};
  }
  report.trials = trials_.count();
  return cure;
}

}  // namespace opdiff
