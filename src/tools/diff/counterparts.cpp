#include "tools/diff/counterparts.h"

#include <cmath>
#include <memory>

#include "core/file_mapping.h"
#include "tensor/large/double_reader.h"
#include "tools/diff/compare_graphs.h"
#include "tools/diff/matching.h"

namespace opdiff {
namespace {

struct Alteration {
  int64_t count = 0;
  int64_t worst = 0;
  double error = 0;
  bool only_rounded = true;  // to infinity or to zero
};

// An error counts only if it is large beside the whole tensor too: converters move every tiny
// weight to 1e-7.
Alteration alteration_of(const Array& before, const Array& after) {
  const int64_t size = before.size();
  const bool floats = is_float(before.dtype) && is_float(after.dtype);
  const auto rounded = [&](double x) {
    return visit(after.dtype, [&]<class T>(T) { return convert<double>(convert<T>(x)); });
  };
  const double unit =
      floats ? traits(std::min(format_of(before.dtype), format_of(after.dtype))).unit_roundoff()
             : 0;
  std::optional<double> mean_size;
  Alteration found;
  DoubleReader old_values(before);
  DoubleReader new_values(after);
  for (int64_t at = 0; at < size; ++at) {
    const double x = old_values[at];
    const double y = new_values[at];
    const double error = std::isnan(x - y) ? infinite_drift : std::abs(x - y);
    if (x == y || (std::isfinite(error) && error <= 2 * unit * std::abs(x)) ||
        (std::isnan(x) && std::isnan(y)))
      continue;
    if (!mean_size) {
      const int64_t stride = size / 4096 + 1;
      double sum = 0;
      for (int64_t other = 0; other < size; other += stride)
        sum += std::fmin(std::abs(before.at<double>(other)), 1.0);
      mean_size = sum / static_cast<double>(ceil_div(size, stride));
    }
    const bool is_rounding = floats && y == rounded(x);
    if (error <= 2 * unit * *mean_size || (is_rounding && y != 0 && std::isfinite(y))) continue;
    found.only_rounded &= is_rounding;
    if (found.count++ == 0 || error > found.error)
      std::tie(found.worst, found.error) = std::pair(at, error);
  }
  for (const Array& x : {before, after}) release_pages(x.data, x.bytes());
  return found;
}

std::optional<AlteredConstant> change_of(const Value& original, const Value& converted) {
  if (!original.constant || !converted.constant) return std::nullopt;
  const Array& before = *original.constant;
  const Array& after = *converted.constant;
  fact::ChangedConstant change{converted.name, after.shape, before.shape};
  if (before.shape != after.shape) return AlteredConstant{Cause::conversion, change};
  const Alteration found = alteration_of(before, after);
  if (found.count == 0) return std::nullopt;
  const auto now = after.at<double>(found.worst);
  Cause cause = Cause::conversion;
  if (found.only_rounded) cause = now == 0 ? Cause::underflow : Cause::overflow;
  change.count = found.count;
  change.worst = {unravel(found.worst, before.shape), before.at<double>(found.worst), now};
  return AlteredConstant{cause, change};
}

// The op that gives a value, seen through Casts between floats.
const Node* maker_of(const Graph& graph, ValueId id) {
  while (graph.values[id].producer != no_node) {
    const Node& node = graph.nodes[graph.values[id].producer];
    if (node.kind != OpKind::cast || node.inputs.empty() || !graph.holds_floats(node.inputs[0]) ||
        !graph.holds_floats(id))
      return &node;
    id = node.inputs[0];
  }
  return nullptr;
}

// For each constant, the ops that read it, seen through Casts.
std::map<ValueId, std::set<std::string>> readers_of_constants(const Graph& graph) {
  std::map<ValueId, std::set<std::string>> readers;
  for (const Node& node : graph.nodes) {
    for (ValueId id : node.inputs) {
      for (NodeId maker = no_node;
           id != no_value && (maker = graph.values[id].producer) != no_node;) {
        const Node& cast = graph.nodes[maker];
        id = cast.kind == OpKind::cast && !cast.inputs.empty() ? cast.inputs[0] : no_value;
      }
      if (id != no_value && graph.values[id].constant) readers[id].insert(node.name);
    }
  }
  return readers;
}

using Differences = std::map<std::string, std::optional<fact::ConversionFault::Difference>>;

Differences differences_between(const Graph& original, const Graph& converted) {
  const GraphDifference difference = compare_graphs(original, converted);
  Differences by_op;
  for (const OpName& op : difference.added) by_op[op.name] = fact::AddedOp();
  for (const ChangedOp& op : difference.changed) {
    if (!op.changes.empty()) by_op[op.op.name] = fact::AlteredOp{op.changes};
  }
  return by_op;
}

class Pairer {
 public:
  Pairer(const Graph& original, const Graph& converted)
      : original_(&original), converted_(&converted) {
    const std::array outlines{outline_of(original), outline_of(converted)};
    const Matching partners = match(outlines[0], outlines[1]);
    for (size_t index = 0; index < partners[1].size(); ++index) {
      if (partners[1][index] == no_item) continue;
      const Outline::Item& in_original = outlines[0].items[partners[1][index]];
      const Outline::Item& in_converted = outlines[1].items[index];
      partners_[in_converted.name] = in_original.name;
      for (size_t at = 0; at < std::min(in_original.inputs.size(), in_converted.inputs.size());
           ++at) {
        if (in_original.inputs[at].constant != nullptr &&
            in_converted.inputs[at].constant != nullptr)
          constants_.emplace(in_converted.inputs[at].constant, in_original.inputs[at].constant);
      }
    }
  }

  Counterparts run() const {
    Counterparts found;
    std::set<ValueId> used;
    auto original_readers = readers_of_constants(*original_);
    auto converted_readers = readers_of_constants(*converted_);
    for (ValueId id = 0; id < std::ssize(converted_->values); ++id) {
      const Value& value = converted_->values[id];
      const ValueId namesake = original_->find(value.name).value_or(no_value);
      const bool same_use =
          !value.constant || std::ranges::any_of(converted_readers[id], [&](const std::string& op) {
            return original_readers[namesake].contains(op);
          });
      const Value* source =
          namesake == no_value || !same_use ? nullptr : &original_->values[namesake];
      if (constants_.contains(&value)) source = constants_.at(&value);
      if (source == nullptr) continue;
      if (const auto change = change_of(*source, value)) found.constants.emplace(id, *change);
      if (converted_->find(value.name) == id && namesake != no_value && is_credible(id, namesake) &&
          used.insert(namesake).second)
        found.values[id] = namesake;
    }
    return found;
  }

 private:
  // Two exports number their tensors anew, so that one name may mean another tensor.
  bool is_credible(ValueId id, ValueId namesake) const {
    const Node* in_converted = maker_of(*converted_, id);
    const Node* in_original = maker_of(*original_, namesake);
    if (in_converted == nullptr || in_original == nullptr) return false;
    if (partners_.contains(in_converted->name))
      return partners_.at(in_converted->name) == in_original->name;
    return in_converted->source.module == in_original->source.module ||
           in_converted->source.empty() || in_original->source.empty();
  }

  const Graph* original_;
  const Graph* converted_;
  std::map<std::string, std::string> partners_;     // of ops, by structure
  std::map<const Value*, const Value*> constants_;  // that those ops read
};

}  // namespace

Counterparts find_counterparts(const Graph& original, const Graph& converted) {
  Counterparts counterparts = Pairer(original, converted).run();
  // Only a run that diverges asks.
  const auto known = std::make_shared<std::optional<Differences>>();
  counterparts.difference_of = [&original, &converted, known](const std::string& op) {
    Differences& by_op =
        *known ? **known : known->emplace(differences_between(original, converted));
    return by_op[op];
  };
  return counterparts;
}

}  // namespace opdiff
