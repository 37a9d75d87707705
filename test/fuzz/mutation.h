#pragma once

#include <cstdint>
#include <string>

namespace opdiff::test {

// Changes, drops or repeats one field somewhere in a model. Flipped bytes mostly break a protobuf,
// and would never reach the ops. False if the target takes no model, if the bytes hold none, and
// for one seed in eight.
bool mutate_model(const std::string& target, std::string& bytes, uint32_t seed);

// Flips, cuts, repeats or overwrites a few, for a run without libFuzzer.
void mutate_bytes(std::string& bytes, uint32_t seed);

}  // namespace opdiff::test
