#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/text.h"
#include "io/hdf5/listing.h"

namespace opdiff::io {
namespace {

// On a busy 2 GHz core, the library lists about 2 MiB of one-number datasets in a second.
constexpr int64_t bytes_a_second = int64_t{128} << 10;
constexpr int64_t library_memory = int64_t{256} << 20;

Allowance allowance_for(int64_t bytes) {
  return {1 + bytes / bytes_a_second, library_memory + std::min(bytes, INT64_MAX / 64) * 32};
}

std::string damaged_hdf5(const std::string& path) {
  return fmt::format("cannot read {} as HDF5: it is so damaged that the library fails on it", path);
}

}  // namespace

Hdf5Reader::Hdf5Reader(std::string path, int64_t most_bytes)
    : path_(std::move(path)), most_bytes_(most_bytes), bytes_(map_file(path_)) {
  const Bytes listing =
      run_isolated([&](const Emit& emit) { list_hdf5(path_, bytes_.size, emit); },
                   allowance_for(static_cast<int64_t>(bytes_.size)), damaged_hdf5(path_));
  for (const nlohmann::json& entry : nlohmann::json::from_cbor(listing.text())) {
    Dataset& dataset = datasets_[entry.at("name").get<std::string>()];
    dataset.place = datasets_.size();
    dataset.problem = entry.value("problem", "");
    dataset.shape = entry.value("shape", Shape());
    if (entry.contains("texts")) dataset.texts = entry["texts"].get<Texts>();
    if (entry.contains("dtype")) dataset.dtype = static_cast<DType>(entry["dtype"].get<int>());
    if (entry.contains("offset")) dataset.offset = entry["offset"].get<size_t>();
  }
}

Texts Hdf5Reader::datasets(const std::string& group) const {
  const std::string prefix = group.empty() ? "" : group + '/';
  std::map<size_t, std::string> by_place;
  for (auto at = datasets_.lower_bound(prefix);
       at != datasets_.end() && at->first.starts_with(prefix); ++at)
    by_place[at->second.place] = at->first.substr(prefix.size());
  Texts found;
  for (auto& [place, name] : by_place) found.push_back(std::move(name));
  return found;
}

const Hdf5Reader::Dataset& Hdf5Reader::find(const std::string& name) const {
  if (!has(name)) throw InputError("{} lacks \"{}\"", path_, name);
  const Dataset& dataset = datasets_.at(name);
  if (dataset.problem.empty()) return dataset;
  throw InputError("cannot read \"{}\" in {}: {}", name, path_, dataset.problem);
}

std::vector<Array> Hdf5Reader::arrays(const Texts& names) const {
  std::vector<Array> arrays;
  Texts packed;
  std::vector<int64_t> starts;
  int64_t total = 0;
  for (const std::string& name : names) {
    const Dataset& dataset = find(name);
    if (!dataset.dtype) throw InputError("\"{}\" in {} holds no numbers", name, path_);
    arrays.push_back({*dataset.dtype, dataset.shape});
    starts.push_back(total);
    if (dataset.offset) continue;
    if (arrays.back().bytes() > most_bytes_ - total) {
      throw LimitError("with \"{}\", {} unpacks to more than {} of memory, which is --max-memory",
                       name, path_, byte_count(most_bytes_));
    }
    total += ceil_div(arrays.back().bytes(), unpacked_alignment) * unpacked_alignment;
    packed.push_back(name);
  }
  const Bytes unpacked =
      packed.empty() ? Bytes()
                     : run_isolated([&](const Emit& emit) { unpack_hdf5(path_, packed, emit); },
                                    allowance_for(total + static_cast<int64_t>(bytes_.size)),
                                    damaged_hdf5(path_));
  if (unpacked.size != static_cast<size_t>(total)) throw InputError("{}", damaged_hdf5(path_));
  for (size_t at = 0; at < arrays.size(); ++at) {
    const std::optional<size_t> offset = find(names[at]).offset;
    arrays[at] = adopt_array(arrays[at].dtype, arrays[at].shape,
                             offset ? bytes_.from(*offset) : unpacked.from(starts[at]));
  }
  return arrays;
}

Texts Hdf5Reader::texts(const std::string& dataset) const {
  const std::optional<Texts>& texts = find(dataset).texts;
  if (!texts) throw InputError("\"{}\" in {} holds no text", dataset, path_);
  return *texts;
}

}  // namespace opdiff::io
