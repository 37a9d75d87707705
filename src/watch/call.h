#pragma once

// What a framework's adapter tells the engine of an op that needs a closer look.

#include "watch/scan.h"
#include "watch/taint.h"

namespace opdiff::watch {

struct Operand {
  Range range;
  std::optional<Taint> taint;  // if the part that the op reads is marked
  Range reference;             // its range in FP64
  std::optional<OpKind> producer;
};

struct Call {
  Site site;
  std::vector<Operand> operands;
  std::vector<double> scalars;
  std::vector<LostConstant> lost;
  Shape batch;  // the shape of the model's input
  bool is_allowed = false;
};

// All in row-major order. An op that cannot run in FP64 has only `real`.
struct Result {
  std::string name;
  Shape shape;
  Evaluation values;
};

}  // namespace opdiff::watch
