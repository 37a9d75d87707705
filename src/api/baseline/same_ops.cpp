#include "api/baseline/same_ops.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace opdiff::api {
namespace {

size_t sign_of(std::string_view text) {
  return text.empty() ? 0 : std::hash<std::string_view>()(text) | 1;
}

// To five digits, which the reference gives on any machine.
std::string values_text(const OpReport& op) {
  if (op.outputs.empty() || !op.outputs[0].reference) return {};
  const Statistics values = op.outputs[0].reference.value_or(Statistics());
  return fmt::format("{:.4e} {:.4e}", values.min, values.max);
}

}  // namespace

SameOps::SameOps(const std::vector<OpReport>& before, const std::vector<OpReport>& now)
    : before_(side_of(before)), now_(side_of(now)) {}

SameOps::Side SameOps::side_of(const std::vector<OpReport>& ops) {
  std::unordered_map<std::string_view, size_t> givers;
  for (size_t at = 0; at < ops.size(); ++at) {
    for (const TensorReport& tensor : ops[at].outputs) givers.emplace(tensor.name, at);
  }
  // Sums, so that the order of nodes in the file does not matter.
  std::vector<size_t> producers(ops.size(), 1);
  std::vector<size_t> readers(ops.size(), 1);
  for (size_t at = 0; at < ops.size(); ++at) {
    for (const std::string& input : ops[at].inputs) {
      const auto giver = givers.find(input);
      // The model's inputs keep their names.
      producers[at] += sign_of(giver == givers.end() ? input : ops[giver->second].op.type);
      if (giver != givers.end()) readers[giver->second] += sign_of(ops[at].op.type);
    }
  }
  Side side;
  for (size_t at = 0; at < ops.size(); ++at) {
    const OpReport& op = ops[at];
    const Shape shape = op.outputs.empty() ? Shape() : op.outputs[0].shape;
    side[op.op.type].push_back({&op, sign_of(op.op.name), sign_of(op.op.source.module),
                                sign_of(values_text(op)), sign_of(fmt::format("{}", shape)),
                                producers[at], readers[at]});
  }
  return side;
}

// Gives the size of `other` if none is like it.
size_t SameOps::best_match(const std::vector<Signs>& own, size_t at,
                           const std::vector<Signs>& other) {
  // The type, the place and the shape alone do not make two ops the same.
  int best = 5;
  size_t match = other.size();
  for (size_t candidate = 0; candidate < other.size(); ++candidate) {
    const auto votes = [&](size_t Signs::* sign, int weight) {
      return own[at].*sign != 0 && own[at].*sign == other[candidate].*sign ? weight : 0;
    };
    const int score = votes(&Signs::values, 7) + votes(&Signs::module, 7) + votes(&Signs::name, 6) +
                      votes(&Signs::producers, 2) + votes(&Signs::readers, 2) +
                      votes(&Signs::shape, 1) + (candidate == at ? 2 : 0) +
                      (other.size() - candidate == own.size() - at ? 2 : 0);
    if (score > best) std::tie(best, match) = std::pair(score, candidate);
  }
  return match;
}

std::optional<std::string> SameOps::former_name(const OpName& op) const {
  const auto now = now_.find(op.type);
  // An input or a constant is no op, and has only its name.
  if (now == now_.end()) return op.name;
  const std::vector<Signs>& news = now->second;
  const size_t at = std::ranges::find(news, sign_of(op.name), &Signs::name) - news.begin();
  if (at == news.size()) return op.name;
  const auto before = before_.find(op.type);
  if (before == before_.end()) return std::nullopt;
  const std::vector<Signs>& olds = before->second;
  const size_t match = best_match(news, at, olds);
  if (match == olds.size() || best_match(olds, match, news) != at) return std::nullopt;
  return olds[match].op->op.name;
}

}  // namespace opdiff::api
