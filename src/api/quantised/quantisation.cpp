#include "api/quantised/quantisation.h"

#include "compare/judge.h"
#include "core/nearest.h"
#include "core/text.h"
#include "policy/weights.h"
#include "reports/sentences/facts.h"
#include "tools/quantise/calibration.h"

namespace opdiff::api {
namespace {

PreparedSample calibration_sample(const Sample& sample, const std::string& label,
                                  const std::function<PreparedSample(const Sample&)>& prepare) {
  try {
    PreparedSample prepared = prepare(sample);
    for (const fact::GeneratedInput& input : prepared.generated.inputs.inputs) {
      const Graph& graph = prepared.program.graph();
      const std::optional<ValueId> id = graph.find_loosely(input.name);
      if (!id || !graph.values[*id].is_variable)
        throw InputError("it has no data for input \"{}\"", input.name);
    }
    return prepared;
  } catch (const InputError& error) {
    throw InputError("--calibration {}: {}", label, error.what());
  }
}

double worst_of_samples(const RunReport& report) {
  double worst = worst_drift(report.outputs);
  for (const SampleReport& sample : report.samples) worst = std::max(worst, sample.drift);
  return worst;
}

}  // namespace

void require_products(const Program& program, const Policy& policy, const std::string& model) {
  const Graph& graph = program.graph();
  std::vector<std::string> names;
  for (const auto& [id, weights] : products_with_weights(program))
    names.push_back(graph.nodes[id].name);
  const auto any = [&](auto is_such) {
    return std::ranges::any_of(program.nodes(),
                               [&](NodeId id) { return is_such(graph.nodes[id]); });
  };
  if (names.empty()) {
    const char* reason = "no MatMul, Gemm, Conv or Einsum leads to its outputs";
    if (any([](const Node& node) { return multiplies(node.role); }))
      reason = "none of its products multiplies an input's values by a constant weight";
    if (any([](const Node& node) { return node.quantised != nullptr; }))
      reason =
          "it is quantised already. Give its float original with --reference, and no --precision";
    throw InputError("--precision {} finds nothing to quantise in {}: {}",
                     policy.recipe.value_or(Recipe()).name, model, reason);
  }
  // A run may ask for only some of the outputs that the ranges were stored for.
  for (const auto& [name, ranges] : policy.fixed_ranges) {
    if (std::ranges::count(graph.nodes, name, &Node::name) == 0)
      throw InputError("--recipe range:{} names no op.{}", name, did_you_mean(name, names));
  }
}

void calibrate(const std::vector<Sample>& samples,
               const std::function<PreparedSample(const Sample&)>& prepare,
               const Backends& backends, Settings& settings) {
  const StageTimer timer(*settings.monitor, Stage::calibration);
  Calibration calibration(backends, settings);
  for (const Sample& sample : samples) {
    if (sample.inputs.empty()) throw InputError("--calibration holds no tensors");
    const std::string& label = sample.inputs[0].label;
    calibration.add(calibration_sample(sample, label, prepare).program, label);
  }
  // A range that the user gave stands.
  settings.policy.fixed_ranges.insert(calibration.ranges().begin(), calibration.ranges().end());
}

Quantisation::Quantisation(const Program& model, const Settings& settings,
                           const Backends& emulation)
    : settings_(settings),
      backends_(emulation),
      subject_(subject_of_recipe(model, settings.policy)) {}

Quantisation::Quantisation(const Program& original, const Program& file, Counterparts& counterparts,
                           const Settings& settings, const Backends& emulation)
    : settings_(settings),
      backends_(emulation),
      file_(&file.graph()),
      adoption_(std::make_unique<Adoption>(
          adopt_quantisers(original, file, *emulation.target, *settings.monitor))),
      subject_(subject_of_file(*adoption_, original)) {
  pair_through_quantisers(*adoption_, original, file, *emulation.target, *settings.monitor,
                          counterparts);
  settings_.policy = {.recipe = adoption_->nearest_recipe()};
}

std::unique_ptr<QuantisationStudy> Quantisation::study(RankingChoice choice) const {
  return std::make_unique<QuantisationStudy>(samples_, *subject_, backends_, settings_, choice);
}

// The product among the owners of the quantisers in the culprit's span, or else the last owner.
std::optional<NodeId> Quantisation::op_behind(const Culprit& culprit) const {
  if (!adoption_ || !std::holds_alternative<fact::ConversionFault>(culprit.evidence))
    return std::nullopt;
  std::set<ValueId> touched;
  for (NodeId id = 0; id < std::ssize(file_->nodes); ++id) {
    const Node& node = file_->nodes[id];
    if (node.name != culprit.op.name && std::ranges::count(culprit.span, node.name) == 0) continue;
    const auto pair = adoption_->pairs.find(id);
    if (pair != adoption_->pairs.end() && is_any_product(node) &&
        std::ranges::count(subject_->ops(), pair->second) > 0)
      return pair->second;
    touched.insert(node.inputs.begin(), node.inputs.end());
    touched.insert(node.outputs.begin(), node.outputs.end());
  }
  std::optional<NodeId> owner;
  for (const auto& [edge, codes] : adoption_->codes) {
    if (touched.contains(codes))
      owner = std::max(owner.value_or(no_node), adoption_->owners.at(edge)[0]);
  }
  return owner;
}

void Quantisation::name_culprit(RunReport& report) const {
  const std::optional<NodeId> op = report.culprit ? op_behind(*report.culprit) : std::nullopt;
  if (!op || !report.culprit) return;
  Culprit& culprit = *report.culprit;
  // An op that the file has changed in some other way stays the culprit.
  const auto& difference = std::get<fact::ConversionFault>(culprit.evidence).difference;
  const auto named = std::ranges::find(file_->nodes, culprit.op.name, &Node::name);
  if (const auto* altered = std::get_if<fact::AlteredOp>(&difference);
      altered != nullptr && named != file_->nodes.end() && !named->quantised &&
      std::ranges::any_of(altered->changes, [](const fact::OpChange& change) {
        return std::holds_alternative<fact::ChangedAttribute>(change);
      }))
    return;
  for (const auto& [id, partner] : adoption_->pairs) {
    if (partner == *op) culprit.op = file_->nodes[id].op_name();
  }
  const auto place = std::ranges::find_if(
      report.ops, [&](const OpReport& x) { return x.op.name == culprit.op.name; });
  culprit.place = place == report.ops.end() ? 0 : place - report.ops.begin() + 1;
}

void Quantisation::explain_file(const QuantisationStudy& study, RunReport& report) const {
  const std::optional<NodeId> op = report.culprit ? op_behind(*report.culprit) : std::nullopt;
  const Sensitivity* found = op ? study.find(*op) : nullptr;
  if (found == nullptr || !op || !report.culprit) return;
  Culprit& culprit = *report.culprit;
  // Codes that are not the nearest to their weights are a fault of the tool, and not of the format.
  for (const auto& [edge, altered] : adoption_->alterations) {
    if (edge.first != *op || altered.cause != Cause::conversion ||
        found->weights_sqnr.value_or(0) > 6)
      continue;
    culprit.cause = Cause::conversion;
    std::get<fact::ConversionFault>(culprit.evidence).difference = altered.change;
    return;
  }
  blame_quantising(found->why, culprit);
  culprit.span.clear();
  report.cure = {found->kind == LossKind::bias ? fact::Step::widen_bias_scale
                                               : fact::Step::quantise_again};
}

void Quantisation::explain(RankingChoice choice, RunReport& report) const {
  if (samples_.empty() || report.outputs.empty()) return;
  Monitor& monitor = *settings_.monitor;
  const auto rank = [&] {
    const std::unique_ptr<QuantisationStudy> ranked = study(choice);
    QuantisationReport& found = report.quantisation.emplace(ranked->report());
    const std::optional<Cure> cure = ranked->seek_cures(adoption_ != nullptr, found);
    if (adoption_) {
      found.explains_drift = 2 * found.trade.front().drift >= worst_of_samples(report);
      if (found.explains_drift) explain_file(*ranked, report);
    } else if (report.culprit && !report.cure) {
      report.cure = cure;
    }
  };
  try {
    if (choice != RankingChoice::none) monitor.attempt(Stage::ranking, rank);
  } catch (const Interrupted& stopped) {
    report.notes.emplace_back(fact::Interruption{Stage::ranking, stopped.interruption.obstacle});
  }
  for (fact::Interruption& interruption : monitor.take_interruptions())
    report.notes.emplace_back(std::move(interruption));
  if (report.culprit && !report.cure) report.cure = {fact::Step::quantise_less};
}

}  // namespace opdiff::api
