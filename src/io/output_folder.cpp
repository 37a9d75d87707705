#include "io/output_folder.h"

#include "core/error.h"
#include "io/output_file.h"

namespace opdiff::io {

OutputFolder::OutputFolder(std::filesystem::path path) : path_(std::move(path)) {
  if (!path_.has_filename()) path_ = path_.parent_path();
  std::error_code ignored;
  const bool exists = std::filesystem::exists(path_, ignored);
  if (exists && (!std::filesystem::is_directory(path_, ignored) ||
                 !std::filesystem::is_empty(path_, ignored)))
    throw InputError("cannot write {}: it is there already, and is no empty folder",
                     path_.string());
  const OutputFile writable(exists ? path_ / "README.md" : path_);
}

void OutputFolder::publish() const {
  std::error_code error;
  const bool made = std::filesystem::create_directory(path_, error);
  if (error) throw InputError("cannot write {}: {}", path_.string(), error.message());
  try {
    for (const auto& [name, content] : files_) OutputFile(path_ / name).write(content);
  } catch (const InputError&) {
    for (const auto& [name, content] : files_) std::filesystem::remove(path_ / name, error);
    if (made) std::filesystem::remove(path_, error);
    throw;
  }
}

}  // namespace opdiff::io
