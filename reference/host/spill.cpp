#include "reference/host/spill.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdlib>

namespace opdiff::host {
namespace {

// Other programs need the disk too.
constexpr int64_t least_left = int64_t{256} << 20;

bool write_whole(int file, const std::byte* data, int64_t bytes) {
  struct statvfs disk{};
  if (fstatvfs(file, &disk) != 0 ||
      static_cast<int64_t>(disk.f_bavail * disk.f_frsize) < bytes + least_left)
    return false;
  for (int64_t done = 0; done < bytes;) {
    const ssize_t written = write(file, data + done, bytes - done);
    if (written <= 0) return false;
    done += written;
  }
  return true;
}

}  // namespace

bool move_to_disk(std::byte* data, int64_t bytes) {
  // /tmp is often in memory itself.
  const char* folder = std::getenv("TMPDIR");
  const int file = open(folder != nullptr && *folder != '\0' ? folder : "/var/tmp",
                        O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file < 0) return false;
  const bool is_moved =
      write_whole(file, data, bytes) &&
      mmap(data, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED;
  close(file);
  return is_moved;
}

}  // namespace opdiff::host
