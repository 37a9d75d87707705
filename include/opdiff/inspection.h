#pragma once

// What can be said of a model without running it. Reports read this and nothing else.

#include <optional>
#include <string>
#include <vector>

#include "opdiff/run_report.h"

namespace opdiff {

struct Endpoint {
  std::string name;
  std::string dtype;
  std::string shape;  // empty if the file does not say
};

struct MalformedNode {
  OpName op;
  std::string problem;
};

struct PlannedOp {
  OpName op;
  std::optional<Format> precision;
  bool needed = false;
  bool converted = false;
  std::string reason;
  bool asked_about = false;
};

struct Inspection {
  std::string model;
  std::string framework;
  std::optional<Format> precision;  // none: the types that the file declares
  std::string policy;
  std::vector<Endpoint> inputs;
  std::vector<Endpoint> outputs;
  int64_t constants = 0;
  int64_t variables = 0;
  int64_t restored_variables = 0;
  std::vector<std::pair<std::string, int64_t>> op_counts;  // the commonest first
  std::vector<Unsupported> unsupported;
  std::vector<MalformedNode> malformed;
  std::vector<PlannedOp> ops;
  std::vector<std::string> notes;
};

}  // namespace opdiff
