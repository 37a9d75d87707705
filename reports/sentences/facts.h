#pragma once

// Each fact in English. None of it is escaped yet.

#include "opdiff/render.h"

namespace opdiff::reports {

// Empty for none.
template <class Fact>
std::string sentence_or_empty(const std::optional<Fact>& fact) {
  return fact ? sentence(*fact) : "";
}

template <class Fact>
std::vector<std::string> sentences(const std::vector<Fact>& facts) {
  std::vector<std::string> all;
  for (const Fact& fact : facts) all.push_back(sentence(fact));
  return all;
}

// "a mask's constant in 3 elements, nor ..."; empty for none.
std::string exemptions_phrase(const std::vector<fact::Exemption>& exemptions);
// `node "a" (Add) on [2], [3]`
std::string failed_op_phrase(const fact::OpFailure& failure);
// Without the warning that the note adds.
std::string generated_phrase(const fact::GeneratedInputs& generated);
// `"x" in inputs.npz`, for each.
std::vector<std::string> given_phrases(const std::vector<fact::GivenTensor>& tensors);
std::vector<fact::ToolList> tool_lists(const fact::KeepLists& lists);

// For std::visit.
template <class... Wordings>
struct OneOf : Wordings... {
  using Wordings::operator()...;
  std::string operator()(const fact::Text& x) const { return x.text; }
};
template <class... Wordings>
OneOf(Wordings...) -> OneOf<Wordings...>;

// The words at an enumerator's place.
template <class Enum>
std::string words_for(Enum value, std::initializer_list<const char*> words) {
  return std::vector(words).at(static_cast<size_t>(value));
}

}  // namespace opdiff::reports
