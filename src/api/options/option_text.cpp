#include "opdiff/option_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <functional>

#include "api/destinations.h"
#include "api/inputs/tensor_sets.h"
#include "api/options/option_values.h"
#include "core/error.h"
#include "core/text.h"
#include "gpu/emulated/tensor_core.h"

namespace opdiff {
namespace {

using namespace api;
using Text = const std::string&;

struct FlagRule {
  std::function<void(Request&, Text)> apply;
  bool repeats_run = true;  // false if it only asks for a file or a stop
};

size_t choice_in(Text flag, Text text) {
  const std::vector<std::string> words = choices_of(flag);
  const auto found = std::ranges::find(words, lowercase(text));
  if (found == words.end())
    throw InputError("{} takes {}, but got \"{}\"", flag, fmt::join(words, "|"), text);
  return found - words.begin();
}

// The split is only provisional, since both names may hold "=".
std::pair<std::string, std::string> parse_mask(Text text) {
  const size_t cut = text.find('=');
  if (cut == std::string::npos)
    throw InputError("--output-mask takes OUTPUT=INPUT, but got \"{}\"", text);
  return {text.substr(0, cut), text.substr(cut + 1)};
}

template <class Value>
void set_entry(std::map<std::string, Value>& entries, std::pair<std::string, Value> entry) {
  entries.insert_or_assign(entry.first, entry.second);
}

FlagRule report_rule(ReportFormat format) {
  return {[format](Request& to, Text x) {
            to.reports[format] = x;
            if (x != "-") to.run.destinations.push_back(x);
          },
          false};
}

const std::map<std::string, FlagRule>& flag_rules() {
  // clang-format off
  static const std::map<std::string, FlagRule> rules{
    {"", {[](Request& to, Text x) { to.model = x; }}},
    {"--checkpoint", {[](Request& to, Text x) { to.loading.checkpoint = x; }}},
    {"--reference", {[](Request& to, Text x) { to.reference = x; }}},
    {"--inputs", {[](Request& to, Text x) { to.run.inputs.emplace_back(tensor_path_in(x)); }}},
    {"--recorded", {[](Request& to, Text x) { to.run.recorded.emplace_back(tensor_path_in(x)); }}},
    {"--outputs", {[](Request& to, Text x) { to.run.outputs.push_back(x); }}},
    {"--output-mask", {[](Request& to, Text x) { to.run.output_masks.push_back(parse_mask(x)); }}},
    {"--shape", {[](Request& to, Text x) { set_entry(to.run.shapes, parse_shape(x)); }}},
    {"--dim", {[](Request& to, Text x) { set_entry(to.run.dimensions, parse_dimension(x)); }}},
    {"--range", {[](Request& to, Text x) { set_entry(to.run.ranges, parse_range(x)); }}},
    {"--seed", {[](Request& to, Text x) { to.run.seed = parse_count("--seed", x, 0); }}},
    {"--loss-scale", {[](Request& to, Text x) { to.run.loss_scale = parse_loss_scale(x); }}},
    {"--gradient-seed", {[](Request& to, Text x) { to.run.gradient_seeds.push_back(x); }}},
    {"--precision", {[](Request& to, Text x) {
      to.run.precision = static_cast<Precision>(choice_in("--precision", x)); }}},
    {"--recipe", {[](Request& to, Text x) { to.run.recipe.push_back(x); }}},
    {"--calibration", {[](Request& to, Text x) {
      to.run.calibration.emplace_back(tensor_path_in(x)); }}},
    {"--ranking", {[](Request& to, Text x) {
      to.run.ranking = static_cast<RankingChoice>(choice_in("--ranking", x)); }}},
    {"--policy", {[](Request& to, Text x) {
      to.run.policy = static_cast<PolicyKind>(choice_in("--policy", x)); }}},
    {"--keep-fp32", {[](Request& to, Text x) { to.run.keep_fp32.push_back(x); }}},
    {"--accumulate", {[](Request& to, Text x) {
      to.run.accumulator = choice_in("--accumulate", x) == 0 ? Format::fp32 : Format::fp16; }}},
    {"--target", {[](Request& to, Text x) {
      to.run.target = static_cast<TargetChoice>(choice_in("--target", x)); }}},
    {"--gpu-model", {[](Request& to, Text x) {
      to.run.gpu_model = tensor_cores.at(choice_in("--gpu-model", x)).name; }}},
    {"--kernels", {[](Request& to, Text x) {
      to.run.kernels = static_cast<Kernels>(choice_in("--kernels", x)); }}},
    {"--cublas", {[](Request& to, Text x) {
      to.run.cublas = static_cast<CublasMode>(choice_in("--cublas", x)); }}},
    {"--repeat", {[](Request& to, Text x) { to.run.repeats = parse_count("--repeat", x, 1); }}},
    {"--max-iterations", {[](Request& to, Text x) {
      to.run.most_iterations = parse_count("--max-iterations", x, 1); }}},
    {"--tolerance", {[](Request& to, Text x) { to.run.tolerance = parse_tolerance(x); }}},
    {"--logits", {[](Request& to, Text x) { to.run.logits.push_back(x); }}},
    {"--min-top1", {[](Request& to, Text x) { to.run.min_top1 = parse_min_top1(x); }}},
    {"--max-kl", {[](Request& to, Text x) { to.run.max_kl = parse_max_kl(x); }}},
    {"--baseline", {[](Request& to, Text x) { to.run.baseline = x; }, false}},
    {"--device", {[](Request& to, Text x) {
      to.resources.device = static_cast<int>(parse_count("--device", x, 0, 1024)); }}},
    {"--threads", {[](Request& to, Text x) {
      to.resources.threads = static_cast<int>(parse_count("--threads", x, 1, 1024)); }}},
    {"--max-memory", {[](Request& to, Text x) { to.resources.memory = parse_memory(x); }}},
    {"--json", report_rule(ReportFormat::json)},
    {"--html", report_rule(ReportFormat::html)},
    {"--junit", report_rule(ReportFormat::junit)},
    {"--markdown", report_rule(ReportFormat::markdown)},
    {"--sarif", report_rule(ReportFormat::sarif)},
    {"--save-outputs", {[](Request& to, Text x) { to.run.save_outputs = x; }, false}},
    {"--trace", {[](Request& to, Text x) { to.run.trace = x; }, false}},
    {"--trace-tensors", {[](Request& to, Text x) { to.run.trace_tensors.push_back(x); }, false}},
    {"--break-at", {[](Request& to, Text x) { to.run.break_at.push_back(x); }, false}},
    {"--output", {[](Request& to, Text x) { to.output = x; }, false}},
    {"--headroom", {[](Request& to, Text x) { to.headroom = parse_headroom(x); }, false}},
    {"--why", {[](Request& to, Text x) { to.why.push_back(x); }, false}},
  };
  // clang-format on
  return rules;
}

template <class Enum>
std::vector<std::string> names_up_to(Enum last) {
  std::vector<std::string> names;
  for (int code = 0; code <= static_cast<int>(last); ++code)
    names.emplace_back(name_of(static_cast<Enum>(code)));
  return names;
}

}  // namespace

void apply_argument(Request& request, const Argument& argument) {
  const auto rule = flag_rules().find(argument.flag);
  if (rule == flag_rules().end()) throw InputError("there is no flag {}", argument.flag);
  // An unset variable of a shell leaves such a flag as if it were not given. It must not drop data.
  const bool names_data =
      is_among("--inputs --calibration --recorded --outputs --keep-fp32", argument.flag);
  if (argument.value.empty() && !argument.flag.empty() && !names_data) return;
  rule->second.apply(request, argument.value);
  if (rule->second.repeats_run) request.run.arguments.push_back(argument);
}

std::vector<std::string> choices_of(const std::string& flag) {
  if (flag == "--precision") return names_up_to(Precision::int4);
  if (flag == "--ranking") return names_up_to(RankingChoice::none);
  if (flag == "--policy") return names_up_to(PolicyKind::torch_amp);
  if (flag == "--accumulate") return {"fp32", "fp16"};
  if (flag == "--target") return names_up_to(TargetChoice::emulated);
  if (flag == "--kernels") return names_up_to(Kernels::pytorch_cuda);
  if (flag == "--cublas") return names_up_to(CublasMode::strict);
  if (flag != "--gpu-model") return {};
  std::vector<std::string> cores;
  for (const TensorCore& core : tensor_cores) cores.emplace_back(core.name);
  return cores;
}

Model load_models(Request& request) {
  // A slip in a report's name should not wait for a large model to load.
  Destinations(request.run.destinations, {request.run.save_outputs, request.run.trace})
      .spare(Paths{request.loading.files.empty() ? request.model : "",
                   request.loading_reference.files.empty() ? request.reference : ""});
  Model model = Model::load(request.model, request.loading);
  if (request.reference.empty()) return model;
  request.loading_reference.checkpoint = request.loading.checkpoint;
  request.loading_reference.as_original = true;
  request.run.original = Model::load(request.reference, request.loading_reference);
  return model;
}

}  // namespace opdiff
