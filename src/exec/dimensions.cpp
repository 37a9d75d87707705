#include "exec/dimensions.h"

#include <algorithm>
#include <charconv>

#include "core/text.h"

namespace opdiff {
namespace {

std::optional<int64_t> small_number(std::string_view text) {
  int16_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional<int64_t>(value) : std::nullopt;
}

// A size that would wrap around becomes one that the memory limit refuses.
int64_t plus_product(int64_t sum, int64_t factor, int64_t size) {
  return convert<int64_t>(static_cast<double>(sum) +
                          static_cast<double>(factor) * static_cast<double>(size));
}

}  // namespace

Symbols::Symbols(const Graph& graph) {
  for (const ValueId id : graph.main.inputs) {
    for (const Dimension& dimension : graph.values[id].shape.value_or(Dimensions()))
      formulas_[dimension.symbol];
  }
  for (auto& [symbol, formula] : formulas_) formula = formula_in(symbol);
}

bool Symbols::is_plain(const std::string& name) const {
  return !name.empty() && exists(name) && !name.starts_with("total_") &&
         name.find_first_of("+-*") == std::string::npos;
}

Symbols::Formula Symbols::formula_in(const std::string& text) const {
  const auto with_past = [&](const std::string& name) {
    return is_plain(name) && is_plain("past_" + name) ? Formula{{{name, 1}, {"past_" + name, 1}}}
                                                      : Formula();
  };
  std::string rest = text;
  std::erase(rest, ' ');
  if (rest.find_first_of("+-*") == std::string::npos)
    return text.starts_with("total_") ? with_past(text.substr(6)) : Formula();
  // Hugging Face's exports say "+ 1" however many new positions they take.
  if (rest.starts_with("past_") && rest.ends_with("+1")) {
    if (Formula sum = with_past(rest.substr(5, rest.size() - 7)); !sum.factors.empty()) return sum;
  }
  return sum_in(rest);
}

Symbols::Formula Symbols::sum_in(const std::string& rest) const {
  Formula formula;
  for (size_t start = 0, end = 0; start < rest.size(); start = end) {
    end = std::min(rest.find_first_of("+-", start + 1), rest.size());
    int64_t factor = rest[start] == '-' ? -1 : 1;
    std::string name;
    for (const std::string_view word :
         words_of(std::string_view(rest).substr(start, end - start), "+-*")) {
      const std::optional<int64_t> count = small_number(word);
      if (!count && (!name.empty() || !is_plain(std::string(word)))) return {};
      count ? void(factor = plus_product(0, factor, *count) % INT32_MAX) : void(name = word);
    }
    (name.empty() ? formula.constant : formula.factors[name]) += factor;
  }
  return formula;
}

std::optional<int64_t> Symbols::solved(const std::string& symbol) const {
  for (const auto& [whole, formula] : formulas_) {
    if (!sizes_.contains(whole) || !formula.factors.contains(symbol) ||
        formula.factors.at(symbol) == 0)
      continue;
    int64_t rest = plus_product(sizes_.at(whole), -1, formula.constant);
    bool is_known = true;
    for (const auto& [name, factor] : formula.factors) {
      if (name == symbol) continue;
      is_known &= sizes_.contains(name);
      if (is_known) rest = plus_product(rest, -factor, sizes_.at(name));
    }
    if (is_known) return rest / formula.factors.at(symbol);
  }
  return std::nullopt;
}

int64_t Symbols::resolve(const std::string& symbol, int64_t guess) {
  if (sizes_.contains(symbol)) return sizes_.at(symbol);
  const Formula& formula = formulas_.at(symbol);
  std::optional<int64_t> size = formula.factors.empty() ? solved(symbol) : formula.constant;
  for (const auto& [name, factor] : formula.factors)
    size = plus_product(size.value_or(0), factor, resolve(name, guess));
  if (!size) {
    const bool shares_a_sum = std::ranges::any_of(formulas_, [&](const auto& entry) {
      return sizes_.contains(entry.first) && entry.second.factors.contains(symbol);
    });
    size = guesses_.emplace_back(symbol, shares_a_sum ? 1 : guess).second;
  }
  if (*size < 0)
    throw InputError("the other sizes leave {} for the dimension \"{}\"", *size, symbol);
  return set(symbol, *size);
}

int64_t Symbols::before(const std::string& symbol, int64_t guess) {
  if (exists("past_" + symbol)) return resolve("past_" + symbol, guess);
  for (const auto& [whole, formula] : formulas_) {
    if (formula.factors.size() == 2 && formula.factors.contains(symbol))
      return std::max<int64_t>(resolve(whole, guess) - resolve(symbol, guess), 0);
  }
  return 0;
}

}  // namespace opdiff
