#pragma once

// The HDF5 format of captures and traces, which docs/reference/traces.md describes.

#include <optional>
#include <string>

#include "io/hdf5/hdf5.h"
#include "io/model_files.h"
#include "tensor/array.h"

namespace opdiff::trace {

constexpr int64_t format_version = 1;

struct CarriedModel {
  io::ModelFiles::Contents files;
  std::string path;        // among the files
  std::string checkpoint;  // their prefix, or empty
};

// What a run needs besides its samples.
struct Capture {
  CarriedModel model;
  std::optional<CarriedModel> original;  // of --reference
  io::Texts arguments;                   // flags and their values, in turns
  io::Texts environment;                 // each NAME=VALUE
  bool recorded = false;                 // its target tensors are those of a user's runtime
};

// Any bytes, as one name of a link. Inside loops it ends in "@" and their iterations.
std::string link_name(std::string_view name, IntSpan iterations = {});
// Undoes that. Empty for a tensor of a loop.
std::optional<std::string> name_in_link(std::string_view link);

// Equal for equal values, whatever their type. It follows on from those of earlier iterations.
uint64_t digest_of(const Array& array, uint64_t before = 0);

}  // namespace opdiff::trace
