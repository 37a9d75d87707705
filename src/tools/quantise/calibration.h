#pragma once

// Fixes the scales of activations from samples, by the least and the greatest value in any.

#include "exec/quantised/probe.h"
#include "explain/diagnose.h"

namespace opdiff {

class Calibration {
 public:
  Calibration(const Backends& backends, const Settings& settings)
      : backends_(backends), settings_(&settings) {}

  // Runs the float model. Throws InputError, which names `label`, if that fails or is not finite.
  void add(const Program& sample, const std::string& label);
  // As a Policy has them.
  const std::map<std::string, std::vector<Interval>>& ranges() const { return ranges_; }

 private:
  Backends backends_;
  const Settings* settings_;
  std::map<std::string, std::vector<Interval>> ranges_;
};

}  // namespace opdiff
