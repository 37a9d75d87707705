#pragma once

#include <filesystem>
#include <string_view>

namespace opdiff::io {

// A file that is written aside and renamed, so that a failure harms nothing that was there.
class OutputFile {
 public:
  // Throws InputError now, before a long run, if the file could not be written.
  explicit OutputFile(std::filesystem::path path);

  void write(std::string_view content) const;

 private:
  std::filesystem::path path_;
  bool in_place_;  // a device or a pipe, which a rename would replace
};

}  // namespace opdiff::io
