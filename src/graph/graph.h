#pragma once

// A model as the executor sees it, whatever file it came from. It keeps the user's own nodes and is
// never optimised, since theirs are the names that a report must give.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <algorithm>
#include "graph/lowering.h"
#include "graph/op_kind.h"
#include "opdiff/facts/notes.h"
#include "opdiff/source.h"
#include "opdiff/terms.h"
#include "tensor/array.h"
#include "tensor/encoding.h"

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
bool fits(const Dimensions& declared, const Shape& shape);

struct Value {
  std::string name;
  DType dtype = DType::f32;
  Encoding encoding;
  bool is_sequence = false;  // the type and the shape are those of its items
  std::string foreign_type;  // names its type, if opdiff cannot hold that
  std::optional<Dimensions> shape;
  std::optional<Array> constant;
  NodeId producer = no_node;
  bool unlisted = false;  // an input that is fed by name alone, never by position
  bool is_variable = false;
  ValueId initializer = no_value;  // what the graph would first assign to a variable
};

// What the policies and the verdict need to know of an op's arithmetic.
enum class Role : uint8_t {
  general,
  move,       // outputs elements of an input, unchanged
  scale,      // multiplies or divides, element by element
  sum,        // adds or subtracts
  centre,     // subtracts a mean, as part of a normalisation
  product,    // sums of products, which a GPU gives to its tensor cores
  recurrent,  // has such products inside
};

constexpr bool multiplies(Role role) { return role == Role::product || role == Role::recurrent; }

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

// The elements over which a softmax sums to one.
struct Rows {
  int64_t axis = -1;
  bool takes_later_axes = false;
};

// How a loop joins what its iterations give.
struct Stacking {
  int64_t axis = 0;
  bool reversed = false;
  bool as_list = false;
};

// What a sound 16-bit kernel may round to its own type, besides its result.
enum class InnerRounding : uint8_t { none, steps, steps_and_sums };

struct QuantisedForm;

struct Node {  // NOLINT(clang-analyzer-optin.performance.Padding): grouped by meaning
  std::string name;
  std::string type;  // as the file names it
  OpKind kind = OpKind::other;
  Source source;
  // The exporter's name for the one call in PyTorch that it is part of, such as "linear_5".
  std::string call;
  bool in_place = false;  // its line of source updates a tensor by such an op, as `y += x` does
  ValueIds inputs;
  ValueIds outputs;

  Role role = Role::general;
  Control control = Control::none;
  Lowering lowering;
  std::vector<Region> regions;
  std::vector<Stacking> stackings;  // one for each stacked output, or none
  std::string unsupported;          // why it cannot run
  std::string flaw;  // how it is malformed; it still runs, unless it is unsupported too
  std::map<std::string, std::string> attributes;  // as text, for comparing graphs
  bool implied = false;       // the file has no such node, and reports leave it out
  bool housekeeping = false;  // it saves, initialises, updates or logs
  bool truncates = false;     // takes its first input to a whole number, toward one side
  bool rounds = false;        // takes it to the nearest one
  bool quantises = false;
  std::shared_ptr<const QuantisedForm> quantised;  // if it reads, writes or makes codes
  Format stash = Format::fp32;  // what the file asks its inner steps to be computed in
  InnerRounding inner_rounding = InnerRounding::none;
  bool allows_tf32 = false;  // its FP32 products
  // It stands for a custom backward, and this is what a result outside its bound means.
  std::optional<fact::WrongGradient> if_wrong;

  // A node that reads a dead value, or has one among its guards, does not run and gives dead
  // values.
  bool merges = false;  // this one runs unless all its inputs are dead
  ValueIds guards;

  std::vector<size_t> exact_inputs;  // parameters such as Resize's scales, which no policy narrows
  size_t first_exact_output = SIZE_MAX;
  size_t first_scratch_output = SIZE_MAX;  // from here on, runtimes need not agree
  std::string_view unbounded;              // why a runtime's result has no bound here
  std::optional<Ranking> ranking;
  Rows rows;
  std::optional<int64_t> lookup_axis;  // the axis of the first input that the second indexes

  OpName op_name() const { return {name, type, source}; }
  bool is_one_of(std::initializer_list<OpKind> kinds) const {
    return std::ranges::find(kinds, kind) != kinds.end();
  }
  bool is_broken() const { return !flaw.empty() && !unsupported.empty(); }
  bool is_random() const { return first_scratch_output == 0; }
  bool is_exact(size_t input) const;
};

struct Graph {
  Framework framework = Framework::onnx;
  std::vector<Value> values;
  std::vector<Node> nodes;                         // of all regions
  Region main;                                     // an input that has a constant need not be fed
  std::unordered_map<std::string, ValueId> names;  // of the values that flags can name
  ValueIds gradient_seeds;
  ValueId random_key = no_value;  // the interpreter supplies it
  std::vector<fact::Note> notes;

  // These four are for the tape of a running program.
  ValueIds loose_ends;        // results that no output needs, whose kernels are judged all the same
  bool is_converted = false;  // the program has itself chosen which ops get the low precision
  bool is_compiled = false;   // the recording is of its compiled code
  std::optional<fact::Impasse> caveat;  // why an agreement would be no claim about that program

  std::optional<ValueId> find(std::string_view name) const;
  // "x" and "x:0" are one name.
  std::optional<ValueId> find_loosely(std::string_view name) const;
  // Of a tape: the same memory as other values, in another shape.
  bool is_view(ValueId id) const {
    const NodeId producer = values[id].producer;
    return framework == Framework::pytorch && producer != no_node && nodes[producer].implied;
  }
  bool holds_floats(ValueId id) const { return id != no_value && is_float(values[id].dtype); }
};

// Every value that a node reads, in its regions too, and that it does not define itself.
ValueIds reads_of(const Graph& graph, const Node& node);

// The tensor that a tape's view shows, or else the value itself.
ValueId behind_views(const Graph& graph, ValueId id);

// That of its first float result, or else of its first float operand.
std::optional<Format> declared_format(const Graph& graph, const Node& node);

// A value that an If or a Loop hands into a region, out of it, or to the next iteration.
struct Link {
  ValueId from;
  ValueId to;
};
// Those into a region come first.
std::vector<Link> links_of(const Node& node);

// Sorts nodes so that each follows its `predecessors`, and otherwise keeps their order. Nodes on or
// behind a cycle are left out.
std::vector<size_t> stable_topological_order(const std::vector<std::vector<size_t>>& predecessors);

}  // namespace opdiff
