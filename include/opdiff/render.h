#pragma once

// From facts to what people and other programs read.

#include <optional>
#include <string>
#include <vector>

#include "opdiff/facts/advice.h"
#include "opdiff/facts/notes.h"
#include "opdiff/facts/policy.h"
#include "opdiff/facts/warnings.h"

namespace opdiff {

// One fact, as the reports word it. Names from the user's files are not yet escaped.
std::string sentence(const fact::Advice& x);
std::string sentence(const fact::BetterCure& x);
std::string sentence(const fact::CheckDetail& x);
std::string sentence(const fact::ConstantChange& x);
std::string sentence(const fact::Evidence& x);
std::string sentence(const fact::Exemption& x);
std::string sentence(const fact::KeepReason& x);
std::string sentence(const fact::Note& x);
std::string sentence(const fact::Obstacle& x);
std::string sentence(const fact::Omission& x);
std::string sentence(const fact::OpChange& x);
std::string sentence(const fact::PrecisionReason& x);
std::string sentence(const fact::Signature& x);
std::string sentence(const fact::TensorChange& x);
std::string sentence(const fact::Variation& x);
std::string sentence(const fact::Warning& x);
std::string sentence(const fact::WrongElements& x);

// "first pass"
std::string stage_phrase(Stage stage);

}  // namespace opdiff
