#pragma once

// What a run does besides, where its target is quantised by a recipe or in its file.

#include "api/inputs/prepared_sample.h"
#include "tools/quantise/files/adoption.h"
#include "tools/quantise/study.h"

namespace opdiff::api {

// Throws InputError if the policy's recipe finds nothing to quantise, or has a range for no
// product.
void require_products(const Program& program, const Policy& policy, const std::string& model);

// Fixes the policy's ranges from the samples. Throws InputError if one does not fit the model.
void calibrate(const std::vector<Sample>& samples,
               const std::function<PreparedSample(const Sample&)>& prepare,
               const Backends& backends, Settings& settings);

// The float model under its recipe, or the original under the quantisers of a file.
class Quantisation {
 public:
  Quantisation(const Program& model, const Settings& settings, const Backends& emulation);
  // Also pairs the file's values with the original's.
  Quantisation(const Program& original, const Program& file, Counterparts& counterparts,
               const Settings& settings, const Backends& emulation);
  Quantisation(const Quantisation&) = delete;
  Quantisation& operator=(const Quantisation&) = delete;

  const Subject& subject() const { return *subject_; }
  // Null under a recipe.
  const Adoption* adoption() const { return adoption_.get(); }
  const Backends& backends() const { return backends_; }

  // Of the float model.
  void add_sample(Program sample) { samples_.push_back(std::move(sample)); }
  std::unique_ptr<QuantisationStudy> study(RankingChoice choice) const;

  // A file's culprit is a span of quantisers around one op. This names that op.
  void name_culprit(RunReport& report) const;
  // Adds the ranking, and for a culprit that is due to quantising, its cause and cures.
  void explain(RankingChoice choice, RunReport& report) const;

 private:
  std::optional<NodeId> op_behind(const Culprit& culprit) const;
  void explain_file(const QuantisationStudy& study, RunReport& report) const;

  Settings settings_;
  Backends backends_;
  const Graph* file_ = nullptr;
  std::unique_ptr<Adoption> adoption_;
  std::unique_ptr<Subject> subject_;
  std::vector<Program> samples_;
};

}  // namespace opdiff::api
