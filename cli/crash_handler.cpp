#include "cli/crash_handler.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <span>
#include <string_view>
#include "core/text.h"
#include "opdiff/files.h"

namespace opdiff::cli {
namespace {

// The names are safe to print, and outlive the graph.
struct LatestOp {
  std::array<char, 1024> name;
  std::array<char, 128> type;
  volatile bool finished;
};

// A signal handler has no way but a global to reach these. It reads one while the other is written.
std::array<LatestOp, 2> op_records;
std::atomic<LatestOp*> latest_op;

void copy_printable(const std::string& text, std::span<char> to) {
  to[printable(text).copy(to.data(), to.size() - 1)] = '\0';
}

struct Death {
  int signal;
  const char* words;
};

constexpr std::array deaths{Death{SIGSEGV, "crashed with SIGSEGV"},
                            Death{SIGBUS, "crashed with SIGBUS"},
                            Death{SIGFPE, "crashed with SIGFPE"},
                            Death{SIGILL, "crashed with SIGILL"},
                            Death{SIGABRT, "aborted"},
                            Death{SIGINT, "interrupted"},
                            Death{SIGQUIT, "stopped by SIGQUIT"},
                            Death{SIGTERM, "stopped by SIGTERM"},
                            Death{SIGHUP, "stopped by SIGHUP"},
                            Death{SIGXCPU, "ran out of CPU time"}};

// Allocates nothing, for the signal handler.
class FixedLine {
 public:
  FixedLine& operator<<(std::string_view text) {
    size_ += text.copy(buffer_.data() + size_, buffer_.size() - size_);
    return *this;
  }

  FixedLine& operator<<(const LatestOp& op) {
    return *this << (op.finished ? "after " : "while running ") << op.name.data() << " ("
                 << op.type.data() << ")";
  }

  std::string_view text() const { return {buffer_.data(), size_}; }

 private:
  std::array<char, 2 * sizeof(LatestOp)> buffer_{};
  size_t size_ = 0;
};

// The core file is written from this frame, whichever thread failed, and so names the op.
void died_in([[maybe_unused]] const char* op, [[maybe_unused]] const char* type, int signal) {
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  // The first process of a container is spared the default action.
  _exit(128 + signal);
}

void on_deadly_signal(int signal) {
  static std::atomic_flag spoken;
  while (spoken.test_and_set()) pause();
  remove_unfinished_files();
  FixedLine line;
  // The progress bar leaves the cursor in its line.
  if (isatty(STDERR_FILENO) != 0) line << "\n";
  line << "opdiff: " << std::ranges::find(deaths, signal, &Death::signal)->words << " ";
  const LatestOp* op = latest_op;
  op ? line << *op : line << "before any op ran";
  line << "\n";
  [[maybe_unused]] const auto written =
      write(STDERR_FILENO, line.text().data(), line.text().size());
  died_in(op ? op->name.data() : "", op ? op->type.data() : "", signal);
}

}  // namespace

void note_op_begin(const std::string& name, const std::string& type) {
  LatestOp& record = op_records.at(latest_op == op_records.data() ? 1 : 0);
  copy_printable(name, record.name);
  copy_printable(type, record.type);
  record.finished = false;
  latest_op = &record;
}

void note_op_end() { latest_op.load()->finished = true; }

void forget_latest_op() { latest_op = nullptr; }

std::string when_among_ops() {
  const LatestOp* op = latest_op;
  return op ? std::string((FixedLine() << *op).text()) : "";
}

void install_crash_handler() {
  // A stack that has overflowed has no room for the handler.
  static std::array<char, size_t{1} << 17> spare;
  const stack_t stack{.ss_sp = spare.data(), .ss_flags = 0, .ss_size = spare.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = on_deadly_signal;
  action.sa_flags = SA_ONSTACK;
  sigfillset(&action.sa_mask);
  // Past a limit on file sizes, the write then fails as on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  for (const Death& death : deaths) {
    struct sigaction before{};
    sigaction(death.signal, nullptr, &before);
    // nohup, or a shell's background job, has asked for that.
    if (before.sa_handler != SIG_IGN) sigaction(death.signal, &action, nullptr);
  }
}

}  // namespace opdiff::cli
