#pragma once

// The one place that keeps a call from writing over a file that it reads.

#include <string>
#include <vector>

#include "api/inputs/samples.h"
#include "opdiff/options.h"

namespace opdiff::api {

using Paths = std::vector<std::string>;

class Destinations {
 public:
  // Throws InputError if two of them are one, or if the caller's could not be written.
  explicit Destinations(const Paths& of_caller, const Paths& of_call = {});

  // Each throws InputError if it is given a destination, under any name.
  void spare(const Paths& sources);
  void spare(const Model& model);
  void spare(const TensorSets& sets);
  void spare(const std::vector<Sample>& samples);
  // Of a file that the call finds it must write as well.
  void add(const std::string& destination);

 private:
  Paths destinations_;
  Paths sources_;
};

// With the models, and the paths that the options name, spared.
Destinations destinations_of(const Model& model, const RunOptions& options,
                             const std::string& output = "");

}  // namespace opdiff::api
