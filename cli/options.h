#pragma once

#include <string>
#include <vector>

namespace opdiff::cli {

// The command line as it was typed. An empty value was not given.

struct HardwareOptions {
  std::string device;
  std::string threads;
  std::string max_memory;
};

struct DoctorOptions {
  std::string json;
  HardwareOptions hardware;
};

struct RunOptions {
  std::vector<std::string> arguments;
  std::string model;

  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> shapes;
  std::vector<std::string> dimensions;
  std::vector<std::string> ranges;
  std::string seed = "0";

  std::string precision = "graph";
  std::string policy = "all";
  std::vector<std::string> keep_fp32;
  std::string accumulate = "fp32";
  std::string target = "auto";
  std::string gpu_model;
  std::string repeat = "1";
  std::string max_iterations;
  std::string tolerance;

  std::string json;
  std::string save_outputs;

  HardwareOptions hardware;
};

}  // namespace opdiff::cli
