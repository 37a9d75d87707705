#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace opdiff::io {

// A few small files that appear together, in a folder that held nothing.
class OutputFolder {
 public:
  // Throws InputError now, before a long run, if it holds files or could not be made.
  explicit OutputFolder(std::filesystem::path path);

  void add(const std::string& name, std::string content) { files_[name] = std::move(content); }
  // Leaves none of them if it fails.
  void publish() const;

 private:
  std::filesystem::path path_;
  std::map<std::string, std::string> files_;
};

}  // namespace opdiff::io
