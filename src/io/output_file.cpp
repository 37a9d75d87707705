#include "io/output_file.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/error.h"

namespace opdiff::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void refuse(const fs::path& path, int error) {
  throw InputError("cannot write {}: {}", path.string(), std::strerror(error));
}

bool write_whole(const fs::path& path, const char* mode, std::string_view content) {
  FILE* file = std::fopen(path.c_str(), mode);
  if (file == nullptr) return false;
  const bool written = std::fwrite(content.data(), 1, content.size(), file) == content.size();
  return std::fclose(file) == 0 && written;
}

}  // namespace

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path_, ignored);
  if (fs::is_directory(status)) refuse(path_, EISDIR);
  in_place_ = fs::is_other(status);
  // A link keeps pointing at the report.
  if (fs::is_regular_file(status) && fs::is_symlink(path_, ignored)) path_ = fs::canonical(path_);
  const fs::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  if (fs::exists(status) && access(path_.c_str(), W_OK) != 0) refuse(path_, errno);
  if (!in_place_ && access((folder / ".").c_str(), W_OK) != 0) refuse(path_, errno);
}

void OutputFile::write(std::string_view content) const {
  if (in_place_) {
    if (!write_whole(path_, "wb", content)) refuse(path_, errno);
    return;
  }
  const fs::path aside = path_.parent_path() / fmt::format(".opdiff-{}.part", getpid());
  if (write_whole(aside, "wbx", content) && std::rename(aside.c_str(), path_.c_str()) == 0) return;
  const int error = errno;
  std::remove(aside.c_str());
  refuse(path_, error);
}

}  // namespace opdiff::io
