#include "io/hdf5/isolation.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>

#include "core/error.h"

namespace opdiff::io {
namespace {

// The last byte that the child writes. Its exit status is lost where SIGCHLD is ignored.
enum class Ending : char { finished = 'f', bad_input = 'i', past_limit = 'l' };

void write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0) _exit(1);
    bytes.remove_prefix(written);
  }
}

void confine(Allowance allowance) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The parent speaks for both, and no handler of its may run twice.
  close(STDERR_FILENO);
  for (int number = 1; number < SIGRTMIN; ++number) {
    if (std::signal(number, SIG_DFL) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const auto limit = [](auto resource, rlim_t most) {
    const rlimit both{most, most};
    setrlimit(resource, &both);
  };
  limit(RLIMIT_CORE, 0);
  limit(RLIMIT_CPU, allowance.seconds);
  if (pages > 0) limit(RLIMIT_AS, static_cast<rlim_t>(pages) * getpagesize() + allowance.bytes);
}

[[noreturn]] void serve_as_child(const std::function<void(const Emit&)>& work, int file) {
  const auto end = [&](Ending ending, std::string_view message) {
    if (!message.empty() && (ftruncate(file, 0) != 0 || lseek(file, 0, SEEK_SET) != 0)) _exit(1);
    write_all(file, std::string(message) + static_cast<char>(ending));
    _exit(0);
  };
  try {
    work([&](std::string_view bytes) { write_all(file, bytes); });
    end(Ending::finished, "");
  } catch (const LimitError& limit) {
    end(Ending::past_limit, limit.what());
  } catch (const Error& error) {
    end(Ending::bad_input, error.what());
  } catch (...) {
    _exit(1);
  }
  _exit(1);
}

}  // namespace

Bytes run_isolated(const std::function<void(const Emit&)>& work, Allowance allowance,
                   const std::string& failure) {
  const auto close_file = [](FILE* open) { std::fclose(open); };
  const std::unique_ptr<FILE, decltype(close_file)> file(
      fdopen(memfd_create("opdiff", MFD_CLOEXEC), "w+"), close_file);
  const pid_t child = file ? fork() : -1;
  if (child < 0) throw LimitError("the system refused a process: {}", std::strerror(errno));
  if (child == 0) {
    confine(allowance);
    serve_as_child(work, fileno(file.get()));
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  Bytes bytes = map_open_file(file.get(), "what a child process read");
  if (status != 0 || bytes.size == 0) throw InputError("{}", failure);
  const auto ending = static_cast<Ending>(bytes.text().back());
  --bytes.size;
  if (ending == Ending::finished) return bytes;
  if (ending == Ending::past_limit) throw LimitError("{}", bytes.text());
  throw InputError("{}", ending == Ending::bad_input ? bytes.text() : failure);
}

}  // namespace opdiff::io
