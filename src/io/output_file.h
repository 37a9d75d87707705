#pragma once

#include <filesystem>
#include <string_view>

namespace opdiff::io {

// A pipe, a device, or a name of an open descriptor, such as /dev/stdout. A rename would replace
// what lies behind it.
bool is_stream(const std::filesystem::path& path);

// A file that is written aside and renamed, so that a failure harms nothing that was there.
class OutputFile {
 public:
  // Throws InputError now, before a long run, if the file could not be written.
  explicit OutputFile(std::filesystem::path path);

  void write(std::string_view content) const;

 private:
  friend class Draft;

  std::filesystem::path path_;
  bool in_place_;
};

// The place aside, for a writer that needs a path. What is there is removed unless it is published.
class Draft {
 public:
  // Throws InputError for a device or a pipe.
  explicit Draft(const OutputFile& file);
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  const std::filesystem::path& path() const { return aside_; }
  void publish() const;

  // For a signal handler, since no destructor will run.
  static void remove_all();

 private:
  std::filesystem::path destination_;
  std::filesystem::path aside_;
};

}  // namespace opdiff::io
