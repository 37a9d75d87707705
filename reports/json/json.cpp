#include "reports/json/json.h"

#include <nlohmann/json.hpp>

#include <set>
#include "reports/json/baseline.h"
#include "reports/sentences/commands.h"
#include "reports/sentences/facts.h"
#include "reports/sentences/phrases.h"

namespace opdiff::reports {
namespace {

using Json = nlohmann::ordered_json;

Json real(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

Json encode(Format format) { return name_of(format); }

Json encode(const Statistics& x) {
  return {{"min", real(x.min)}, {"max", real(x.max)}, {"mean", real(x.mean)}, {"nan", x.nan},
          {"inf", x.inf},       {"zero", x.zero},     {"finite", x.finite}};
}

Json encode(bool value) { return value; }

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class Fact>
Json sentence_or_null(const std::optional<Fact>& fact) {
  return text_or_null(sentence_or_empty(fact));
}

Json encode(const DeviceInfo& gpu) {
  return {{"index", gpu.index},   {"name", gpu.name},           {"capability", gpu.capability},
          {"memory", gpu.memory}, {"driver", gpu.driver},       {"runtime", gpu.runtime},
          {"cublas", gpu.cublas}, {"math_mode", gpu.math_mode}, {"environment", gpu.environment}};
}

Json encode(const ProductCheck& check) {
  return {{"device", check.device},
          {"what", check.what},
          {"precision", check.precision},
          {"outcome", name_of(check.outcome)},
          {"detail", sentence_or_null(check.detail)},
          {"seconds", check.seconds}};
}

// Names in a model need not be valid UTF-8, but JSON must be.
std::string dump(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

// Declared ahead, for the templates.
Json encode(const TensorReport& tensor);
Json encode(const OpReport& op);
Json encode(const Finding& finding);
Json encode(const Culprit& culprit);
Json encode(const Cure& cure);
Json encode(const OutputReport& output);
Json encode(const NotJudged& group);
Json encode(const Unsupported& kind);
Json encode(const LossScale& scale);
Json encode(const SampleReport& sample);
Json encode(const Headroom& headroom);
Json encode(const Element& element);
Json encode(const Closeup& closeup);

template <class T>
Json encode(const std::optional<T>& value) {
  return value ? encode(*value) : Json();
}

template <class T>
Json encode(const std::vector<T>& values) {
  Json array = Json::array();
  for (const T& value : values) array.push_back(encode(value));
  return array;
}

Json identify(const char* key, const OpName& op) {
  Json json{{key, op.name}, {"type", op.type}};
  if (!op.source.module.empty()) json["source"]["module"] = op.source.module;
  if (!op.source.file.empty()) {
    json["source"]["file"] = op.source.file;
    json["source"]["line"] = op.source.line;
  }
  return json;
}

Json encode(const TensorReport& tensor) {
  return {{"name", tensor.name},
          {"shape", tensor.shape},
          {"drift", tensor.is_hole && !tensor.target ? Json() : real(tensor.drift)},
          {"reference", encode(tensor.reference)},
          {"target", encode(tensor.target)}};
}

Json encode(const Element& element) {
  return {{"index", element.index},
          {"reference", real(element.reference)},
          {"target", real(element.target)}};
}

Json encode(const Exponents& x) {
  return {
      {"least", x.least}, {"counts", x.counts}, {"zero", x.zero}, {"inf", x.inf}, {"nan", x.nan}};
}

Json encode(const Closeup& closeup) {
  return {
      {"tensor", closeup.tensor},
      {"is_input", closeup.is_input},
      {"shape", closeup.shape},
      {"iterations", closeup.iterations},
      {"format", encode(closeup.format)},
      {"exponents", {{"reference", encode(closeup.reference)}, {"target", encode(closeup.target)}}},
      {"rule", sentence_or_null(closeup.rule)},
      {"wrong", closeup.wrong},
      {"map", closeup.map},
      {"axes", closeup.axes},
      {"worst", encode(closeup.worst)}};
}

Json encode(const OpReport& op) {
  Json json = identify("name", op.op);
  json["precision"] = encode(op.precision);
  if (op.bound_ratio) json["error_over_bound"] = real(*op.bound_ratio);
  if (op.variation) json["varies"] = sentence(*op.variation);
  if (op.warning) json["warning"] = sentence(*op.warning);
  if (op.headroom) json["headroom"] = real(*op.headroom);
  json["inputs"] = op.inputs;
  json["outputs"] = encode(op.outputs);
  return json;
}

Json encode(const Finding& finding) {
  Json json = identify("op", finding.op);
  json["cause"] = name_of(finding.cause);
  json["effect"] = name_of(finding.effect);
  json["iterations"] = finding.iterations;
  json["summary"] = sentence(finding.evidence);
  json["sample"] = finding.sample;
  json["closeups"] = encode(finding.closeups);
  return json;
}

Json encode(const Culprit& culprit) {
  Json json = identify("op", culprit.op);
  json["cause"] = name_of(culprit.cause);
  json["iterations"] = culprit.iterations;
  json["summary"] = sentence(culprit.evidence);
  if (!culprit.span.empty()) json["span"] = culprit.span;
  if (culprit.input_drift) json["input_drift"] = real(*culprit.input_drift);
  json["magnifier"] = culprit.amplifier ? identify("op", *culprit.amplifier) : Json();
  json["dominates"] = culprit.dominates;
  json["drift_before"] = real(culprit.drift_before);
  json["drift_after"] = real(culprit.drift_after);
  json["place"] = culprit.place;
  json["signature"] = sentence_or_null(culprit.signature);
  json["tensor"] = encode(culprit.tensor);
  json["path"] = culprit.path;
  json["closeups"] = encode(culprit.closeups);
  if (!culprit.listing.lines.empty())
    json["listing"] = {{"first_line", culprit.listing.first_line},
                       {"lines", culprit.listing.lines}};
  return json;
}

Json encode(const Cure& cure) {
  return {{"advice", sentence(cure.advice)},
          {"flags", flags_for(cure.change.value_or(OptionChange()))},
          {"command", cure.command},
          {"drift", cure.change ? real(cure.drift) : Json()}};
}

void add_logits(const LogitsReport& logits, Json& json) {
  const WorstPosition& worst = logits.worst;
  json.update({{"top1", logits.top1()},
               {"kl", real(logits.kl)},
               {"positions", logits.positions},
               {"changed", logits.changed}});
  json["worst_position"] = {
      {"index", worst.index},
      {"kl", real(worst.kl)},
      {"reference", worst.reference_choice},
      {"target", worst.target_choice < 0 ? Json() : Json(worst.target_choice)},
      {"sample", worst.sample}};
  if (logits.limits.min_top1) json["min_top1"] = *logits.limits.min_top1;
  if (logits.limits.max_kl) json["max_kl"] = real(*logits.limits.max_kl);
}

Json encode(const Headroom& headroom) {
  Json json{{"factor", real(headroom.factor)}};
  json.update(identify("op", headroom.op));
  json.update({{"tensor", text_or_null(headroom.tensor)},
               {"magnitude", real(headroom.magnitude)},
               {"format", encode(headroom.format)},
               {"sample", headroom.sample}});
  return json;
}

Json encode(const OutputReport& output) {
  Json json = encode(output.tensor);
  json["tolerance"] = real(output.tolerance);
  if (output.logits) add_logits(*output.logits, json);
  if (output.is_gradient) json["gradient"] = true;
  if (output.tensor.is_hole) json["recorded"] = false;
  if (output.part) json["part"] = {{"tensor", output.part->tensor}, {"size", output.part->size}};
  json["stand_in"] = output.stand_in;
  json["exemption"] = text_or_null(exemptions_phrase(output.exemptions));
  return json;
}

Json encode(const NotJudged& group) {
  return {{"ops", group.ops}, {"reason", sentence(group.reason)}};
}

Json encode(const Unsupported& kind) {
  return {{"type", kind.type}, {"ops", kind.ops}, {"reasons", kind.reasons}};
}

Json encode(const LossScale& scale) {
  Json json{{"min", Json()},
            {"max", Json()},
            {"applied", scale.applied},
            {"in_graph", real(scale.own)},
            {"searched", scale.searched},
            {"vanishing", Json::array()}};
  if (scale.window) json.update({{"min", scale.window->min}, {"max", scale.window->max}});
  for (const VanishingGradient& gradient : scale.vanishing) {
    json["vanishing"].push_back({{"name", gradient.name}, {"share", gradient.share}});
  }
  return json;
}

Json encode(const SampleReport& sample) {
  Json json{{"name", sample.name},
            {"verdict", name_of(sample.verdict)},
            {"drift", real(sample.drift)},
            {"culprit", sample.culprit ? identify("op", *sample.culprit) : Json()}};
  if (sample.headroom) json["headroom"] = real(*sample.headroom);
  if (sample.top1) json["top1"] = real(*sample.top1);
  if (sample.kl) json["kl"] = real(*sample.kl);
  return json;
}

Json encode(const Conversion& conversion) {
  return {{"original", conversion.original},
          {"paired", conversion.paired},
          {"constants", sentences(conversion.constants)}};
}

// An array of what `function` gives for each item, less the nulls.
template <class Items, class Function>
Json each(const Items& items, Function function) {
  Json array = Json::array();
  for (const auto& item : items) {
    if (Json json = function(item); !json.is_null()) array.push_back(std::move(json));
  }
  return array;
}

void add_fix(const FixReport& fix, Json& json) {
  json["keep_fp32"] = each(fix.kept, [](const KeptOp& kept) { return Json(kept.op.name); });
  const auto with_reason = [](const KeptOp& kept) {
    Json op = identify("op", kept.op);
    op["reason"] = sentence(kept.reason);
    return op;
  };
  const auto list = [](const fact::ToolList& x) -> Json {
    return {{"tool", x.tool}, {"text", x.text}};
  };
  json["fix"] = {{"files", fix.files},
                 {"precision", name_of(fix.format)},
                 {"headroom", fix.headroom},
                 {"drift_before", real(fix.drift_before)},
                 {"drift_after", real(fix.drift_after)},
                 {"float_ops", fix.float_ops},
                 {"low_ops", fix.low_ops},
                 {"low_share", fix.low_share},
                 {"trials", fix.trials},
                 {"exhaustive", fix.exhaustive},
                 {"kept", each(fix.kept, with_reason)},
                 {"lists", each(tool_lists(fix.lists), list)},
                 {"better", sentences(fix.better)},
                 {"needed", fix.was_needed}};
  if (!fix.recipe.empty()) json["fix"]["recipe"] = fix.recipe;
}

void add_quantisation(const QuantisationReport& found, Json& json) {
  const auto maybe = [](std::optional<double> x) { return x ? real(*x) : Json(); };
  json["sensitivity"] = each(found.ranking, [&](const Sensitivity& x) {
    Json entry = identify("op", x.op);
    entry.update({{"drift", real(x.drift)},
                  {"measured", x.is_measured},
                  {"weights_sqnr", maybe(x.weights_sqnr)},
                  {"activations_sqnr", maybe(x.activations_sqnr)},
                  {"share", x.share},
                  {"cause", name_of(x.kind)},
                  {"summary", sentence(x.why)}});
    return entry;
  });
  const auto point = [](const TradePoint& x) -> Json {
    return {{"excluded", x.excluded}, {"share", x.share}, {"drift", real(x.drift)}};
  };
  const auto cure = [](const TriedCure& x) -> Json {
    return {{"kind", name_of(x.kind)},
            {"flags", x.flags},
            {"drift", real(x.drift)},
            {"works", x.works}};
  };
  json["quantisation"] = {
      {"ops", found.ops},
      {"samples", found.samples},
      {"trials", found.trials},
      {"tolerance", real(found.tolerance)},
      {"explains_drift", found.explains_drift},
      {"trade", each(found.trade, point)},
      {"cures", each(found.cures, cure)},
      {"excluded", each(found.excluded, [](const OpName& op) { return identify("op", op); })}};
}

void add_reproducer(const ReproducerReport& reproducer, Json& json) {
  json["command"] = reproducer.command;
  json["reduce"] = {{"folder", reproducer.folder},
                    {"ops", reproducer.ops},
                    {"anonymous", reproducer.anonymous},
                    {"input_values", reproducer.input_values},
                    {"constant_values", reproducer.constant_values},
                    {"recorded_values", reproducer.recorded_values}};
}

}  // namespace

std::string json_report(const RunReport& result) {
  const TargetReport& target = result.target;
  Json json{
      {"schema", schema_version},
      {"verdict", name_of(result.verdict)},
      {"model", result.model},
      {"arguments", result.arguments},
      {"target",
       {{"kind", name_of(target.kind)},
        {"precision", precision_flag(target)},
        {"policy", name_of(target.policy)},
        {"narrowest", name_of(target.narrowest)},
        {"accumulate", name_of(target.accumulator)},
        {"gpu", encode(target.device)},
        {"why_no_gpu", text_or_null(target.why_no_gpu)},
        {"gpu_model", text_or_null(target.gpu_model)},
        {"kernels", text_or_null(target.kernels ? std::string(name_of(*target.kernels)) : "")},
        {"recording", text_or_null(target.recording)},
        {"live", target.is_live},
        {"repeat", target.repeats}}},
      {"obstacle", sentence_or_null(result.obstacle)},
      {"sample", result.sample},
      {"samples", encode(result.samples)},
      {"culprit", encode(result.culprit)},
      {"cure", encode(result.cure)},
      {"loss_scale", encode(result.loss_scale)},
      {"headroom", encode(result.headroom)},
      {"findings", encode(result.findings)},
      {"outputs", encode(result.outputs)},
      {"notes", sentences(result.notes)},
      {"not_judged", encode(result.not_judged)},
      {"unsupported", encode(result.unsupported)},
  };
  if (target.is_quantised) {
    json["target"].update({{"quantised", true},
                           {"recipe", target.recipe_settings},
                           {"calibration_samples", target.calibration_samples}});
    json["sensitivity"] = Json::array();
  }
  if (result.quantisation) add_quantisation(*result.quantisation, json);
  if (result.baseline) json["baseline"] = baseline_json(*result.baseline);
  if (result.conversion) json["conversion"] = encode(*result.conversion);
  if (result.fix) add_fix(*result.fix, json);
  if (result.reproducer) add_reproducer(*result.reproducer, json);
  json["ops"] = encode(result.ops);
  return dump(json);
}

std::string json_report(const DoctorReport& report) {
  constexpr std::array verdicts{"sound", "sound", "incomplete", "wrong"};
  const MachineInfo& machine = report.machine;
  return dump({
      {"schema", schema_version},
      {"verdict", verdicts.at(static_cast<size_t>(report.worst()))},
      {"machine",
       {{"cpu", machine.cpu},
        {"threads", machine.threads},
        {"memory", machine.memory},
        {"blas", machine.blas}}},
      {"gpu", encode(report.gpu)},
      {"why_no_gpu", text_or_null(report.why_no_gpu)},
      {"tf32",
       {{"when_asked", encode(report.tf32_when_asked)}, {"unasked", encode(report.tf32_unasked)}}},
      {"checks", encode(report.checks)},
  });
}

std::string json_report(const Inspection& inspection) {
  const auto endpoint = [](const Endpoint& x) -> Json {
    return {{"name", x.name}, {"dtype", x.dtype}, {"shape", text_or_null(x.shape)}};
  };
  const auto malformed = [](const fact::MalformedOp& node) {
    Json json = identify("op", node.op);
    json["problem"] = node.problem;
    return json;
  };
  const auto planned = [](const PlannedOp& op) {
    Json json = identify("name", op.op);
    json.update({{"precision", encode(op.precision)},
                 {"needed", op.needed},
                 {"reason", sentence(op.reason)}});
    return json;
  };
  const std::string_view as_declared =
      inspection.recipe.empty() ? "graph" : inspection.recipe.c_str();
  Json counts = Json::object();
  for (const auto& [type, count] : inspection.op_counts) counts[type] = count;
  return dump({
      {"schema", schema_version},
      {"model", inspection.model},
      {"framework", name_of(inspection.framework)},
      {"precision", inspection.precision ? name_of(*inspection.precision) : as_declared},
      {"policy", name_of(inspection.policy)},
      {"inputs", each(inspection.inputs, endpoint)},
      {"outputs", each(inspection.outputs, endpoint)},
      {"op_counts", counts},
      {"unsupported", encode(inspection.unsupported)},
      {"malformed", each(inspection.malformed, malformed)},
      {"converted",
       each(inspection.ops,
            [](const PlannedOp& op) { return op.converted ? Json(op.op.name) : Json(); })},
      {"notes", sentences(inspection.notes)},
      {"ops", each(inspection.ops, planned)},
  });
}

std::string json_report(const GraphDifference& difference) {
  const auto name = [](const OpName& op) { return Json(op.name); };
  const auto renaming = [](const Renaming& op) -> Json {
    return {{"from", op.from}, {"to", op.to}};
  };
  const auto change = [](const ChangedOp& op) {
    Json json = identify("op", op.op);
    json.update({{"was", op.first_name},
                 {"changes", sentences(op.changes)},
                 {"precision",
                  {{"from", encode(op.first_precision)}, {"to", encode(op.second_precision)}}}});
    return json;
  };
  return dump({
      {"schema", schema_version},
      {"verdict", difference.any() ? "different" : "same"},
      {"compared", "graphs"},
      {"first", difference.first},
      {"second", difference.second},
      {"added", each(difference.added, name)},
      {"removed", each(difference.removed, name)},
      {"changed", each(difference.changed, [](const ChangedOp& op) { return Json(op.op.name); })},
      {"changes", each(difference.changed, change)},
      {"renamed", each(difference.renamed, renaming)},
  });
}

std::string json_report(const ValueDifference& difference) {
  const auto change = [](const ChangedTensor& tensor) -> Json {
    return {{"name", tensor.name},
            {"op", text_or_null(tensor.op)},
            {"sample", tensor.sample},
            {"summary", sentence(tensor.change)},
            {"drift", tensor.drift ? real(*tensor.drift) : Json()},
            {"first", encode(tensor.first)},
            {"second", encode(tensor.second)}};
  };
  std::set<std::string> listed;
  const auto name_once = [&](const ChangedTensor& tensor) {
    const std::string& name = tensor.op.empty() ? tensor.name : tensor.op;
    return listed.insert(name).second ? Json(name) : Json();
  };
  return dump({
      {"schema", schema_version},
      {"verdict", difference.changed.empty() ? "same" : "different"},
      {"compared", "values"},
      {"first", difference.first},
      {"second", difference.second},
      {"tolerance", real(difference.tolerance)},
      {"samples", difference.samples},
      {"tensors", difference.compared},
      {"added", difference.only_second},
      {"removed", difference.only_first},
      {"changed", each(difference.changed, name_once)},
      {"changes", each(difference.changed, change)},
      {"notes", sentences(difference.notes)},
  });
}

}  // namespace opdiff::reports
