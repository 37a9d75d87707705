#pragma once

// Changes to a model, as plain data. A frontend writes them in its own format.

#include <functional>
#include <map>
#include <ostream>

#include "graph/graph.h"

namespace opdiff {

// Some ops compute in another float type. The model's inputs and outputs keep theirs.
struct Retyping {
  std::map<NodeId, DType> types;
  std::vector<std::pair<std::string, ValueId>> outputs;
  ValueIds fed;  // a constant or a variable among these keeps its name and type

  // What its producer now gives.
  DType stored(const Graph& graph, ValueId id) const;
  // What a node must now be handed.
  DType wanted(const Graph& graph, NodeId id, size_t input) const;
};

// It takes a float of any type as it comes, and needs no Cast before it.
bool adapts_to_its_input(const Node& node);

struct Destination {
  std::string name;  // of the model's file
  std::ostream* model;
  std::function<std::ostream&()> open_data;  // for weights that do not fit, beside it as NAME.data
  int64_t most_bytes = (int64_t{1} << 31) - (1 << 26);  // protobuf stops at 2 GiB
};

// Some nodes of one region, as a model of their own.
struct Excerpt {
  std::vector<NodeId> nodes;  // in an order in which they can run
  // Together, all that they read from outside.
  std::map<ValueId, Array> inputs;
  std::map<ValueId, Array> constants;
  std::map<ValueId, std::optional<Shape>> outputs;
  bool anonymous = false;
};

struct WrittenExcerpt {
  std::string bytes;
  std::map<ValueId, std::string> values;  // the names in it
  std::map<NodeId, std::string> ops;
};

struct Quantising;

// Ids are those of the graph that the same files import as. Writing throws UnsupportedError for
// what the format cannot express.
class ModelWriter {
 public:
  virtual ~ModelWriter() = default;

  // Why other tools would refuse this node in this type; empty if they take it.
  virtual std::string objection(NodeId id, DType type) const = 0;
  virtual void write(const Retyping& retyping, const Destination& destination) = 0;
  virtual WrittenExcerpt write(const Excerpt& excerpt) = 0;
  // A format that has no quantisers refuses.
  virtual void write_quantised(const Quantising&, const Destination&) {
    throw UnsupportedError("opdiff writes quantised models only as ONNX");
  }
};

}  // namespace opdiff
