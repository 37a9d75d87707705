#include "exec/running_op.h"

#include <atomic>
#include <span>

#include "core/text.h"

namespace opdiff {
namespace {

// A signal handler has no way but a global to reach these. It reads one while the other is written.
std::array<LatestOp, 2> op_records;
std::atomic<LatestOp*> latest_record;

void copy_printable(const char* text, std::span<char> to) {
  to[printable(text).copy(to.data(), to.size() - 1)] = '\0';
}

}  // namespace

void run_op(const char* op, const char* type, const std::function<void()>& work) {
  const LatestOp* outer = latest_record;
  LatestOp& record = op_records.at(outer == op_records.data() ? 1 : 0);
  copy_printable(op, record.name);
  copy_printable(type, record.type);
  record.finished = false;
  latest_record = &record;

  static int depth = 0;
  struct Level {
    Level() { ++depth; }
    ~Level() { --depth; }
  };
  const Level level;
  work();
  // The first pass wraps an op's statistics too, around the calls that evaluate it.
  latest_record.load()->finished = depth == 1;
}

const LatestOp* latest_op() { return latest_record; }

void forget_latest_op() { latest_record = nullptr; }

}  // namespace opdiff
