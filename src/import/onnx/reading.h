#pragma once

#include <onnx.pb.h>

#include <set>

#include "graph/graph.h"
#include "import/onnx/tensors.h"

namespace opdiff::onnx {

// A model's outline, and the graph that was read from it.
struct Reading {
  // Throws InputError.
  Reading(io::ModelFiles& files, const std::string& path);
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;

  ModelProto model;
  int64_t opset = 0;
  TensorReader tensors;
  Graph graph;
  std::vector<const GraphProto*> homes;  // for each value, the graph that defines it
  std::set<NodeId> runtime_nodes;        // those of ONNX Runtime's own domain
};

}  // namespace opdiff::onnx
