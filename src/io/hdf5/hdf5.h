#pragma once

// As much of HDF5 as opdiff needs. Everything here throws InputError.

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "io/descriptor.h"
#include "io/mapped_file.h"
#include "tensor/array.h"

namespace opdiff::io {

using Texts = std::vector<std::string>;

inline bool is_hdf5(const Bytes& bytes) { return bytes.text().starts_with("\x89HDF\r\n\x1a\n"); }

// Refuses a file that refers to other files. A path inside it has no leading slash.
class Hdf5Reader {
 public:
  // No one call may unpack more than `most_bytes`.
  Hdf5Reader(std::string path, int64_t most_bytes);

  const std::string& path() const { return path_; }
  // The paths below a group, or of all for "". They are in the order of their creation if the file
  // has kept that, and else sorted.
  Texts datasets(const std::string& group) const;
  bool has(const std::string& dataset) const { return datasets_.contains(dataset); }

  bool holds_numbers(const std::string& dataset) const { return find(dataset).dtype.has_value(); }
  // They point into the mapped file where they can.
  std::vector<Array> arrays(const Texts& names) const;
  Array array(const std::string& dataset) const { return arrays({dataset})[0]; }
  Texts texts(const std::string& dataset) const;

 private:
  struct Dataset {
    size_t place = 0;
    std::string problem;
    std::optional<Texts> texts;
    std::optional<DType> dtype;
    Shape shape;
    std::optional<size_t> offset;
  };

  const Dataset& find(const std::string& name) const;

  std::string path_;
  int64_t most_bytes_;
  Bytes bytes_;
  std::map<std::string, Dataset> datasets_;
};

class Hdf5Helper;

// Makes the groups on a path as it goes. They keep the order of their members.
class Hdf5Writer {
 public:
  // `label` names the file in errors.
  Hdf5Writer(const std::string& path, std::string label);
  ~Hdf5Writer();
  Hdf5Writer(const Hdf5Writer&) = delete;
  Hdf5Writer& operator=(const Hdf5Writer&) = delete;

  bool has(const std::string& dataset) const { return datasets_.contains(dataset); }
  void write(const std::string& dataset, const Array& array);
  void write(const std::string& dataset, const Texts& texts);
  void write(const std::string& dataset, const std::string& text);
  void close();

 private:
  [[noreturn]] void refuse() const;

  std::string label_;
  std::unique_ptr<Hdf5Helper> helper_;
  Descriptor file_;
  std::set<std::string> datasets_;
};

}  // namespace opdiff::io
