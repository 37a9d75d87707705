#pragma once

// TensorFlow 1 writes a loop as a cycle. Its ops, between Enter and Exit, make up a frame.

#include "import/tensorflow/body.h"

namespace opdiff::tf {

struct Frame {
  struct Member {
    bool is_frame;
    size_t index;  // of an op, or of a frame
  };

  std::string name;
  // In an order in which they can run, and otherwise the file's. The Enter and Exit ops of an inner
  // frame are members of this one.
  std::vector<Member> members;
  std::vector<size_t> exits;
};

// The first is the outermost. Ops on a cycle that is no loop get a flaw and lose their inputs.
std::vector<Frame> frames_of(Body& body);

// Whether an input comes from the iteration before.
bool is_back_edge(const Body& body, const Op& op, Port input);

}  // namespace opdiff::tf
