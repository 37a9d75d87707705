#pragma once

// Builds one flat GraphDef from the ops that some outputs need. Calls are inlined, and variables
// that have values become constants.

#include <set>

#include "graph/model_writer.h"
#include "import/tensorflow/graph_reader.h"
#include "import/tensorflow/writer/retyped_functions.h"

namespace opdiff::tf {

class Emitter {
 public:
  // `part` is the graph itself, or the function that an excerpt comes from.
  Emitter(const Graph& graph, const Part& part, const Retyping& retyping, const Excerpt& excerpt);

  // Without `functions` those stay as they are. Throws UnsupportedError.
  GraphDef emit(const FunctionDefLibrary& library, FunctionRetyper* functions = nullptr) &&;

 private:
  ValueId value_at(Port port) const;
  Port past_calls(Port port) const;
  bool is_frozen(ValueId id) const;
  // The variable that a handle or a reference stands for, if it is frozen.
  ValueId frozen_behind(Port port) const;
  std::string name_of(size_t op) const;
  // Where an input comes from. For a variable that has been written, that is the write.
  Port source_of_input(size_t op, size_t input) const;

  // Each adds what it needs, and gives the text of an input.
  std::string read(Port port, std::optional<DType> wanted = std::nullopt);
  std::string read_given(Port port, const Array& data, DType type);
  void add_controls(size_t op, NodeDef& node);

  void add_op(size_t index);
  void thaw_reader(size_t index, NodeDef& node);
  void add_outputs();
  // A node of this name that gives these values, by their places.
  void add_alias(const std::string& base, const std::map<size_t, ValueId>& values);
  NodeDef* add_once(size_t place, const std::string& name, const char* type);

  const Graph* graph_;
  const Part* part_;
  const Retyping* retyping_;
  const Excerpt* excerpt_;
  bool is_straight_;               // an excerpt with no loop or branch in it
  std::set<std::string> claimed_;  // by an output, from an op that cannot give it
  FunctionDefLibrary library_;
  FunctionRetyper* functions_ = nullptr;
  std::map<ValueId, Port> ports_;
  std::set<size_t> seen_;
  std::vector<size_t> waiting_;
  std::set<std::string> added_;
  std::map<ValueId, DType> first_types_;  // in which a constant has its own name
  std::multimap<size_t, NodeDef> nodes_;  // by the place in the file
};

}  // namespace opdiff::tf
