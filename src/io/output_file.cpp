#include "io/output_file.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "core/error.h"

namespace opdiff::io {
namespace {

namespace fs = std::filesystem;

// A trace, and the report that is being written.
std::array<std::atomic<const char*>, 4> open_drafts;

void replace_open_draft(const char* old, const char* path) {
  for (std::atomic<const char*>& slot : open_drafts) {
    const char* expected = old;
    if (slot.compare_exchange_strong(expected, path)) return;
  }
}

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
  const Draft draft(*this);
  if (!write_whole(draft.path(), "wbx", content)) refuse(path_, errno);
  draft.publish();
}

Draft::Draft(const OutputFile& file) : destination_(file.path_) {
  if (file.in_place_)
    throw InputError("cannot write {}: it is no ordinary file", file.path_.string());
  static int drafts = 0;
  aside_ = destination_.parent_path() / fmt::format(".opdiff-{}-{}.part", getpid(), ++drafts);
  replace_open_draft(nullptr, aside_.c_str());
}

Draft::~Draft() {
  std::remove(aside_.c_str());
  replace_open_draft(aside_.c_str(), nullptr);
}

void Draft::remove_all() {
  for (const char* path : open_drafts) {
    if (path != nullptr) unlink(path);
  }
}

void Draft::publish() const {
  if (std::rename(aside_.c_str(), destination_.c_str()) != 0) refuse(destination_, errno);
}

}  // namespace opdiff::io
