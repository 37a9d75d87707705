#include "io/output_file.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include <optional>
#include "core/error.h"

namespace opdiff::io {
namespace {

namespace fs = std::filesystem;

// For a signal handler. A run has up to four at a time.
std::array<std::atomic<const char*>, 64> open_drafts;

void replace_open_draft(const char* old, const char* path) {
  for (std::atomic<const char*>& slot : open_drafts) {
    const char* expected = old;
    if (slot.compare_exchange_strong(expected, path)) return;
  }
}

[[noreturn]] void refuse(const fs::path& path, int error) {
  throw InputError("cannot write {}: {}", path.string(), std::strerror(error));
}

// The one that a path such as /dev/stdout or /dev/fd/3 names, through any links.
std::optional<int> descriptor_named(fs::path path) {
  std::error_code error;
  const fs::path own = fs::canonical("/proc/self/fd", error);
  for (int hops = 0; hops < 40 && fs::is_symlink(path, error); ++hops) {
    const fs::path folder = fs::canonical(fs::absolute(path).parent_path(), error);
    if (folder == own) return std::stoi(path.filename());
    path = folder / fs::read_symlink(path, error);
  }
  return std::nullopt;
}

// Closes the file.
bool write_whole(FILE* file, std::string_view content) {
  if (file == nullptr) return false;
  const bool written = std::fwrite(content.data(), 1, content.size(), file) == content.size();
  return std::fclose(file) == 0 && written;
}

}  // namespace

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || descriptor_named(path);
}

OutputFile::OutputFile(fs::path path) : path_(std::move(path)) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path_, ignored);
  if (fs::is_directory(status)) refuse(path_, EISDIR);
  in_place_ = is_stream(path_);
  // A link keeps pointing at the report.
  if (!in_place_ && fs::is_regular_file(status) && fs::is_symlink(path_, ignored))
    path_ = fs::canonical(path_);
  const fs::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
  if (fs::exists(status) && access(path_.c_str(), W_OK) != 0) refuse(path_, errno);
  if (!in_place_ && access((folder / ".").c_str(), W_OK) != 0) refuse(path_, errno);
}

void OutputFile::write(std::string_view content) const {
  if (in_place_) {
    // Opening a descriptor's file anew would lose its place, and empty a log.
    const std::optional<int> open = descriptor_named(path_);
    if (!write_whole(open ? fdopen(dup(*open), "wb") : std::fopen(path_.c_str(), "wb"), content))
      refuse(path_, errno);
    return;
  }
  const Draft draft(*this);
  if (!write_whole(std::fopen(draft.path().c_str(), "wbx"), content)) refuse(path_, errno);
  draft.publish();
}

Draft::Draft(const OutputFile& file) : destination_(file.path_) {
  if (file.in_place_)
    throw InputError("cannot write {}: it is no ordinary file", file.path_.string());
  static std::atomic<int> drafts = 0;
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
  std::error_code ignored;
  const fs::file_status replaced = fs::status(destination_, ignored);
  if (fs::is_regular_file(replaced)) fs::permissions(aside_, replaced.permissions(), ignored);
  if (std::rename(aside_.c_str(), destination_.c_str()) != 0) refuse(destination_, errno);
}

}  // namespace opdiff::io
