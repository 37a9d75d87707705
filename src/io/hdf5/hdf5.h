#pragma once

// As much of HDF5 as opdiff needs. Everything here throws InputError.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "io/mapped_file.h"
#include "tensor/named_array.h"

namespace opdiff::io {

using Texts = std::vector<std::string>;

bool is_hdf5(const Bytes& bytes);

// Closes an object of the library.
class Hdf5Handle {
 public:
  explicit Hdf5Handle(int64_t id) : id_(id) {}
  ~Hdf5Handle();
  Hdf5Handle(const Hdf5Handle&) = delete;
  Hdf5Handle& operator=(const Hdf5Handle&) = delete;

  operator int64_t() const { return id_; }
  int64_t release() { return std::exchange(id_, -1); }

 private:
  int64_t id_;
};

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

// Makes the groups on a path as it goes. They keep the order of their members.
class Hdf5Writer {
 public:
  // `label` names the file in errors.
  Hdf5Writer(const std::string& path, std::string label);

  bool has(const std::string& dataset) const;
  void write(const std::string& dataset, const Array& array);
  void write(const std::string& dataset, const Texts& texts);
  void write(const std::string& dataset, const std::string& text);
  void close();

 private:
  void write(const std::string& dataset, int64_t type, const Shape& shape, const void* data);
  void check(bool sound) const;

  std::string label_;
  Hdf5Handle file_;
};

}  // namespace opdiff::io
