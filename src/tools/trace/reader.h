#pragma once

#include <functional>

#include "opdiff/run_report.h"
#include "tensor/named_array.h"
#include "tools/trace/format.h"

namespace opdiff::trace {

// What a file knows of one tensor of the target.
struct KnownTensor {
  std::string name;
  bool is_path = false;
  std::string op;  // that gave it, if that is known
  std::string shape;
  Statistics statistics;
  uint64_t digest = 0;
  std::function<Array()> values;  // null if the file lacks them
};

// Everything here throws InputError.
class Reader {
 public:
  // Null unless it is a file in this format.
  static std::shared_ptr<const Reader> open(const std::string& path, int64_t most_bytes);

  Capture capture() const;
  size_t samples() const;
  // `group` is "inputs", "reference" or "target". Those of loops are left out.
  NamedArrays tensors(size_t sample, const std::string& group) const;

  // The JSON of the run that wrote it.
  std::string report() const;

  bool has_statistics() const;
  // In the order of the run. They must not outlive the reader.
  std::vector<KnownTensor> statistics(size_t sample) const;

 private:
  explicit Reader(std::unique_ptr<io::Hdf5Reader> file);

  CarriedModel carried_model(const std::string& group) const;
  std::string text(const std::string& dataset) const;
  int64_t integer(const std::string& dataset) const;
  std::string unescaped(const std::string& link) const;

  std::unique_ptr<io::Hdf5Reader> file_;
};

}  // namespace opdiff::trace
