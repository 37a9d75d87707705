#include "locate/nan_origin.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_set>

#include "compare/judge.h"
#include "compare/output_masks.h"
#include "tensor/statistics.h"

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
  Tracer(const RunContext& context, size_t muted_from)
      : context_(&context), program_(*context.program), muted_from_(muted_from) {}

  // The number of the earliest origin whose NaN is in an output.
  std::optional<size_t> run() {
    for (const auto& [id, array] : context_->program->feeds())
      program_.feed(id, tagged_input(context_->graph().values[id].name, array));
    Interpreter interpreter(program_);
    const auto tag = [&](OpResult& op_result) {
      for (Tensor& output : op_result.outputs)
        output = tagged_result(interpreter, op_result, output);
    };
    require_sound(drive(*context_->monitor, interpreter, context_->reference, {.visit = tag}));
    std::optional<size_t> earliest;
    for (const ValueId id : program_.outputs()) {
      const Tensor output = judged_part(interpreter, id);
      for (const double x : output ? output.download().values<double>() : std::vector<double>()) {
        const std::optional<size_t> tag = tag_of(x);
        if (tag && *tag < earliest.value_or(origins_.size())) earliest = tag;
      }
    }
    return earliest;
  }

  const CulpritSite& origin(size_t number) const { return origins_[number]; }

 private:
  Tensor judged_part(const Interpreter& interpreter, ValueId id) const {
    Backend& backend = *context_->reference.backend;
    Tensor output = interpreter.value(id, backend);
    if (context_->graph().values[id].is_sequence) output = end_to_end(output, backend);
    const auto mask = program_.output_masks().find(id);
    if (!output || mask == program_.output_masks().end()) return output;
    return where_counted(output, *program_.given(mask->second));
  }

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

  static fact::NanValues nan_values(const Tagged& x, fact::TensorRole role) {
    return {role, x.array.shape, x.fresh, unravel(x.first, x.array.shape)};
  }

  Array tagged_input(const std::string& name, const Array& array) {
    if (array.items) {
      std::vector<Array> items;
      for (const Array& item : *array.items)
        items.push_back(tagged_input(fmt::format("{}[{}]", name, items.size()), item));
      return make_sequence(array.dtype, std::move(items));
    }
    const Tagged input = tagged(array);
    if (input.fresh == 0) return array;
    origins_.push_back(
        {{{name, "input"}, Cause::invalid, {}, nan_values(input, fact::TensorRole::input)}});
    return input.array;
  }

  Tensor tagged_result(const Interpreter& interpreter, const OpResult& op_result, const Tensor& x) {
    if (x.list()) return tagged_list(interpreter, op_result, x);
    if (!x || summarise(*context_->threads, x.download()).nan == 0) return x;
    const Tagged result = tagged(x.download());
    if (result.fresh == 0) return x;
    CulpritSite& site = origins_.emplace_back(site_at(*context_, interpreter, op_result));
    site.culprit.cause = Cause::invalid;
    fact::NanValues values = nan_values(result, fact::TensorRole::result);
    values.operands = operand_values(interpreter, op_result);
    site.culprit.evidence = std::move(values);
    return {x.backend(), result.array};
  }

  // Only its new items are read, since a loop hands the others on at every step.
  Tensor tagged_list(const Interpreter& interpreter, const OpResult& op_result, const Tensor& x) {
    TensorList list = *x.list();
    std::unordered_set<ListItems::Item> older;
    ListItems first;
    for (const Tensor& input : op_result.inputs) {
      if (!input.list()) continue;
      const ListItems& items = input.list()->items;
      if (first.empty()) first = items;
      for (const int64_t index : items.changed_from(list.items)) older.insert(items[index]);
    }
    for (const int64_t index : list.items.changed_from(first)) {
      const ListItems::Item item = list.items[index];
      if (older.contains(item)) continue;
      list.items.set(index,
                     std::make_shared<const Tensor>(tagged_result(interpreter, op_result, *item)));
    }
    return {x.backend(), std::make_shared<const TensorList>(std::move(list))};
  }

  std::vector<fact::OperandValues> operand_values(const Interpreter& interpreter,
                                                  const OpResult& op_result) const {
    const Node& node = context_->node(interpreter.next());
    std::vector<fact::OperandValues> operands;
    for (size_t index = 0; node.control == Control::none && index < op_result.inputs.size();
         ++index) {
      const Tensor& x = op_result.inputs[index];
      if (!x || !is_float(x.dtype()) || x.size() == 0) continue;
      const Graph& graph = context_->graph();
      operands.push_back({graph.values[behind_views(graph, node.inputs[index])].name,
                          summarise(*context_->threads, widened(x.backend(), x).download())});
    }
    return operands;
  }

  const RunContext* context_;
  Program program_;
  size_t muted_from_;
  std::vector<CulpritSite> origins_;
};

// A constant that is itself an output passes through no op.
CulpritSite blame_output(const RunContext& context) {
  for (const ValueId id : context.program->outputs()) {
    const Array* given = context.program->given(id);
    if (given == nullptr) continue;
    if (std::ranges::any_of(given->values<double>(), [](double x) { return std::isnan(x); })) {
      return {{{context.graph().values[id].name, "constant"},
               Cause::invalid,
               {},
               fact::NanValues{fact::TensorRole::constant}}};
    }
  }
  throw std::logic_error("the reference's NaN has no origin");
}

// NaN is often inf times 0, and then the op that made the infinity is the one to mend.
std::optional<OpName> origin_of_infinity(const RunContext& context, const FirstPass& first_pass,
                                         NodeId culprit) {
  const auto is_infinite = [&](ValueId id) {
    id = behind_views(context.graph(), id);
    return id != no_value && first_pass.tensors[id].reference.value_or(Statistics()).inf > 0;
  };
  NodeId origin = culprit;
  while (true) {
    const ValueIds& inputs = context.node(origin).inputs;
    const auto input = std::ranges::find_if(inputs, is_infinite);
    if (input == inputs.end()) break;
    const NodeId producer = context.graph().values[behind_views(context.graph(), *input)].producer;
    if (producer == no_node) break;
    origin = producer;
  }
  if (origin == culprit) return {};
  return context.op_name(origin);
}

}  // namespace

CulpritSite find_nan_origin(const RunContext& context, const FirstPass& first_pass) {
  const StageTimer timer(*context.monitor, Stage::nan_tracing);
  std::optional<CulpritSite> found;
  // Where two NaNs meet, one payload is lost. Muting what was found uncovers any earlier origin.
  for (size_t muted_from = SIZE_MAX; muted_from > 0;) {
    Tracer tracer(context, muted_from);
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
  if (!found) return blame_output(context);
  if (found->node != no_node && context.node(found->node).outputs[0] != no_value) {
    found->culprit.tensor = first_pass.tensors[context.node(found->node).outputs[0]];
    std::get<fact::NanValues>(found->culprit.evidence).infinity_from =
        origin_of_infinity(context, first_pass, found->node);
  }
  return *found;
}

}  // namespace opdiff
