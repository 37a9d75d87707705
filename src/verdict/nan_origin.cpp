#include "verdict/nan_origin.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/text.h"
#include "verdict/statistics.h"

// Arithmetic hands a NaN operand's payload on to its result. So the reference runs again, each new
// NaN gets its origin's number for a payload, and the outputs show whose NaN reached them.

namespace opdiff {
namespace {

constexpr uint64_t tag_mark = 0x7ffd'1ff0'0000'0000;
constexpr uint64_t tag_bits = 0xffff'ffff;
constexpr uint64_t sign_bit = uint64_t{1} << 63;

std::optional<size_t> tag_of(double x) {
  const auto bits = std::bit_cast<uint64_t>(x);
  if ((bits & ~(tag_bits | sign_bit)) != tag_mark) return std::nullopt;
  return bits & tag_bits;
}

struct Tagged {
  Array array;
  int64_t fresh = 0;
  int64_t first = 0;
};

class Tracer {
 public:
  // Origins from `muted_from` on give 1 instead of NaN.
  Tracer(const Experiment& experiment, size_t muted_from)
      : experiment_(&experiment), program_(*experiment.program), muted_from_(muted_from) {}

  // The number of the earliest origin whose NaN is in an output.
  std::optional<size_t> run() {
    for (const auto& [id, array] : experiment_->program->feeds()) tag_input(id, array);
    Machine machine(program_);
    while (!machine.done()) {
      experiment_->show("Tracing NaN", machine);
      Step step = machine.evaluate(experiment_->reference);
      tag_results(machine, step);
      machine.commit(step);
    }
    Tensors outputs;
    for (const ValueId id : program_.outputs()) {
      outputs.push_back(machine.value(id, *experiment_->reference.backend));
    }
    std::optional<size_t> earliest;
    for (const Tensor& output : outputs) {
      for (const double x : output ? output.download().values<double>() : std::vector<double>()) {
        const std::optional<size_t> tag = tag_of(x);
        if (tag && *tag < earliest.value_or(origins_.size())) earliest = tag;
      }
    }
    return earliest;
  }

  const Blame& origin(size_t number) const { return origins_[number]; }

 private:
  Tagged tagged(const Array& array) const {
    if (!is_float(array.dtype)) return {array};
    std::vector<double> values = array.values<double>();
    Tagged result;
    for (int64_t at = std::ssize(values) - 1; at >= 0; --at) {
      if (!std::isnan(values[at]) || tag_of(values[at])) continue;
      const size_t number = origins_.size();
      values[at] = number < muted_from_ ? std::bit_cast<double>(tag_mark | number) : 1;
      ++result.fresh;
      result.first = at;
    }
    result.array = make_array(array.shape, std::move(values));
    return result;
  }

  static std::string describe(const Tagged& x, std::string_view what) {
    const int64_t size = x.array.size();
    return fmt::format("{} of {} {} NaN, the first at {}", x.fresh, counted(size, what),
                       x.fresh == 1 ? "is" : "are", to_string(unravel(x.first, x.array.shape)));
  }

  void tag_input(ValueId id, const Array& array) {
    const Tagged input = tagged(array);
    if (input.fresh == 0) return;
    program_.feed(id, input.array);
    const OpName name{experiment_->graph().values[id].name, "input"};
    origins_.push_back({{name, Cause::invalid, {}, describe(input, "value")}});
  }

  void tag_results(const Machine& machine, Step& step) {
    for (Tensor& output : step.outputs) {
      if (!output || summarise(*experiment_->threads, output.download()).nan == 0) continue;
      const Tagged result = tagged(output.download());
      if (result.fresh == 0) continue;
      output = Tensor(output.backend(), result.array);
      Blame& blame = origins_.emplace_back(blame_at(*experiment_, machine, step));
      blame.culprit.cause = Cause::invalid;
      blame.culprit.summary = fmt::format("even in FP64, {}{}", describe(result, "result"),
                                          describe_inputs(machine, step));
    }
  }

  // A negative minimum, a zero or an infinity usually tells the story.
  std::string describe_inputs(const Machine& machine, const Step& step) const {
    const Node& node = experiment_->node(machine.next());
    std::string text;
    for (size_t index = 0; node.control == Control::none && index < step.inputs.size(); ++index) {
      const Tensor& x = step.inputs[index];
      if (!x || !is_float(x.dtype()) || x.size() == 0) continue;
      const Statistics input = summarise(*experiment_->threads, widened(x.backend(), x).download());
      std::vector<std::string> facts;
      if (input.finite > 0)
        facts.push_back(fmt::format("values from {} to {}", number(input.min), number(input.max)));
      if (input.zero > 0) facts.push_back(counted(input.zero, "zero"));
      if (input.inf > 0) facts.push_back(fmt::format("{} inf", input.inf));
      if (input.nan > 0) facts.push_back(fmt::format("{} NaN", input.nan));
      text += fmt::format("; \"{}\" holds {}", experiment_->graph().values[node.inputs[index]].name,
                          listed(facts));
    }
    return text;
  }

  const Experiment* experiment_;
  Program program_;
  size_t muted_from_;
  std::vector<Blame> origins_;
};

// A constant that is itself an output passes through no op.
Blame blame_output(const Experiment& experiment) {
  for (const ValueId id : experiment.program->outputs()) {
    const Array* given = experiment.program->given(id);
    if (given == nullptr) continue;
    if (std::ranges::any_of(given->values<double>(), [](double x) { return std::isnan(x); })) {
      return {
          {{experiment.graph().values[id].name, "constant"}, Cause::invalid, {}, "it holds NaN"}};
    }
  }
  throw std::logic_error("the reference's NaN has no origin");
}

// NaN is often inf times 0, and then the op that made the infinity is the one to mend.
std::string origin_of_infinity(const Experiment& experiment, const Survey& survey, NodeId culprit) {
  const auto is_infinite = [&](ValueId id) {
    return id != no_value && survey.tensors[id].reference.value_or(Statistics()).inf > 0;
  };
  NodeId origin = culprit;
  while (true) {
    const ValueIds& inputs = experiment.node(origin).inputs;
    const auto input = std::ranges::find_if(inputs, is_infinite);
    if (input == inputs.end() || experiment.graph().values[*input].producer == no_node) break;
    origin = experiment.graph().values[*input].producer;
  }
  if (origin == culprit) return {};
  const auto [name, type, source] = experiment.op_name(origin);
  return fmt::format(
      ". The infinity begins in {} ({}){}", name, type,
      source.file.empty() ? "" : fmt::format(", at {}:{}", source.file, source.line));
}

}  // namespace

Blame find_nan_origin(const Experiment& experiment, const Survey& survey) {
  std::optional<Blame> found;
  // Where two NaNs meet, one payload is lost. Muting what was found uncovers any earlier origin.
  for (size_t muted_from = SIZE_MAX; muted_from > 0;) {
    Tracer tracer(experiment, muted_from);
    std::optional<size_t> earliest;
    try {
      earliest = tracer.run();
    } catch (const Error&) {
      // The stand-in for a muted NaN may make an op fail.
      if (!found) throw;
    }
    if (!earliest) break;
    found = tracer.origin(*earliest);
    muted_from = *earliest;
  }
  if (!found) return blame_output(experiment);
  if (found->node != no_node && experiment.node(found->node).outputs[0] != no_value) {
    found->culprit.tensor = survey.tensors[experiment.node(found->node).outputs[0]];
    found->culprit.summary += origin_of_infinity(experiment, survey, found->node);
  }
  return *found;
}

}  // namespace opdiff
