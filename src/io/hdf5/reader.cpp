#include <algorithm>

#include <sys/mman.h>
#include "core/error.h"
#include "core/text.h"
#include "io/hdf5/hdf5.h"
#include "io/hdf5/helper.h"

namespace opdiff::io {
namespace {

// On a busy 2 GHz core, the library lists about 2 MiB of one-number datasets in a second.
constexpr int64_t bytes_a_second = int64_t{128} << 10;
constexpr int64_t library_memory = int64_t{256} << 20;

Message with_allowance(Message request, int64_t bytes) {
  request["seconds"] = 1 + bytes / bytes_a_second;
  request["bytes"] = library_memory + std::min(bytes, INT64_MAX / 64) * 32;
  return request;
}

std::string damaged_hdf5(const std::string& path) {
  return fmt::format("cannot read {} as HDF5: it is so damaged that the library fails on it", path);
}

Bytes unpack(const std::string& path, const Texts& names, int64_t bytes) {
  const auto close_file = [](FILE* open) { std::fclose(open); };
  const std::unique_ptr<FILE, decltype(close_file)> file(
      fdopen(memfd_create("opdiff", MFD_CLOEXEC), "w+"), close_file);
  if (!file) throw LimitError("the system refused a file in memory: {}", std::strerror(errno));
  const int into = fileno(file.get());
  Hdf5Helper(damaged_hdf5(path), into)
      .ask(with_allowance({{"do", "unpack"}, {"path", path}, {"names", names}, {"into", into}},
                          bytes));
  return map_open_file(file.get(), path);
}

}  // namespace

Hdf5Reader::Hdf5Reader(std::string path, int64_t most_bytes)
    : path_(std::move(path)), most_bytes_(most_bytes), bytes_(map_file(path_)) {
  const Message request{{"do", "list"}, {"path", path_}, {"size", bytes_.size}};
  const Message listing = Hdf5Helper(damaged_hdf5(path_))
                              .ask(with_allowance(request, static_cast<int64_t>(bytes_.size)));
  for (const Message& entry : listing) {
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
      packed.empty() ? Bytes() : unpack(path_, packed, total + static_cast<int64_t>(bytes_.size));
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
