#include "cli/reduce.h"

#include "cli/capture.h"
#include "cli/examination.h"
#include "cli/progress_bar.h"
#include "cli/report_files.h"
#include "io/output_folder.h"
#include "io/tensors/npz.h"
#include "reports/markdown.h"
#include "tools/reduce/shrink.h"

namespace opdiff::cli {
namespace {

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

// Every trial writes the candidate and reads it back, so that what passes is what the user gets.
class Reducer {
 public:
  Reducer(Examination& examination, const CulpritSite& site, size_t sample, bool anonymous)
      : examination_(&examination),
        site_(&site),
        anonymous_(anonymous),
        loaded_(examination.load(examination.samples().at(sample))),
        writer_(open_writer(*examination.model())),
        model_name_(loaded_.program.graph().framework == Framework::onnx ? "model.onnx"
                                                                         : "graph.pb") {
    if (loaded_.recording) adopt_what_cannot_run(loaded_.program, *loaded_.recording);
    plan_ = make_plan(loaded_.program, examination.settings().policy);
  }

  // Throws UnsupportedError if nothing that can be written fails again.
  Reproducer search(const Progress& progress) {
    const Backends& backends = examination_->backends();
    const int64_t most = examination_->settings().most_iterations;
    const Recording* recording = loaded_.recording ? &*loaded_.recording : nullptr;
    const bool exact = site_->culprit.cause == Cause::invalid;
    const ExecutionMode mode = exact ? ExecutionMode{backends.reference, nullptr, most}
                                     : ExecutionMode{backends.target, &plan_, most, recording};
    int64_t trials = 0;
    const auto reproduces = [&](const Reproducer& candidate) {
      ++trials;
      progress("Reducing", trials, trials + 20);
      return failure_of(candidate).has_value();
    };
    std::optional<Reproducer> found =
        find_fewest_ops({&loaded_.program, mode, recording, site_}, reproduces);
    if (!found) {
      throw UnsupportedError("no part of the model fails by itself for that cause{}{}",
                             hindrance_.empty() ? "" : ": ", hindrance_);
    }
    // A recording holds only for its own shapes, and a loop's body may declare them.
    const auto is_plain = [&](NodeId id) {
      return loaded_.program.graph().nodes[id].regions.empty();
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
    const WrittenExcerpt written = writer_->write(excerpt);
    const ReproducerReport reduction{.command = command_for(reproducer, written),
                                     .ops = std::ssize(result->ops),
                                     .anonymous = anonymous_,
                                     .input_values = values_in(excerpt.inputs),
                                     .constant_values = values_in(excerpt.constants),
                                     .recorded_values = values_in(reproducer.recorded)};
    const Format narrowest = result->target.narrowest;
    result->target = target;
    result->target.narrowest = narrowest;
    result->target.policy = PolicyKind::all;
    if (loaded_.recording) result->target.recording = "recorded.npz";
    folder.add(model_name_, written.bytes);
    if (!excerpt.inputs.empty()) folder.add("inputs.npz", npz_of(excerpt.inputs, written));
    if (loaded_.recording) folder.add("recorded.npz", npz_of(reproducer.recorded, written));
    folder.add("README.md", reports::reproducer_readme(*result, reduction));
    return reduction;
  }

 private:
  // A policy would choose differently in the smaller graph, so each op's precision is spelled out.
  std::vector<std::string> kept_in(const WrittenExcerpt& written) const {
    const std::optional<Format> low = examination_->settings().policy.precision;
    std::vector<std::string> names;
    for (const auto& [id, name] : written.ops) {
      const Node& node = loaded_.program.graph().nodes[id];
      const bool would_be_low =
          low.value_or(declared_format(loaded_.program.graph(), node).value_or(Format::fp32)) <
              Format::tf32 ||
          (low == Format::tf32 && multiplies(node.role));
      if (node.regions.empty() && would_be_low && plan_[id].label >= Format::fp32)
        names.push_back(name);
    }
    return names;
  }

  std::vector<std::string> command_for(const Reproducer& reproducer,
                                       const WrittenExcerpt& written) const {
    const RunOptions& options = examination_->options();
    std::vector<std::string> words{"run", model_name_};
    const auto add = [&](const char* flag, const std::string& value) {
      if (value.starts_with('-')) return words.push_back(fmt::format("{}={}", flag, value));
      if (!value.empty()) words.insert(words.end(), {flag, value});
    };
    add("--inputs", reproducer.excerpt.inputs.empty() ? "" : "inputs.npz");
    add("--recorded", loaded_.recording ? "recorded.npz" : "");
    for (const auto& [id, shape] : reproducer.excerpt.outputs) {
      if (loaded_.program.graph().framework == Framework::tensorflow)
        add("--outputs", written.values.at(id));
    }
    const std::optional<Format> low = examination_->settings().policy.precision;
    add("--precision", low ? std::string(name_of(*low)) : "");
    for (const std::string& name : kept_in(written)) add("--keep-fp32", name);
    add("--accumulate", options.plan.accumulate);
    add("--target", options.target);
    add("--gpu-model", options.gpu_model);
    add("--repeat", options.repeat);
    add("--tolerance", options.tolerance);
    return words;
  }

  RunReport run(const Reproducer& reproducer, const WrittenExcerpt& written) const {
    const Model model =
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
    Settings settings = examination_->settings();
    settings.policy = {settings.policy.precision, settings.policy.accumulator, kept_in(written)};
    settings.seeks_cure = false;
    return diagnose(std::move(program), loaded_.recording ? &recording : nullptr,
                    examination_->backends(), settings)
        .result;
  }

  // Empty unless it fails as the model does.
  std::optional<RunReport> failure_of(Reproducer reproducer) {
    reproducer.excerpt.anonymous = anonymous_;
    try {
      const WrittenExcerpt written = writer_->write(reproducer.excerpt);
      RunReport result = run(reproducer, written);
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

  Examination* examination_;
  const CulpritSite* site_;
  bool anonymous_;
  PreparedSample loaded_;
  std::unique_ptr<ModelWriter> writer_;
  std::string model_name_;
  Plan plan_;
  std::string hindrance_;
};

}  // namespace

ExitCode reduce_command(const ReduceOptions& options, const Console& console) {
  const ReportFiles reports(console, options.run, options.output);
  io::OutputFolder folder(options.output);
  Examination examination(with_stored_flags(options.run), console);
  if (!examination.options().reference.empty())
    throw InputError(
        "reduce writes one model, and so takes no --reference; --trace FILE packs both");
  RunReport result = examination.examine();
  if (result.verdict == Verdict::agree)
    throw InputError("{} agrees with the reference, so there is no failure to reduce",
                     result.model);
  if (const std::optional<CulpritSite>& site = examination.site(); site && result.culprit) {
    const RunReport ending = examination.or_give_up([&] {
      ProgressBar bar(console.error);
      Reducer reducer(examination, *site, result.sample, options.anonymize);
      ReproducerReport reduction = reducer.write(
          reducer.search(std::bind_front(&ProgressBar::show, &bar)), result.target, folder);
      folder.publish();
      reduction.folder = options.output;
      return RunReport{.reproducer = std::move(reduction)};
    });
    result.reproducer = ending.reproducer;
    if (ending.obstacle) result.notes.emplace_back(fact::NothingWritten{*ending.obstacle});
  }
  reports.write(result);
  examination.finish(result);
  return result.reproducer ? success : incomplete;
}

}  // namespace opdiff::cli
