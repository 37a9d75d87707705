#pragma once

// Converts the ops inside the functions of If and While. Arguments and results keep their types.

#include "graph/model_writer.h"
#include "import/tensorflow/graph_reader.h"

namespace opdiff::tf {

class FunctionRetyper {
 public:
  FunctionRetyper(const Reading& reading, const Retyping& retyping);

  // Gives the node converted copies of its functions, which are added to the library. `name` is
  // the node's in the graph.
  void convert_functions_of(NodeDef& node, const std::string& name, FunctionDefLibrary& library);

 private:
  class Copy;

  const Graph* graph_;
  const Retyping* retyping_;
  Library sources_;
  // A function has other nodes in the graph for each of its uses.
  std::map<std::pair<const NodeDef*, std::string>, NodeId> ids_;
};

// Sets the attributes that make a node compute in this type.
void apply_type(NodeDef& node, DType type);
void set_type_attribute(NodeDef& node, const char* name, DType type);

// The node that an op of the file was read as, or none.
NodeId node_of(const Graph& graph, const Part& part, size_t op);

}  // namespace opdiff::tf
