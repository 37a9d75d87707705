#include "tools/quantise/files/adoption.h"

#include "policy/weights.h"
#include "tools/quantise/files/constant_fit.h"
#include "tools/quantise/files/owners.h"

namespace opdiff {
namespace {

// Four bits lose a fifth of a weight at worst, and another weight is 1.4 away.
constexpr double most_error_of_same_weight = 0.5;

class Adopter {
 public:
  Adopter(const Program& original, const Program& file, Backend& backend, Monitor& monitor)
      : original_(&original),
        file_(&file),
        of_original_(original, backend, monitor),
        of_file_(file, backend, monitor),
        reader_(file, of_file_) {}

  Adoption run() && {
    adoption_.pairs = pair_ops_by_name(*original_, *file_);
    auto unpaired = products_with_weights(*original_);
    for (const auto& [id, partner] : adoption_.pairs) unpaired.erase(partner);
    for (const NodeId id : file_->nodes()) {
      const Node& node = file_->graph().nodes[id];
      const bool is_paired = adoption_.pairs.contains(id);
      if (node.outputs.empty() || of_file_.is_constant(node.outputs[0]) ||
          !(is_paired || is_any_product(node)))
        continue;
      const std::vector<CodedInput> inputs = reader_.inputs_of(node);
      if (!is_paired) pair_by_value(id, inputs, unpaired);
      if (!adoption_.pairs.contains(id)) continue;
      for (const CodedInput& input : inputs) adopt(adoption_.pairs.at(id), input);
    }
    for (const ValueId id : file_->outputs()) adopt_output(id);
    OpSet kept;
    for (const auto& [id, partner] : adoption_.pairs) kept.insert(partner);
    adoption_.owners = owners_of(adoption_.quantising, *original_, kept);
    return std::move(adoption_);
  }

 private:
  void pair_by_value(NodeId id, const std::vector<CodedInput>& inputs,
                     std::map<NodeId, std::vector<size_t>>& unpaired) {
    for (const CodedInput& input : inputs) {
      const auto* stored = std::get_if<StoredConstant>(&input.form);
      if (stored == nullptr) continue;
      const auto same = std::ranges::find_if(unpaired, [&](const auto& product) {
        if (std::ranges::count(product.second, input.place) == 0) return false;
        const ValueId weight = original_->graph().nodes[product.first].inputs[input.place];
        const std::optional<ConstantFit> fit = fit_constant(*stored, of_original_.value(weight));
        return fit && fit->loss.noise < std::pow(most_error_of_same_weight, 2) * fit->loss.signal;
      });
      if (same == unpaired.end()) continue;
      adoption_.pairs[id] = same->first;
      unpaired.erase(same);
      return;
    }
  }

  void adopt(NodeId id, const CodedInput& input) {
    const Graph& graph = original_->graph();
    const Node& node = graph.nodes[id];
    if (node.quantised || node.control != Control::none || input.place >= node.inputs.size() ||
        !graph.holds_floats(node.inputs[input.place]))
      return;
    const ValueId value = node.inputs[input.place];
    const NodeId producer = graph.values[value].producer;
    // The original may have quantised it too.
    if (producer != no_node && graph.nodes[producer].kind == OpKind::dequantise) return;
    const Edge edge{id, input.place};
    if (const auto* quantiser = std::get_if<TensorQuantiser>(&input.form)) {
      adoption_.quantising.tensors[edge] = *quantiser;
      adoption_.codes[edge] = input.codes;
      return;
    }
    std::optional<ConstantFit> fit =
        fit_constant(std::get<StoredConstant>(input.form), of_original_.value(value));
    if (!fit) return;
    adoption_.quantising.constants[edge] = std::move(fit->constant);
    adoption_.codes[edge] = input.codes;
    adoption_.losses[edge] = fit->loss;
    if (!fit->alteration) return;
    fit->alteration->change.name = graph.values[value].name;
    adoption_.alterations.emplace(edge, *fit->alteration);
  }

  void adopt_output(ValueId id) {
    const std::optional<ValueId> namesake =
        original_->graph().find_loosely(file_->graph().values[id].name);
    const std::optional<CodedInput> input = reader_.behind(id, 0);
    if (!namesake || !input || original_->graph().values[*namesake].producer == no_node) return;
    if (const auto* quantiser = std::get_if<TensorQuantiser>(&input->form)) {
      adoption_.quantising.tensors[{no_node, *namesake}] = *quantiser;
      adoption_.codes[{no_node, *namesake}] = input->codes;
    }
  }

  const Program* original_;
  const Program* file_;
  ConstantFolder of_original_;
  ConstantFolder of_file_;
  CodeReader reader_;
  Adoption adoption_;
};

}  // namespace

Quantising Adoption::without(const OpSet& excluded) const {
  const auto is_dropped = [&](const auto& entry) {
    return std::ranges::all_of(owners.at(entry.first),
                               [&](NodeId id) { return excluded.contains(id); });
  };
  Quantising left = quantising;
  std::erase_if(left.constants, is_dropped);
  std::erase_if(left.tensors, is_dropped);
  return left;
}

const Recipe& Adoption::nearest_recipe() const {
  const auto largest = std::ranges::max_element(
      quantising.constants, {}, [](const auto& entry) { return entry.second.codes.size(); });
  const Encoding encoding =
      largest == quantising.constants.end() ? std::nullopt : largest->second.encoding;
  if (!encoding) return *find_recipe("int8");
  if (traits(*encoding).is_integer()) return *find_recipe("int4");
  return *find_recipe(encoding == Format::e2m1 ? "nvfp4" : "fp8");
}

bool is_quantised_from(const Graph& original, const Graph& file) {
  const auto quantised_ops = [](const Graph& graph) {
    return std::ranges::count_if(graph.nodes, [](const Node& x) { return x.quantised != nullptr; });
  };
  return quantised_ops(file) > quantised_ops(original);
}

double tolerance_of_file(const Graph& file) {
  double tolerance = tolerance_of_element(Format::int8);
  const auto include = [&](Encoding element) {
    if (element) tolerance = std::max(tolerance, tolerance_of_element(*element));
  };
  for (const Value& value : file.values) include(value.encoding);
  for (const Node& node : file.nodes) {
    if (!node.quantised) continue;
    if (const std::optional<Scheme> scheme = node.quantised->dynamic) include(scheme->element);
    for (const CodedTensor& coded : node.quantised->reads) include(coded.element);
  }
  return tolerance;
}

Adoption adopt_quantisers(const Program& original, const Program& file, Backend& backend,
                          Monitor& monitor) {
  return Adopter(original, file, backend, monitor).run();
}

}  // namespace opdiff
