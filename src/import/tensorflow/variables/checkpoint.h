#pragma once

// TensorFlow's "tensor bundle": PREFIX.index, a LevelDB table, and PREFIX.data-N-of-M.

#include <tensorflow.pb.h>

#include <map>
#include <optional>

#include "io/model_files.h"
#include "tensor/array.h"

namespace opdiff::tf {

// From the prefix itself, any file of the checkpoint, or its folder. Throws InputError.
std::string checkpoint_prefix(const std::string& path);

class Checkpoint {
 public:
  // Throws InputError.
  Checkpoint(io::ModelFiles& files, std::string prefix);

  // Points into the mapped file. Throws InputError or UnsupportedError.
  std::optional<Array> find(const std::string& key);
  std::vector<std::string> keys() const;

 private:
  void read_index(std::string_view table);

  io::ModelFiles* files_;
  std::string prefix_;
  BundleHeaderProto header_;
  std::map<std::string, BundleEntryProto> entries_;
};

}  // namespace opdiff::tf
