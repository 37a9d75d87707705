#include "tools/diff/compare_graphs.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "policy/precision_choice.h"
#include "tools/diff/matching.h"

namespace opdiff {
namespace {

using Item = Outline::Item;
using Operand = Outline::Operand;

OpName name_of_item(const Item& item) { return {item.name, item.type, item.source}; }

// None if the second is the first, or the first rounded to a narrower float.
std::optional<fact::ChangedData> compare_data(const std::string& name, const Array& first,
                                              const Array& second) {
  constexpr int64_t few = 6;
  fact::ChangedData change{name, second.shape, first.shape};
  if (first.shape != second.shape) return change;
  const bool narrows = size_of(second.dtype) < size_of(first.dtype);
  const DType common = narrows ? second.dtype : first.dtype;
  const bool floats = is_float(first.dtype) && is_float(second.dtype);
  const Array a = floats ? convert_array(first, common) : first;
  const Array b = floats ? convert_array(second, common) : second;
  const auto [differing, largest] = changes_between(a, b);

  if (differing == 0) return {};
  change.count = differing;
  change.largest_change = largest;
  if (a.size() > few) return change;
  change.now = second.values<double>();
  change.was = first.values<double>();
  return change;
}

void compare_attributes(const Item& first, const Item& second,
                        std::vector<fact::OpChange>& changes) {
  std::set<std::string> names;
  for (const Item* item : {&first, &second}) {
    for (const auto& [name, value] : item->attributes) names.insert(name);
  }
  for (const std::string& name : names) {
    const auto value = [&](const Item& item) {
      return item.attributes.contains(name) ? std::optional(item.attributes.at(name))
                                            : std::nullopt;
    };
    if (value(first) == value(second)) continue;
    changes.emplace_back(fact::ChangedAttribute{name, value(second), value(first)});
  }
}

class Comparer {
 public:
  Comparer(const Graph& first, const Graph& second)
      : outlines_{outline_of(first), outline_of(second)},
        partners_(match(outlines_[0], outlines_[1])) {}

  GraphDifference run() && {
    for (size_t index = 0; index < partners_[0].size(); ++index) {
      if (partners_[0][index] == no_item)
        result_.removed.push_back(name_of_item(outlines_[0].items[index]));
    }
    for (size_t index = 0; index < partners_[1].size(); ++index) {
      const Item& item = outlines_[1].items[index];
      const size_t partner = partners_[1][index];
      partner == no_item ? result_.added.push_back(name_of_item(item))
                         : compare_pair(outlines_[0].items[partner], item);
    }
    compare_casts();
    result_.first_ops = std::ssize(partners_[0]) + std::ssize(outlines_[0].casts);
    result_.second_ops = std::ssize(partners_[1]) + std::ssize(outlines_[1].casts);
    return std::move(result_);
  }

 private:
  // An op that was put in or taken out is reported once, and not again at its readers.
  Operand past_unpaired(size_t side, Operand operand) const {
    while (operand.item != no_item && partners_.at(side)[operand.item] == no_item) {
      const std::vector<Operand>& inputs = outlines_.at(side).items[operand.item].inputs;
      if (inputs.empty()) break;
      const auto computed =
          std::ranges::find_if(inputs, [](const Operand& x) { return x.item != no_item; });
      operand = computed == inputs.end() ? inputs.front() : *computed;
    }
    return operand;
  }

  fact::Operand named(size_t side, const Operand& operand) const {
    if (operand.constant != nullptr) return {fact::Operand::Kind::constant, operand.constant->name};
    if (operand.item == no_item) return {};
    return {fact::Operand::Kind::result, outlines_.at(side).items[operand.item].name,
            operand.output};
  }

  std::optional<fact::OpChange> compare_operands(size_t input, const Operand& given_first,
                                                 const Operand& given_second) const {
    const Operand first = past_unpaired(0, given_first);
    const Operand second = past_unpaired(1, given_second);
    if (first.constant != nullptr && second.constant != nullptr) {
      const std::optional<Array>& before = first.constant->constant;
      const std::optional<Array>& after = second.constant->constant;
      if (first.weights == second.weights || !before || !after) return {};
      return compare_data(second.constant->name, *before, *after);
    }
    const bool both_absent =
        first.item == no_item && second.item == no_item && first.constant == second.constant;
    const bool paired = first.item != no_item && second.item != no_item &&
                        partners_[0][first.item] == second.item && first.output == second.output;
    if (both_absent || paired) return {};
    return fact::ChangedInput{input, named(1, given_second), named(0, given_first)};
  }

  void compare_pair(const Item& first, const Item& second) {
    if (first.name != second.name) result_.renamed.push_back({first.name, second.name});
    ChangedOp op{name_of_item(second), first.name, {}, first.precision, second.precision};
    if (first.type != second.type) {
      op.changes.emplace_back(fact::ChangedType{first.type});
    } else {
      compare_attributes(first, second, op.changes);
    }
    const auto operand = [](const Item& item, size_t at) {
      return at < item.inputs.size() ? item.inputs[at] : Operand();
    };
    for (size_t at = 0; at < std::max(first.inputs.size(), second.inputs.size()); ++at) {
      if (const auto change = compare_operands(at, operand(first, at), operand(second, at)))
        op.changes.push_back(*change);
    }
    if (!op.changes.empty() || op.changed_precision()) result_.changed.push_back(std::move(op));
  }

  // The pairing has seen through them. Two are the same if they take the same tensor to one type.
  void compare_casts() {
    using Key = std::tuple<size_t, size_t, DType>;
    std::multimap<Key, const Node*> unpaired;
    for (const Outline::Cast& cast : outlines_[0].casts) {
      const Operand input = past_unpaired(0, cast.input);
      const size_t source = input.item == no_item ? no_item : partners_[0][input.item];
      if (is_amp_cast(*cast.node)) ++result_.first_amp_casts;
      if (!is_amp_cast(*cast.node)) unpaired.insert({{source, input.output, cast.to}, cast.node});
    }
    for (const Outline::Cast& cast : outlines_[1].casts) {
      const Operand input = past_unpaired(1, cast.input);
      const auto [twin, end] = unpaired.equal_range({input.item, input.output, cast.to});
      if (is_amp_cast(*cast.node)) {
        ++result_.second_amp_casts;
      } else if (twin == end) {
        result_.added.push_back({cast.node->name, cast.node->type});
      } else {
        if (twin->second->name != cast.node->name)
          result_.renamed.push_back({twin->second->name, cast.node->name});
        unpaired.erase(twin);
      }
    }
    for (const auto& [key, node] : unpaired) result_.removed.push_back({node->name, node->type});
  }

  std::array<Outline, 2> outlines_;
  Matching partners_;
  GraphDifference result_;
};

}  // namespace

GraphDifference compare_graphs(const Graph& first, const Graph& second) {
  return Comparer(first, second).run();
}

}  // namespace opdiff
