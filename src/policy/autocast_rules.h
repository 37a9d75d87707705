#pragma once

// Autocast decides for one call in PyTorch, and an exporter writes many calls as several nodes.
// This finds each node's call, by the exporter's notes or else by its neighbours.

#include <string>
#include <vector>

#include "graph/program.h"

namespace opdiff {

enum class Autocast : uint8_t {
  low,
  fp32,
  widest,
  first_input,
  second_input,
  adapts,  // its result would be made in the type of whatever it meets
};

struct AutocastRule {
  Autocast type = Autocast::widest;
  std::string call;       // PyTorch's name, or else the node's own type
  bool is_inner = false;  // its result never leaves the call's one kernel, and so is FP32
};

// One for each node of the graph.
std::vector<AutocastRule> autocast_rules(const Program& program);

}  // namespace opdiff
