#pragma once

#include <string>
#include <vector>

namespace opdiff::cli {

// The command line as it was typed. An empty value was not given.

// The words that a flag takes; none if it takes others too.
std::vector<std::string> choices_of(const std::string& flag);

struct HardwareOptions {
  std::string device;
  std::string threads;
  std::string max_memory;
};

// Which part of which model.
struct GraphOptions {
  std::string model;
  std::string checkpoint;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

struct PlanOptions {
  std::string precision;
  std::string policy;
  std::vector<std::string> keep_fp32;
  std::string accumulate;
  std::vector<std::string> environment;  // NAME=VALUE, from a capture
};

struct DoctorOptions {
  std::string json;
  HardwareOptions hardware;
};

struct InspectOptions {
  GraphOptions graph;
  PlanOptions plan;
  std::vector<std::string> why;
  std::string json;
};

struct DiffOptions {
  std::string first;
  std::string second;
  std::string tolerance;
  std::string model;
  std::string json;
};

// Each is a path, or "-" for standard output.
struct ReportOptions {
  std::string json;
  std::string html;
  std::string junit;
  std::string markdown;
};

struct SavedOptions {
  std::vector<std::string> saved;
  ReportOptions reports;
};

struct RunOptions {
  std::vector<std::string> arguments;
  GraphOptions graph;
  std::string reference;

  std::vector<std::string> shapes;
  std::vector<std::string> dimensions;
  std::vector<std::string> ranges;
  std::string seed;
  std::string loss_scale;
  std::vector<std::string> gradient_seeds;
  std::vector<std::string> output_masks;

  PlanOptions plan;
  std::string target;
  std::vector<std::string> recorded;
  std::string gpu_model;
  std::string repeat;
  std::string max_iterations;
  std::string tolerance;

  ReportOptions reports;
  std::string save_outputs;
  std::string trace;
  std::vector<std::string> trace_tensors;

  bool break_at_culprit = false;
  std::vector<std::string> break_at;

  HardwareOptions hardware;
};

struct FixOptions {
  RunOptions run;
  std::string output;
  std::string headroom;
};

struct ReduceOptions {
  RunOptions run;
  std::string output;
  bool anonymize = false;
};

}  // namespace opdiff::cli
