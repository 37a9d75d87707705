#pragma once

// What can be said of a model without running it. Reports read this and nothing else.

#include <optional>
#include <string>
#include <vector>

#include "opdiff/facts/policy.h"
#include "opdiff/run_report.h"

namespace opdiff {

struct Endpoint {
  std::string name;
  std::string dtype;
  std::string shape;  // empty if the file does not say
};

struct PlannedOp {
  OpName op;
  std::optional<Format> precision;
  bool needed = false;
  bool converted = false;
  fact::PrecisionReason reason;
  bool asked_about = false;
};

struct Inspection {
  std::string model;
  Framework framework = Framework::onnx;
  std::optional<Format> precision;  // none: the types that the file declares
  PolicyKind policy = PolicyKind::all;
  std::vector<Endpoint> inputs;
  std::vector<Endpoint> outputs;
  int64_t constants = 0;
  int64_t variables = 0;
  int64_t restored_variables = 0;
  std::vector<std::pair<std::string, int64_t>> op_counts;  // the commonest first
  std::vector<Unsupported> unsupported;
  std::vector<fact::MalformedOp> malformed;
  std::vector<PlannedOp> ops;
  std::vector<fact::Note> notes;
  std::string recipe;  // if --precision names one
};

}  // namespace opdiff
