#include "tools/diff/matching.h"

#include <algorithm>
#include <deque>

#include "core/hash.h"

// An item is hashed with all that lies above it, and with all that lies below. An edit spoils only
// one of the two, so the other still pairs it. What lies between two edits is paired by walking out
// from the pairs that are known.

namespace opdiff {
namespace {

// A key for each item. Zero pairs with nothing.
using Keys = std::vector<uint64_t>;
using KeysOfBoth = std::array<Keys, 2>;

uint64_t content_of(const Outline::Item& item) {
  uint64_t hash = hash_of(item.type);
  for (const auto& [name, value] : item.attributes)
    hash = mix(mix(hash, hash_of(name)), hash_of(value));
  for (const Outline::Operand& input : item.inputs) hash = mix(hash, input.weights);
  return hash;
}

uint64_t type_of(const Outline::Item& item) { return hash_of(item.type); }

uint64_t weights_of(const Outline::Item& item) {
  const bool weighty = std::ranges::any_of(item.inputs, [](const Outline::Operand& input) {
    return input.constant != nullptr && is_float(input.constant->dtype) &&
           input.constant->constant->size() > 1;
  });
  return weighty ? content_of(item) : 0;
}

Keys with_ancestors(const Outline& outline, Keys keys) {
  for (size_t item = 0; item < keys.size(); ++item) {
    for (const Outline::Operand& input : outline.items[item].inputs) {
      keys[item] = mix(keys[item], input.item == no_item ? 0 : mix(keys[input.item], input.output));
    }
  }
  return keys;
}

// Readers have no order, so their hashes are added.
Keys with_descendants(const Outline& outline, Keys keys) {
  for (size_t item = keys.size(); item-- > 0;) {
    uint64_t below = 0;
    for (const auto [reader, input] : outline.items[item].readers) {
      below += mix(mix(keys[reader], input), outline.items[reader].inputs[input].output);
    }
    keys[item] = mix(keys[item], below);
  }
  return keys;
}

enum class Ties : uint8_t { left_open, broken };

class Matcher {
 public:
  Matcher(const Outline& first, const Outline& second)
      : outlines_{&first, &second},
        partners_{std::vector(first.items.size(), no_item),
                  std::vector(second.items.size(), no_item)} {}

  Matching run() && {
    const KeysOfBoth contents = keys_by(content_of);
    const KeysOfBoth types = keys_by(type_of);
    const KeysOfBoth above = extended(contents, with_ancestors);
    const KeysOfBoth below = extended(contents, with_descendants);
    const KeysOfBoth types_above = extended(types, with_ancestors);
    const KeysOfBoth types_below = extended(types, with_descendants);
    pair_by(combined(above, below), Ties::broken);
    for (const KeysOfBoth& keys : {above, below, keys_by(weights_of)})
      pair_by(keys, Ties::left_open);
    walk_from_all(contents);
    pair_by(combined(types_above, types_below), Ties::left_open);
    walk_from_all(types);
    for (const KeysOfBoth& keys : {above, below, combined(types_above, types_below)}) {
      pair_by(keys, Ties::broken);
      walk_from_all(types);
    }
    pair_by(
        keys_by([](const Outline::Item& item) { return mix(type_of(item), hash_of(item.name)); }),
        Ties::left_open);
    walk_from_all(types);
    // What is left in the same place has changed its type.
    walk_from_all(
        keys_by([](const Outline::Item& item) -> uint64_t { return item.inputs.empty() ? 0 : 1; }));
    return std::move(partners_);
  }

 private:
  using Group = std::array<std::deque<size_t>, 2>;
  using Groups = std::map<uint64_t, Group>;

  KeysOfBoth keys_by(uint64_t (*key)(const Outline::Item&)) const {
    KeysOfBoth keys;
    for (const size_t side : {0, 1}) {
      for (const Outline::Item& item : outlines_.at(side)->items)
        keys.at(side).push_back(key(item));
    }
    return keys;
  }

  KeysOfBoth extended(const KeysOfBoth& keys, Keys (*extend)(const Outline&, Keys)) const {
    return {extend(*outlines_[0], keys[0]), extend(*outlines_[1], keys[1])};
  }

  static KeysOfBoth combined(KeysOfBoth keys, const KeysOfBoth& others) {
    for (const size_t side : {0, 1}) {
      std::ranges::transform(keys.at(side), others.at(side), keys.at(side).begin(), mix);
    }
    return keys;
  }

  bool is_open(size_t side, size_t item) const {
    return item != no_item && partners_.at(side)[item] == no_item;
  }

  void pair(size_t first, size_t second) {
    if (!is_open(0, first) || !is_open(1, second)) return;
    partners_[0][first] = second;
    partners_[1][second] = first;
    fresh_.push_back(first);
  }

  // Pairs the groups with one member on each side, and keeps the others for later.
  void settle(Groups groups) {
    for (auto& [key, group] : groups) {
      if (group[0].size() == 1 && group[1].size() == 1) {
        pair(group[0][0], group[1][0]);
      } else if (!group[0].empty() && !group[1].empty()) {
        tied_.push_back(std::move(group));
      }
    }
  }

  void pair_by(const KeysOfBoth& keys, Ties ties) {
    Groups groups;
    for (const size_t side : {0, 1}) {
      for (size_t item = 0; item < keys.at(side).size(); ++item) {
        const uint64_t key = keys.at(side)[item];
        if (key != 0 && is_open(side, item)) groups[key].at(side).push_back(item);
      }
    }
    tied_.clear();
    fresh_.clear();
    settle(std::move(groups));
    // One choice among twins decides many others, so each is followed through before the next.
    while (ties == Ties::broken && (walk(keys), !tied_.empty())) {
      Group& group = tied_.back();
      for (const size_t side : {0, 1}) {
        std::deque<size_t>& members = group.at(side);
        while (!members.empty() && !is_open(side, members.front())) members.pop_front();
      }
      group[0].empty() || group[1].empty() ? tied_.pop_back()
                                           : pair(group[0].front(), group[1].front());
    }
  }

  void walk_from_all(const KeysOfBoth& keys) {
    fresh_.clear();
    for (size_t item = 0; item < partners_[0].size(); ++item) {
      if (!is_open(0, item)) fresh_.push_back(item);
    }
    walk(keys);
  }

  void walk(const KeysOfBoth& keys) {
    for (; !fresh_.empty(); fresh_.pop_front()) {
      const std::array items{&outlines_[0]->items[fresh_.front()],
                             &outlines_[1]->items[partners_[0][fresh_.front()]]};
      for (size_t at = 0; at < std::min(items[0]->inputs.size(), items[1]->inputs.size()); ++at) {
        const size_t first = items[0]->inputs[at].item;
        const size_t second = items[1]->inputs[at].item;
        if (!is_open(0, first) || !is_open(1, second)) continue;
        if (keys[0][first] != 0 && keys[0][first] == keys[1][second]) pair(first, second);
      }
      Groups readers;
      for (const size_t side : {0, 1}) {
        for (const auto [reader, input] : items.at(side)->readers) {
          const uint64_t port = mix(input, outlines_.at(side)->items[reader].inputs[input].output);
          if (is_open(side, reader))
            readers[mix(keys.at(side)[reader], port)].at(side).push_back(reader);
        }
      }
      settle(std::move(readers));
    }
  }

  std::array<const Outline*, 2> outlines_;
  Matching partners_;
  std::deque<size_t>
      fresh_;  // paired items of the first graph, whose neighbours are yet to be seen
  std::vector<Group> tied_;
};

}  // namespace

Matching match(const Outline& first, const Outline& second) { return Matcher(first, second).run(); }

}  // namespace opdiff
