#pragma once

#include <string>

// The engine tells what it found as facts: small structs of numbers and names. A report holds them
// in variants, and `sentence` in opdiff/render.h puts any of them into English.
namespace opdiff::fact {

// What came as words: a sentence of a saved report, an error's message, or what an importer says of
// an op in its own format.
struct Text {
  std::string text;
};

}  // namespace opdiff::fact
