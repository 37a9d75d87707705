#pragma once

#include <functional>

#include "api/destinations.h"
#include "graph/model_writer.h"
#include "io/output_file.h"

namespace opdiff::api {

// The model and perhaps its weights, which lie aside until they have been verified.
class FixedFiles {
 public:
  explicit FixedFiles(std::string path) : path_(std::move(path)), model_(io::OutputFile(path_)) {}

  // A later call replaces what an earlier one wrote.
  void write(const std::function<void(const Destination&)>& write_to, Destinations& destinations);
  Model read_back() const;
  std::vector<std::string> publish() const;

 private:
  std::string name() const;

  std::string path_;
  io::Draft model_;
  std::optional<io::Draft> data_;
};

// With no trace, no saved outputs and no stop, which belong to the run that is reported.
RunOptions quietly(RunOptions options);

// The file runs in the types that it declares, against its original.
RunOptions options_for_verifying(RunOptions options, const Model& original, const std::string& file,
                                 const std::vector<std::string>& outputs);

}  // namespace opdiff::api
