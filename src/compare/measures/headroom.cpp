#include "compare/measures/headroom.h"

#include <algorithm>
#include <unordered_map>

#include "compare/judge.h"
#include "compare/measures/overflow_harm.h"
#include "tensor/primitives.h"
#include "tensor/statistics.h"

namespace opdiff {
namespace {

// Nobody's values grow so much, so a more exact figure is not worth a run.
constexpr double ample_headroom = 1024;

// One end of a value's range, in the format in which an op holds it.
struct Peak {
  double factor;
  NodeId node;
  ValueId value;
  double magnitude;
  Format format;
  Harm harm;
};

class PeakFinder {
 public:
  PeakFinder(const RunContext& context, const FirstPass& first_pass)
      : context_(&context),
        first_pass_(&first_pass),
        harms_(harms_of_overflow(context, first_pass)) {}

  // The nearest to overflow first, and the earlier of equals.
  std::vector<Peak> all() && {
    for (const NodeId id : context_->program->nodes()) {
      const Node& node = context_->node(id);
      if (first_pass_->fates[id] != Fate::ran || node.implied || node.control != Control::none)
        continue;
      for (size_t index = 0; index < node.inputs.size(); ++index) add_operand(id, index);
      for (size_t index = 0; index < std::min(node.outputs.size(), node.first_exact_output);
           ++index) {
        const ValueId output = node.outputs[index];
        if (is_plain_float(output))
          add(id, output, first_pass_->tensors[output].reference, harms_[output]);
      }
    }
    std::ranges::stable_sort(peaks_, {}, &Peak::factor);
    return std::move(peaks_);
  }

 private:
  bool is_plain_float(ValueId id) const {
    const Graph& graph = context_->graph();
    return graph.holds_floats(id) && !graph.values[id].encoding && !graph.values[id].is_sequence;
  }

  Format format_in(NodeId node, ValueId id) const {
    return context_->target.numerics(node).storage.value_or(
        format_of(context_->graph().values[id].dtype));
  }

  // It counts here only if this op is the first to hold it in FP16.
  void add_operand(NodeId id, size_t index) {
    const Graph& graph = context_->graph();
    const Node& node = graph.nodes[id];
    const ValueId input = node.inputs[index];
    const bool is_wide =
        index < 32 && (context_->target.numerics(id).wide_inputs >> index & 1) != 0;
    if (!is_plain_float(input) || node.is_exact(index) || is_wide || node.role == Role::move ||
        format_in(id, input) != Format::fp16)
      return;
    const Value& value = graph.values[input];
    const bool is_fed = context_->program->feeds().contains(input);
    if (is_fed ? value.is_variable
               : value.producer == no_node || format_in(value.producer, input) == Format::fp16)
      return;
    const std::optional<Statistics>& values =
        is_fed ? statistics_of_feed(input) : first_pass_->tensors[input].reference;
    const Harms here = harms_through(graph, node, index, harms_);
    const bool is_mask = values && looks_like_mask(*values);
    add(id, input, values,
        {std::min(here[0], harms_[input][0]),
         is_mask ? Harm::none : std::min(here[1], harms_[input][1])});
  }

  const std::optional<Statistics>& statistics_of_feed(ValueId id) {
    std::optional<Statistics>& known = feeds_[id];
    if (!known) {
      Backend& backend = *context_->reference.backend;
      const Tensor feed{backend, *context_->program->given(id)};
      known = summarise(*context_->threads, aligned(widened(backend, feed)).download());
    }
    return known;
  }

  // What is past the format's end has overflowed already, and the findings say if that did harm.
  void add(NodeId node, ValueId id, const std::optional<Statistics>& values, Harms harms) {
    if (!values || values->finite == 0) return;
    const Format format = format_in(node, id);
    const double largest = traits(format).largest;
    for (const auto& [size, harm] : {std::pair(values->max, harms[0]), {-values->min, harms[1]}}) {
      if (harm != Harm::none && size > 0 && size <= largest && std::isfinite(largest / size))
        peaks_.push_back({largest / size, node, id, size, format, harm});
    }
  }

  const RunContext* context_;
  const FirstPass* first_pass_;
  std::vector<Harms> harms_;
  std::unordered_map<ValueId, std::optional<Statistics>> feeds_;
  std::vector<Peak> peaks_;
};

// Whether the outputs suffer if the first `count` peaks overflow, with all that would before the
// next one does.
bool overflows_do_harm(const RunContext& context, const FirstPass& first_pass,
                       std::span<const Peak> peaks, size_t count, double drift) {
  // The target's values are a little off the reference's.
  const double least = 1.02 * peaks[count - 1].factor;
  const double next =
      count < peaks.size() ? std::min(peaks[count].factor, ample_headroom) : ample_headroom;
  Plan plan = *context.target.plan;
  for (const Peak& peak : peaks.first(count))
    plan[peak.node].headroom = std::max(least, next / 1.02);
  RunContext trial = context;
  trial.target.plan = &plan;
  trial.logits.clear();
  StageTimer timer(*context.monitor, Stage::headroom_trial);
  Interpreter interpreter(*context.program);
  if (!trial.finish(interpreter, trial.target)) return true;
  const auto outputs = judge_outputs(trial, first_pass, first_pass.reference, interpreter);
  return !(timer.note_drift(relative_drift(outputs, context.tolerance)) <=
           drift + context.tolerance);
}

// How many of the first peaks can overflow with no harm.
size_t count_harmless(const RunContext& context, const FirstPass& first_pass,
                      std::span<const Peak> peaks, double drift) {
  const auto is_sure = [](const Peak& x) {
    return x.harm == Harm::likely || x.factor > ample_headroom;
  };
  const size_t doubtful = std::ranges::find_if(peaks, is_sure) - peaks.begin();
  size_t harmless = 0;
  size_t harmful = doubtful + 1;
  // No trial could change the figure by more than a hair.
  if (doubtful < peaks.size() && peaks[doubtful].factor <= 1.02 * peaks[0].factor) return 0;
  const auto test = [&](size_t count) {
    if (count <= harmless || count >= harmful) return;
    (overflows_do_harm(context, first_pass, peaks, count, drift) ? harmful : harmless) = count;
  };
  context.monitor->attempt(Stage::explaining, [&] {
    // Mostly the first does harm, or none does.
    test(1);
    test(doubtful);
    while (harmful - harmless > 1) test((harmless + harmful) / 2);
  });
  return harmless;
}

Headroom headroom_of_overflow(const OpName& op, const fact::Evidence& evidence, Format format) {
  const auto* lost = std::get_if<fact::LostValues>(&evidence);
  const double largest = traits(lost != nullptr ? lost->format : format).largest;
  // What overflowed inside an op was never seen, and had at least this size.
  if (lost == nullptr) return Headroom{1, op, "", largest, format};
  const double size = std::max(std::abs(lost->largest), largest);
  return Headroom{largest / size, op, lost->tensor, size, lost->format};
}

}  // namespace

void measure_headroom(const RunContext& context, const FirstPass& first_pass, RunReport& result) {
  std::vector<Peak> peaks = PeakFinder(context, first_pass).all();
  if (!peaks.empty() && result.verdict == Verdict::agree && context.target.recording == nullptr) {
    const double drift = relative_drift(result.outputs, context.tolerance);
    const size_t harmless = count_harmless(context, first_pass, peaks, drift);
    peaks.erase(peaks.begin(), peaks.begin() + static_cast<ptrdiff_t>(harmless));
  }
  if (!peaks.empty()) {
    const Peak& peak = peaks.front();
    result.headroom = {peak.factor, context.op_name(peak.node),
                       context.graph().values[peak.value].name, peak.magnitude, peak.format};
  }
  std::unordered_map<std::string_view, double> of_ops;
  const auto lower = [&](std::string_view op, double factor) {
    double& known = of_ops.try_emplace(op, factor).first->second;
    known = std::min(known, factor);
  };
  for (const Peak& peak : peaks) {
    if (peak.format == Format::fp16) lower(context.node(peak.node).name, peak.factor);
  }
  const auto note_overflow = [&](const OpName& op, const fact::Evidence& evidence) {
    const Headroom found = headroom_of_overflow(op, evidence, result.target.narrowest);
    lower(op.name, found.factor);
    if (!result.headroom || found.factor < result.headroom->factor) result.headroom = found;
  };
  for (const Finding& finding : result.findings) {
    if (finding.cause == Cause::overflow && finding.effect == Effect::harmful)
      note_overflow(finding.op, finding.evidence);
  }
  if (result.culprit && result.culprit->cause == Cause::overflow)
    note_overflow(result.culprit->op, result.culprit->evidence);
  for (OpReport& op : result.ops) {
    if (const auto found = of_ops.find(op.op.name); found != of_ops.end())
      op.headroom = found->second;
  }
}

}  // namespace opdiff
