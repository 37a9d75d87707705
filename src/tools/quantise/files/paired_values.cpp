#include "tools/quantise/files/adoption.h"

namespace opdiff {
namespace {

class ValuePairer {
 public:
  ValuePairer(const Adoption& adoption, const Program& original, const Program& file,
              const CodeReader& reader, Counterparts& counterparts)
      : original_(&original.graph()),
        file_(&file.graph()),
        reader_(&reader),
        counterparts_(&counterparts),
        original_readers_(readers_in(original)),
        taken_(original.outputs().begin(), original.outputs().end()) {
    for (const auto& [id, partner] : adoption.pairs) kept_ops_.insert(partner);
    // An op's result may have taken the name of the Relu that was dropped after it.
    for (const auto& [id, partner] : adoption.pairs) {
      const ValueId result = first_result(file_->nodes[id]);
      if (std::ranges::count(file.outputs(), result) == 0) counterparts.values.erase(result);
    }
    for (const auto& [id, partner] : counterparts.values) taken_.insert(partner);
  }

  void pair_results(const Node& node, const Node& original) {
    const ValueId result = first_result(node);
    const ValueId exact = first_result(original);
    if (result == no_value || exact == no_value) return;
    const ValueId activated = after_dropped_relu(exact);
    if (const std::optional<ScaleStep> step = reader_->step_of_result(node)) {
      if (pair(result, activated)) counterparts_->steps[result] = *step;
      return;
    }
    if (file_->values[result].dtype == original_->values[exact].dtype ||
        (file_->holds_floats(result) && original_->holds_floats(exact))) {
      pair(result, exact);
      if (activated != exact) pair(dequantised(result), activated);
      return;
    }
    // Later ops scale the sums of an integer product, and the last of them has the name.
    const ValueId namesake = file_->find(original_->values[exact].name).value_or(no_value);
    if (file_->holds_floats(namesake)) pair(namesake, exact);
  }

 private:
  static ValueId first_result(const Node& node) {
    return node.outputs.empty() ? no_value : node.outputs[0];
  }

  bool pair(ValueId id, ValueId partner) {
    // Only results outside loops and branches are paired.
    if (id == no_value || file_->find(file_->values[id].name) != id ||
        counterparts_->values.contains(id) || !taken_.insert(partner).second)
      return false;
    counterparts_->values[id] = partner;
    return true;
  }

  ValueId after_dropped_relu(ValueId id) const {
    const std::vector<NodeId>& readers = original_readers_[id];
    if (readers.size() != 1 || kept_ops_.contains(readers[0])) return id;
    const Node& next = original_->nodes[readers[0]];
    return can_be_dropped(next) ? next.outputs[0] : id;
  }

  // What a quantiser and a dequantiser make of it; none if it has no such readers.
  ValueId dequantised(ValueId id) const {
    for (const OpKind kind : {OpKind::quantise, OpKind::dequantise}) {
      const std::vector<NodeId>& readers = reader_->readers()[id];
      if (readers.empty() || file_->nodes[readers[0]].kind != kind) return no_value;
      id = first_result(file_->nodes[readers[0]]);
    }
    return id;
  }

  const Graph* original_;
  const Graph* file_;
  const CodeReader* reader_;
  Counterparts* counterparts_;
  Readers original_readers_;
  std::set<ValueId> taken_;
  std::set<NodeId> kept_ops_;
};

}  // namespace

void pair_through_quantisers(const Adoption& adoption, const Program& original, const Program& file,
                             Backend& backend, Monitor& monitor, Counterparts& counterparts) {
  const ConstantFolder constants(file, backend, monitor);
  const CodeReader reader(file, constants);
  ValuePairer pairer(adoption, original, file, reader, counterparts);
  for (const auto& [id, partner] : adoption.pairs)
    pairer.pair_results(file.graph().nodes[id], original.graph().nodes[partner]);

  // Codes and scales are not like anything in the original, whatever stands in their place there.
  for (const Node& node : file.graph().nodes) {
    for (size_t index = 0; node.quantised && index < node.inputs.size(); ++index) {
      const bool is_plain = std::ranges::count(node.quantised->plain_inputs, index,
                                               &std::pair<size_t, size_t>::first) > 0;
      if (!is_plain) counterparts.constants.erase(node.inputs[index]);
    }
  }
  for (const auto& [edge, codes] : adoption.codes) counterparts.constants.erase(codes);
  for (const auto& [edge, altered] : adoption.alterations)
    counterparts.constants.emplace(adoption.codes.at(edge), altered);
}

}  // namespace opdiff
