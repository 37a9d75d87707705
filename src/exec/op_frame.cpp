#include "exec/op_frame.h"

namespace opdiff {

void run_op([[maybe_unused]] const char* op, [[maybe_unused]] const char* type,
            const std::function<void()>& work) {
  work();
}

}  // namespace opdiff
