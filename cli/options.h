#pragma once

#include <string>
#include <vector>

namespace opdiff::cli {

// The command line as it was typed. An empty value was not given.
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
  std::string tolerance;

  std::string json;
  std::string save_outputs;

  std::string threads;
  std::string max_memory;
  std::string max_iterations;
};

}  // namespace opdiff::cli
