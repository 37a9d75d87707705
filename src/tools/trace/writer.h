#pragma once

#include "io/output_file.h"
#include "observe/run_context.h"
#include "tools/trace/format.h"

namespace opdiff::trace {

// Each tensor goes to the disk as it comes. The file appears only once it is finished.
class Writer {
 public:
  // Throws InputError now, before a long run, if the file could not be written.
  explicit Writer(const std::string& path);

  void write_capture(const Capture& capture);

  void begin_sample(const std::string& name, const Program& program);
  // For every result, in the order of the run.
  void digest(const Observation& seen);
  // What is kept already stays as it is.
  void keep(const Observation& seen);
  void end_sample(const RunReport& result);

  void finish(const std::string& json_report);

 private:
  struct Digest {
    uint64_t value = 0;
    std::optional<Ints> iterations;  // the latest
  };

  void write_statistics(const std::string& side, const std::vector<Statistics>& rows);

  io::Draft draft_;
  io::Hdf5Writer file_;
  const Graph* graph_ = nullptr;
  int64_t samples_ = 0;
  std::string sample_;  // its group
  std::map<std::string, Digest> digests_;
};

}  // namespace opdiff::trace
