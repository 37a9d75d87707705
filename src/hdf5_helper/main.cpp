// opdiff-hdf5 SOCKET answers the library's requests, until that closes the socket.

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <fstream>

#include "core/error.h"
#include "hdf5_helper/reading.h"
#include "hdf5_helper/writing.h"

namespace opdiff::io {
namespace {

void lower_limit(int resource, rlim_t most) {
  const rlimit both{most, most};
  setrlimit(resource, &both);
}

// A damaged file can make the library spin, or take all memory.
void confine(const Message& request) {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  lower_limit(RLIMIT_CPU, request.at("seconds"));
  if (pages > 0) lower_limit(RLIMIT_AS, pages * getpagesize() + request.at("bytes").get<int64_t>());
}

Message answer(const Message& request, std::unique_ptr<Hdf5File>& file) {
  const std::string job = request.at("do");
  if (request.contains("seconds")) confine(request);
  if (job == "list") return list_hdf5(request.at("path"), request.at("size"));
  if (job == "reserve")
    return file->reserve(request.at("name"), request.at("dtype"), request.at("shape"));
  if (job == "unpack") unpack_hdf5(request.at("path"), request.at("names"), request.at("into"));
  if (job == "create") file = std::make_unique<Hdf5File>(request.at("path"), request.at("label"));
  if (job == "write") file->write(request.at("name"), request.at("texts"), request.at("shape"));
  if (job == "close") file->close();
  return nullptr;
}

[[noreturn]] void serve(int socket) {
  std::unique_ptr<Hdf5File> file;
  while (const std::optional<Message> request = receive_message(socket)) {
    try {
      send_message(socket, {{"result", answer(*request, file)}});
    } catch (const Error& error) {
      send_message(socket, {{"error", error.what()}});
    }
  }
  // A file that was not closed is abandoned, and the library's clean-up could crash on it.
  _exit(0);
}

}  // namespace
}  // namespace opdiff::io

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  opdiff::io::lower_limit(RLIMIT_CORE, 0);
  // Past a limit on file sizes, a write then fails as on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  // The library that started it says what went wrong.
  if (std::freopen("/dev/null", "w", stderr) == nullptr) return 2;
  try {
    opdiff::io::serve(std::stoi(argv[1]));
  } catch (...) {
    _exit(1);
  }
}
