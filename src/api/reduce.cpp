
#include "api/capture.h"
#include "api/options/arguments.h"
#include "api/options/recipe.h"
#include "api/run.h"
#include "compare/measures/logits.h"
#include "core/error.h"
#include "io/output_folder.h"
#include "io/tensors/npz.h"
#include "opdiff/session.h"
#include "reports/markdown.h"
#include "tools/reduce/shrink.h"

namespace opdiff {
namespace {

using namespace api;

int64_t values_in(const std::map<ValueId, Array>& tensors) {
  int64_t count = 0;
  for (const auto& [id, array] : tensors) count += array.size();
  return count;
}

std::string npz_of(const std::map<ValueId, Array>& tensors, const WrittenExcerpt& written) {
  NamedArrays named;
  for (const auto& [id, array] : tensors) named.push_back({written.values.at(id), array});
  return io::format_npz(named);
}

std::optional<fact::Obstacle> what_cut_short(const RunReport& report) {
  for (const fact::Note& note : report.notes) {
    if (const auto* interruption = std::get_if<fact::Interruption>(&note))
      return interruption->obstacle;
  }
  return report.outputs.empty() ? report.obstacle : std::nullopt;
}

// Every trial writes the candidate and reads it back, so that what passes is what the user gets.
class Reducer {
 public:
  Reducer(Run& run, const CulpritSite& site, size_t sample, bool anonymous)
      : run_(&run),
        site_(&site),
        anonymous_(anonymous),
        prepared_(run.prepare(run.samples().at(sample))),
        copier_(run.file()),
        model_name_(prepared_.program.graph().framework == Framework::onnx ? "model.onnx"
                                                                           : "graph.pb") {
    if (prepared_.recording) adopt_what_cannot_run(prepared_.program, *prepared_.recording);
    plan_ = make_plan(prepared_.program, run.settings().policy);
  }

  // Throws UnsupportedError if nothing that can be written fails again.
  Reproducer search() {
    const Backends& backends = run_->backends();
    const int64_t most = run_->settings().most_iterations;
    const Recording* recording = prepared_.recording ? &*prepared_.recording : nullptr;
    const bool exact = site_->culprit.cause == Cause::invalid;
    const ExecutionMode mode = exact ? ExecutionMode{backends.reference, nullptr, most}
                                     : ExecutionMode{backends.target, &plan_, most, recording};
    Monitor& monitor = *run_->settings().monitor;
    const auto reproduces = [&](const Reproducer& candidate) {
      const StageTimer timer(monitor, Stage::reduce_trial);
      return failure_of(candidate).has_value();
    };
    std::optional<Reproducer> found =
        find_fewest_ops({&prepared_.program, mode, recording, site_, &monitor}, reproduces);
    if (!found) {
      throw UnsupportedError("no part of the model fails by itself for that cause{}{}",
                             hindrance_.empty() ? "" : ": ", hindrance_);
    }
    // A recording holds only for its own shapes, and a loop's body may declare them.
    const auto is_plain = [&](NodeId id) {
      return prepared_.program.graph().nodes[id].regions.empty();
    };
    if (recording == nullptr && std::ranges::all_of(found->excerpt.nodes, is_plain))
      shrink_tensors(*found, reproduces);
    return std::move(*found);
  }

  ReproducerReport write(Reproducer reproducer, const TargetReport& target,
                         io::OutputFolder& folder) {
    std::optional<RunReport> result = failure_of(reproducer);
    if (!result) throw UnsupportedError("the reproducer does not fail every time");
    Excerpt& excerpt = reproducer.excerpt;
    excerpt.anonymous = anonymous_;
    size_t index = 0;
    for (auto& [id, shape] : excerpt.outputs) shape = result->outputs.at(index++).tensor.shape;
    const WrittenExcerpt written = copier_.writer().write(excerpt);
    const ReproducerReport report{.command = command_for(reproducer, written),
                                  .ops = std::ssize(result->ops),
                                  .anonymous = anonymous_,
                                  .input_values = values_in(excerpt.inputs),
                                  .constant_values = values_in(excerpt.constants),
                                  .recorded_values = values_in(reproducer.recorded)};
    const Format narrowest = result->target.narrowest;
    result->target = target;
    result->target.narrowest = narrowest;
    result->target.policy = PolicyKind::all;
    if (prepared_.recording) result->target.recording = "recorded.npz";
    folder.add(model_name_, written.bytes);
    if (!excerpt.inputs.empty()) folder.add("inputs.npz", npz_of(excerpt.inputs, written));
    if (prepared_.recording) folder.add("recorded.npz", npz_of(reproducer.recorded, written));
    folder.add("README.md", reports::reproducer_readme(*result, report));
    return report;
  }

 private:
  // A policy would choose differently in the smaller graph, so each op's precision is spelled out.
  std::vector<std::string> kept_in(const WrittenExcerpt& written) const {
    const std::optional<Format> low = run_->settings().policy.precision;
    std::vector<std::string> names;
    for (const auto& [id, name] : written.ops) {
      const Node& node = prepared_.program.graph().nodes[id];
      const bool would_be_low =
          low.value_or(declared_format(prepared_.program.graph(), node).value_or(Format::fp32)) <
              Format::tf32 ||
          (low == Format::tf32 && multiplies(node.role));
      const bool is_exempt =
          multiplies(node.role) && run_->settings().policy.recipe && !plan_[id].quantised;
      if (is_exempt || (node.regions.empty() && would_be_low && plan_[id].label >= Format::fp32))
        names.push_back(name);
    }
    return names;
  }

  std::vector<std::string> limited_logits_in(const Reproducer& reproducer,
                                             const WrittenExcerpt& written) const {
    if (!run_->settings().logit_limits.any()) return {};
    const ValueIds logits = logits_among(prepared_.program, run_->settings().logits);
    std::vector<std::string> names;
    for (const auto& [id, shape] : reproducer.excerpt.outputs) {
      if (std::ranges::count(logits, id) > 0) names.push_back(written.values.at(id));
    }
    return names;
  }

  // The ops may have new names.
  std::map<std::string, std::vector<Interval>> ranges_in(const WrittenExcerpt& written) const {
    const auto& fixed = run_->settings().policy.fixed_ranges;
    std::map<std::string, std::vector<Interval>> ranges;
    for (const auto& [id, name] : written.ops) {
      const auto found = fixed.find(prepared_.program.graph().nodes[id].name);
      if (found != fixed.end()) ranges[name] = found->second;
    }
    return ranges;
  }

  std::vector<std::string> command_for(const Reproducer& reproducer,
                                       const WrittenExcerpt& written) const {
    const RunOptions& options = run_->options();
    Arguments arguments{{"", model_name_}};
    if (!reproducer.excerpt.inputs.empty()) arguments.push_back({"--inputs", "inputs.npz"});
    if (prepared_.recording) arguments.push_back({"--recorded", "recorded.npz"});
    for (const auto& [id, shape] : reproducer.excerpt.outputs) {
      if (prepared_.program.graph().framework == Framework::tensorflow)
        arguments.push_back({"--outputs", written.values.at(id)});
    }
    const auto add = [&](const char* flag, const auto& value) {
      arguments.push_back({flag, fmt::format("{}", value)});
    };
    if (const std::optional<Format> low = run_->settings().policy.precision)
      add("--precision", name_of(*low));
    if (const std::optional<Recipe>& recipe = run_->settings().policy.recipe)
      add("--precision", recipe->name);
    for (const std::string& setting : options.recipe) {
      if (!is_range_setting(setting)) add("--recipe", setting);
    }
    for (const auto& [op, ranges] : ranges_in(written)) add("--recipe", range_setting(op, ranges));
    for (const std::string& name : kept_in(written)) add("--keep-fp32", name);
    if (options.accumulator) add("--accumulate", name_of(*options.accumulator));
    if (options.target) add("--target", name_of(*options.target));
    if (!options.gpu_model.empty()) add("--gpu-model", options.gpu_model);
    if (options.kernels) add("--kernels", name_of(*options.kernels));
    if (options.cublas) add("--cublas", name_of(*options.cublas));
    if (options.seed) add("--seed", *options.seed);
    if (options.repeats) add("--repeat", *options.repeats);
    if (options.tolerance) add("--tolerance", *options.tolerance);
    const std::vector<std::string> logits = limited_logits_in(reproducer, written);
    for (const std::string& name : logits) add("--logits", name);
    if (!logits.empty() && options.min_top1) add("--min-top1", *options.min_top1);
    if (!logits.empty() && options.max_kl) add("--max-kl", *options.max_kl);
    return run_command(arguments);
  }

  RunReport judge(const Reproducer& reproducer, const WrittenExcerpt& written) const {
    const ModelFile model =
        import_carried({{{model_name_, io::own_bytes(written.bytes)}}, model_name_});
    const auto there = [&](ValueId id) {
      return find_value(model.graph, written.values.at(id), "reduce");
    };
    ValueIds outputs;
    for (const auto& [id, shape] : reproducer.excerpt.outputs) outputs.push_back(there(id));
    Feeds feeds;
    for (const auto& [id, array] : reproducer.excerpt.inputs) feeds[there(id)] = array;
    Recording recording;
    for (const auto& [id, array] : reproducer.recorded) recording[there(id)] = array;
    Program program(model.graph, outputs, std::move(feeds));
    if (!program.open_inputs().empty()) return {};
    program.seed_random_ops(prepared_.program.random_seed());
    Settings settings = run_->settings();
    settings.policy.keep_fp32 = kept_in(written);
    settings.policy.kind = PolicyKind::all;
    settings.policy.fixed_ranges = ranges_in(written);
    settings.seeks_cure = false;
    settings.logits = limited_logits_in(reproducer, written);
    if (settings.logits.empty()) settings.logit_limits = {};
    return diagnose(std::move(program), prepared_.recording ? &recording : nullptr,
                    run_->backends(), settings)
        .result;
  }

  // Empty unless it fails as the model does.
  std::optional<RunReport> failure_of(Reproducer reproducer) {
    reproducer.excerpt.anonymous = anonymous_;
    try {
      const WrittenExcerpt written = copier_.writer().write(reproducer.excerpt);
      RunReport result = judge(reproducer, written);
      // The culprit of a search that was cut short is only a guess.
      const std::optional<fact::Obstacle> stop = what_cut_short(result);
      if (stop && run_->settings().monitor->has_lost_device())
        throw Interrupted({Stage::reduce_trial, *stop});
      if (stop) return std::nullopt;
      const Culprit& wanted = site_->culprit;
      if (!result.culprit || result.culprit->cause != wanted.cause ||
          result.outputs.size() < reproducer.excerpt.outputs.size())
        return std::nullopt;
      const bool is_named = written.ops.contains(site_->node) && wanted.dominates;
      if (is_named && result.culprit->op.name != written.ops.at(site_->node)) return std::nullopt;
      return result;
    } catch (const DeviceError&) {
      throw;
    } catch (const Error& error) {
      // Most often an op refuses the shapes that were tried.
      hindrance_ = error.what();
      return std::nullopt;
    }
  }

  Run* run_;
  const CulpritSite* site_;
  bool anonymous_;
  PreparedSample prepared_;
  ModelCopier copier_;
  std::string model_name_;
  Plan plan_;
  std::string hindrance_;
};

}  // namespace

RunReport Session::reduce(const Model& model, const ReduceOptions& options) const {
  const Model writable = writable_form(model);
  Call call{resources_, destinations_of(writable, options.run, options.output),
            Monitor(options.run.listener)};
  io::OutputFolder folder(options.output);
  RunOptions asked = with_stored_options(writable, options.run, resources_);
  asked.shows_source &= !options.anonymize;
  Run run(call, writable, asked);
  if (run.options().original)
    throw InputError(
        "reduce writes one model, and so takes no --reference; --trace FILE packs both");
  RunReport report = run.judge();
  if (report.verdict == Verdict::agree)
    throw InputError("{} agrees with the reference, so there is no failure to reduce",
                     report.model);
  if (const std::optional<CulpritSite>& site = run.site(); site && report.culprit) {
    const RunReport ending = run.or_give_up([&] {
      Reducer reducer(run, *site, report.sample, options.anonymize);
      ReproducerReport written = reducer.write(reducer.search(), report.target, folder);
      folder.publish();
      written.folder = options.output;
      return RunReport{.reproducer = std::move(written)};
    });
    report.reproducer = ending.reproducer;
    if (ending.obstacle) report.notes.emplace_back(fact::NothingWritten{*ending.obstacle});
  }
  return run.finish(std::move(report));
}

}  // namespace opdiff
