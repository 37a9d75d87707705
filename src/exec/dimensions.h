#pragma once

// The sizes of the inputs' symbolic dimensions, which their own names may relate:
// "past_length + length", or "total_length" beside "past_length" and "length".

#include "graph/graph.h"

namespace opdiff {

class Symbols {
 public:
  explicit Symbols(const Graph& graph);

  bool exists(const std::string& symbol) const { return formulas_.contains(symbol); }
  // Gives its size, which stays if it had one.
  int64_t set(const std::string& symbol, int64_t size) {
    return sizes_.emplace(symbol, size).first->second;
  }

  // What nothing settles takes `guess`. Throws InputError if the known sizes leave it none.
  int64_t resolve(const std::string& symbol, int64_t guess);
  // How many positions lie before these in a sum, as a cache's do before the new ones.
  int64_t before(const std::string& symbol, int64_t guess);

  // In the order in which they were made.
  const std::vector<std::pair<std::string, int64_t>>& guesses() const { return guesses_; }

 private:
  struct Formula {
    std::map<std::string, int64_t> factors;  // none for a symbol that stands alone
    int64_t constant = 0;
  };

  bool is_plain(const std::string& name) const;
  Formula formula_in(const std::string& text) const;
  // Of a text with no spaces.
  Formula sum_in(const std::string& rest) const;
  std::optional<int64_t> solved(const std::string& symbol) const;

  std::map<std::string, Formula> formulas_;
  std::map<std::string, int64_t> sizes_;
  std::vector<std::pair<std::string, int64_t>> guesses_;
};

}  // namespace opdiff
