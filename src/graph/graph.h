#pragma once

// A model as the executor sees it, whatever file it came from. It keeps the user's own nodes and is
// never optimised, since theirs are the names that a report must give.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/array.h"
#include "core/source.h"
#include "graph/lowering.h"

namespace opdiff {

using ValueId = int32_t;
using NodeId = int32_t;
using ValueIds = std::vector<ValueId>;

// An optional input or output that was left out.
constexpr ValueId no_value = -1;
constexpr NodeId no_node = -1;

struct Dimension {
  std::optional<int64_t> size;
  std::string symbol;
};
using Dimensions = std::vector<Dimension>;

// "[batch,16,?]"
std::string to_string(const Dimensions& dimensions);

struct Value {
  std::string name;
  DType dtype = DType::f32;
  std::string foreign_type;  // names its type, if opdiff cannot hold that
  std::optional<Dimensions> shape;
  std::optional<Array> constant;
  NodeId producer = no_node;
};

// What the policies and the verdict need to know of an op's arithmetic.
enum class Role : uint8_t {
  general,
  move,       // outputs elements of its first input, unchanged
  scale,      // multiplies or divides, element by element
  sum,        // adds or subtracts
  centre,     // subtracts a mean, as part of a normalisation
  product,    // sums of products, which a GPU gives to its tensor cores
  recurrent,  // has such products inside
};

enum class Control : uint8_t {
  none,
  branch,  // inputs: condition. Regions: then, else.
  // Inputs: trip count, condition, carried... Outputs: carried..., stacked...
  // The body takes iteration, condition, carried... and gives condition, carried..., stacked...
  loop,
};

// Nodes in an order in which they can run. They may read the values of the regions around them.
struct Region {
  ValueIds inputs;
  std::vector<NodeId> nodes;
  ValueIds outputs;
};

// An output that holds positions along an axis of the first input, chosen by value.
struct Ranking {
  int64_t axis;
  size_t output;
};

struct Node {
  std::string name;
  std::string type;
  Source source;
  ValueIds inputs;
  ValueIds outputs;

  Role role = Role::general;
  Lowering lowering;
  Control control = Control::none;
  std::vector<Region> regions;
  std::string unsupported;  // why it cannot run

  std::vector<size_t> exact_inputs;  // parameters such as Resize's scales, which no policy narrows
  bool truncates = false;            // takes its first input to a whole number, toward one side
  std::optional<Ranking> ranking;
  std::optional<int64_t> lookup_axis;  // the axis of the first input that the second indexes

  bool is_exact(size_t input) const;
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;  // of all regions
  Region main;              // an input that has a constant need not be fed
  ValueIds named;           // the values of the main region, which flags can name
  std::vector<std::string> notes;

  std::optional<ValueId> find(std::string_view name) const;
  bool holds_floats(ValueId id) const { return id != no_value && is_float(values[id].dtype); }
};

// Every value that a node reads, in its regions too, and that it does not define itself.
ValueIds reads_of(const Graph& graph, const Node& node);

// Sorts nodes so that each follows its `predecessors`, and otherwise keeps their order. Nodes on or
// behind a cycle are left out.
std::vector<size_t> stable_topological_order(const std::vector<std::vector<size_t>>& predecessors);

}  // namespace opdiff
