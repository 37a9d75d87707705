#include "api/destinations.h"

#include <filesystem>
#include <set>

#include "api/model.h"
#include "core/error.h"
#include "io/output_file.h"
#include "opdiff/files.h"

namespace opdiff {
namespace api {
namespace {

void refuse_shared_paths(const Paths& paths) {
  namespace fs = std::filesystem;
  std::set<fs::path> taken;
  for (const std::string& path : paths) {
    if (io::is_stream(path)) continue;
    std::error_code ignored;
    const fs::path place = fs::weakly_canonical(fs::absolute(path), ignored);
    if (!taken.insert(place).second && !place.empty())
      throw InputError("two reports would go to {}", path);
  }
}

void refuse_overwriting(const std::string& destination, const Paths& sources) {
  std::error_code ignored;
  if (!std::filesystem::exists(destination, ignored)) return;
  for (const std::string& source : sources) {
    if (std::filesystem::equivalent(destination, source, ignored))
      throw InputError("writing {} would destroy a file that this run reads", destination);
  }
}

}  // namespace

Destinations::Destinations(const Paths& of_caller, const Paths& of_call)
    : destinations_(of_caller) {
  destinations_.insert(destinations_.end(), of_call.begin(), of_call.end());
  std::erase(destinations_, "");
  refuse_shared_paths(destinations_);
  for (const std::string& path : of_caller) io::OutputFile{path};
}

void Destinations::spare(const Paths& sources) {
  for (const std::string& destination : destinations_) refuse_overwriting(destination, sources);
  sources_.insert(sources_.end(), sources.begin(), sources.end());
}

void Destinations::spare(const Model& model) { spare(model.contents().sources()); }

void Destinations::spare(const TensorSets& sets) {
  for (const TensorSet& set : sets) spare(set.files);
}

void Destinations::spare(const std::vector<Sample>& samples) {
  for (const Sample& sample : samples) {
    spare(sample.inputs);
    spare(sample.recorded);
  }
}

void Destinations::add(const std::string& destination) {
  refuse_overwriting(destination, sources_);
  destinations_.push_back(destination);
  refuse_shared_paths(destinations_);
}

Destinations destinations_of(const Model& model, const RunOptions& options,
                             const std::string& output) {
  Destinations destinations(options.destinations, {options.save_outputs, options.trace, output});
  destinations.spare(model);
  if (!options.baseline.empty()) destinations.spare(Paths{options.baseline});
  if (options.original) destinations.spare(*options.original);
  for (const auto* sources : {&options.inputs, &options.recorded, &options.calibration}) {
    for (const TensorSource& source : *sources) {
      if (const auto* given = std::get_if<TensorPath>(&source))
        destinations.spare(Paths{given->path});
    }
  }
  return destinations;
}

}  // namespace api

void check_destinations(const std::vector<std::string>& destinations,
                        const std::vector<std::string>& sources) {
  api::Destinations(destinations).spare(sources);
}

void write_file(const std::string& path, std::string_view content) {
  io::OutputFile(path).write(content);
}

bool is_stream(const std::string& path) { return io::is_stream(path); }

void remove_unfinished_files() noexcept { io::Draft::remove_all(); }

}  // namespace opdiff
