#include "import/tensorflow/graph_reader.h"

#include <algorithm>
#include <set>

#include "import/tensorflow/conditions.h"
#include "import/tensorflow/frames.h"
#include "import/tensorflow/node_reader.h"
#include "import/tensorflow/ops/op_table.h"
#include "import/tensorflow/types.h"

namespace opdiff::tf {
namespace {

constexpr int deepest_region = 64;

// The state of reading one graph or one function.
struct Pass {
  explicit Pass(Body ops)
      : body(std::move(ops)),
        frames(frames_of(body)),
        outputs(body.size()),
        conditions(body.size()),
        states(body.size()),
        outputs_read(body.size(), 1) {
    for (const Op& op : body) {
      for (const Port input : op.inputs)
        outputs_read[input.op] = std::max(outputs_read[input.op], input.index + 1);
    }
  }

  ValueId value_at(Port port) const {
    return port.index < outputs[port.op].size() ? outputs[port.op][port.index] : no_value;
  }

  Part finished() && {
    std::vector<bool> always_runs(body.size());
    for (const Frame::Member member : frames[0].members) {
      if (!member.is_frame) always_runs[member.index] = conditions[member.index].empty();
    }
    return {std::move(body), std::move(outputs), always_runs, std::move(states)};
  }

  // A call ends only when all its ops have run.
  State& gather_state(size_t index) {
    const Op& op = body[index];
    for (const size_t control : op.controls) states[index].join(states[control]);
    for (const Port input : op.inputs) states[index].join(states[input.op]);
    const bool waits = op.ends_call && !op.controls.empty();
    for (size_t inner = index; waits && inner-- > op.controls.front();)
      states[index].join(states[inner]);
    return states[index];
  }

  Body body;
  std::vector<Frame> frames;
  std::vector<ValueIds> outputs;
  std::vector<Conditions> conditions;
  std::vector<State> states;
  std::vector<size_t> outputs_read;
  // For a Merge that begins an iteration and for an Exit, what the loop hands to it.
  std::map<size_t, ValueId> carried;
  // For each loop of TensorFlow 1 that is being read, the variables that it writes.
  std::vector<std::set<ValueId>> written_in_frames;
};

bool is_resource(const NodeDef& proto, size_t index) {
  const AttrValue* type = find_attribute(proto, "T");
  if (type == nullptr) return false;
  const auto at = static_cast<int>(index);
  return (at < type->list().type_size() ? type->list().type(at) : type->type()) == DT_RESOURCE;
}

// Its results stand for the variable that it is given, and are no copy of its value.
bool hands_on_variable(const NodeDef& proto) {
  return proto.op().starts_with("Ref") ||
         (is_among("Enter Identity Switch", proto.op()) && is_resource(proto, 0));
}

Results first_alive(const Operands& in) { return in.has(0) ? in[0] : in[1]; }

class GraphReader {
 public:
  GraphReader(const GraphDef& proto, std::shared_ptr<const void> owner)
      : library_(proto.library()), owner_(std::move(owner)), tracker_(graph_) {
    graph_.framework = Framework::tensorflow;
    graph_.random_key = add_value({.name = "random key", .dtype = DType::i64});
  }

  Reading read(const GraphDef& proto) && {
    Pass pass(library_.flatten(proto));
    Region main;
    read_members(pass, 0, main);

    publish_names(pass);
    graph_.main.nodes = std::move(main.nodes);
    return {std::move(pass).finished(), std::move(graph_), std::move(functions_)};
  }

 private:
  static std::string value_name(const std::string& op, size_t index) {
    return index == 0 ? op : fmt::format("{}:{}", op, index);
  }

  // A call's name stands for its results, so the end of a call overrides its start.
  void publish_names(const Pass& pass) {
    std::vector<size_t> ops;
    for (const Frame::Member member : pass.frames[0].members) {
      if (!member.is_frame) ops.push_back(member.index);
    }
    for (const size_t op : ops) {
      const bool starts_call = pass.body[op].node == nullptr && !pass.body[op].ends_call;
      for (size_t index = 0; !starts_call && index < pass.outputs[op].size(); ++index) {
        graph_.names[value_name(pass.body[op].name, index)] = pass.outputs[op][index];
      }
    }
  }

  ValueId add_value(Value value) {
    graph_.values.push_back(std::move(value));
    return static_cast<ValueId>(graph_.values.size() - 1);
  }

  // Of the same type, and with no data or producer.
  Value like(ValueId id) const {
    if (id == no_value) return {};
    const Value& model = graph_.values[id];
    return {.name = model.name, .dtype = model.dtype, .foreign_type = model.foreign_type};
  }

  ValueIds add_node(Node node, std::vector<Value> outputs, Region& region) {
    const auto id = static_cast<NodeId>(graph_.nodes.size());
    for (Value& output : outputs) {
      output.name = value_name(node.name, node.outputs.size());
      output.producer = id;
      node.outputs.push_back(add_value(std::move(output)));
    }
    region.nodes.push_back(id);
    return graph_.nodes.emplace_back(std::move(node)).outputs;
  }

  void read_members(Pass& pass, size_t frame, Region& region) {
    for (const Frame::Member member : pass.frames[frame].members) {
      member.is_frame ? read_frame(pass, member.index, region)
                      : read_op(pass, member.index, region);
    }
  }

  static ValueIds inputs_of(Pass& pass, size_t index) {
    if (pass.carried.contains(index)) return {pass.carried.at(index)};
    Op& op = pass.body[index];
    ValueIds inputs;
    for (const Port port : op.inputs) {
      inputs.push_back(pass.value_at(port));
      if (inputs.back() != no_value) continue;
      inputs.pop_back();
      if (op.flaw.empty()) {
        op.flaw = fmt::format("\"{}\" has no output {}", pass.body[port.op].name, port.index);
      }
    }
    return inputs;
  }

  void read_op(Pass& pass, size_t index, Region& region) {
    // The arguments of a function are there before it is read.
    if (!pass.outputs[index].empty()) return;
    const ValueIds inputs = inputs_of(pass, index);
    const Op& op = pass.body[index];
    const State& state = pass.gather_state(index);
    Conditions& conditions = pass.conditions[index];
    for (const size_t control : op.controls)
      conditions.insert(pass.conditions[control].begin(), pass.conditions[control].end());
    conditions =
        op.is("Merge") ? tracker_.common_to(inputs) : tracker_.with_inputs(conditions, inputs);
    if (op.node == nullptr && op.flaw.empty()) {
      pass.outputs[index] = inputs;
      return;
    }
    Node node{
        .name = op.name, .type = op.node != nullptr ? op.node->op() : "call", .inputs = inputs};
    node.kind = kind_of(node.type);
    if (op.node != nullptr) node.source = source_of(*op.node, op.name);
    const bool is_handle = op.node == nullptr || hands_on_variable(*op.node);
    if (!is_handle && !has_function(*op.node)) {
      for (ValueId& input : node.inputs) input = current_value(state, input);
    }
    const ValueIds outputs = pass.outputs[index] =
        read_node(pass, index, std::move(node), inputs, region);
    if (is_handle && !inputs.empty() && variables_.contains(inputs[0])) {
      for (const ValueId output : outputs) variables_[output] = variables_.at(inputs[0]);
    }
    for (size_t output = 0; output < outputs.size(); ++output) {
      Conditions own = conditions;
      if (op.is("Switch") && inputs.size() > 1) own[{inputs[1], output == 1}] = outputs[output];
      // What a loop hands on unchanged is older than the loop, and keeps its own.
      if (std::ranges::count(inputs, outputs[output]) == 0) tracker_.assign(outputs[output], own);
    }
  }

  // An input stays as it is, unless it stands for a variable that has been written.
  ValueId current_value(const State& state, ValueId input) const {
    const auto variable = variables_.find(input);
    if (variable == variables_.end()) return input;
    const ValueId version = state.version_of(variable->second);
    return version == variable->second ? input : version;
  }

  ValueIds variables_among(const ValueIds& inputs) const {
    std::set<ValueId> found;
    for (const ValueId input : inputs) {
      if (variables_.contains(input)) found.insert(variables_.at(input));
    }
    return {found.begin(), found.end()};
  }

  void note_write(Pass& pass, size_t index, ValueId variable, ValueId version, Region& region) {
    if (!pass.written_in_frames.empty()) {
      for (std::set<ValueId>& written : pass.written_in_frames) written.insert(variable);
      return;
    }
    State& state = pass.states[index];
    if (!pass.conditions[index].empty())
      version =
          or_older(version, state.version_of(variable), pass.conditions[index], variable, region);
    state.write(variable, version);
  }

  // In a branch of TensorFlow 1 a write may be dead. The variable then keeps its older value, or
  // has the one that the other side wrote.
  ValueId or_older(ValueId version, ValueId older, const Conditions& conditions, ValueId variable,
                   Region& region) {
    for (const auto& [side, witness] : conditions) {
      const auto other = written_in_branches_.find({variable, side.first, !side.second});
      if (other != written_in_branches_.end()) older = std::max(older, other->second);
    }
    const Node merge{.name = graph_.values[version].name,
                     .type = "Merge",
                     .inputs = {version, older},
                     .role = Role::move,
                     .lowering = first_alive,
                     .implied = true,
                     .merges = true,
                     .exact_inputs = {0, 1},
                     .first_exact_output = 0};
    const ValueId merged = add_node(merge, {like(variable)}, region)[0];
    for (const auto& [side, witness] : conditions)
      written_in_branches_[{variable, side.first, side.second}] = merged;
    return merged;
  }

  void note_writes(Pass& pass, size_t index, const ValueIds& targets, const ValueIds& outputs,
                   Region& region) {
    for (size_t at = 0; at < std::min(targets.size(), outputs.size()); ++at) {
      if (!variables_.contains(targets[at])) continue;
      const ValueId variable = variables_.at(targets[at]);
      // In TensorFlow 1 the result is the variable again.
      variables_[outputs[at]] = variable;
      note_write(pass, index, variable, outputs[at], region);
    }
  }

  // Nothing is known of what it may have written, so those values are results of it too.
  ValueIds add_unsupported(Pass& pass, size_t index, Node node, const ValueIds& handles,
                           Region& region) {
    const Op& op = pass.body[index];
    const NodeDef& proto = op.node != nullptr ? *op.node : NodeDef::default_instance();
    node.attributes = describe_attributes(proto);
    const size_t count = pass.outputs_read[index];
    std::vector<Value> outputs = describe_outputs(proto, count);
    const ValueIds written = library_.may_write(proto) ? variables_among(handles) : ValueIds();
    for (const ValueId variable : written) outputs.push_back(like(variable));
    ValueIds values = add_node(std::move(node), std::move(outputs), region);
    for (size_t at = 0; at < written.size(); ++at)
      note_write(pass, index, written[at], values[count + at], region);
    values.resize(count);
    return values;
  }

  // `handles` are its inputs as the file gives them, before any stands for a newer version.
  ValueIds read_node(Pass& pass, size_t index, Node node, const ValueIds& handles, Region& region) {
    const Op& op = pass.body[index];
    const ValueIds inputs = node.inputs;
    const Conditions& conditions = pass.conditions[index];
    node.housekeeping = is_housekeeping(node.type);
    try {
      if (!op.flaw.empty()) throw InputError("{}", op.flaw);
      if (std::optional<Value> source = read_source(op, owner_)) return {add_source(op, *source)};
      State& state = pass.states[index];
      if (op.is("If") || op.is("StatelessIf"))
        return read_if(*op.node, node, conditions, state, region);
      if (op.is("While") || op.is("StatelessWhile"))
        return read_while(*op.node, node, conditions, state, region);
      if (op.is("Merge")) guard_constants(node, region);
      std::vector<Value> outputs = bind_node(*op.node, graph_, node);
      node.guards = tracker_.guards(conditions, node.inputs);
      const ValueIds values = add_node(std::move(node), std::move(outputs), region);
      if (writes_variables(op.node->op())) note_writes(pass, index, handles, values, region);
      return values;
    } catch (const InputError& error) {
      node.flaw = error.what();
      node.unsupported = "malformed";
    } catch (const UnsupportedError& lacking) {
      node.unsupported = lacking.what();
    }
    node.inputs = inputs;
    node.guards = tracker_.guards(conditions, inputs);
    return add_unsupported(pass, index, std::move(node), handles, region);
  }

  ValueId add_source(const Op& op, Value value) {
    value.name = op.name;
    const ValueId id = add_value(std::move(value));
    if (!op.is("Const")) graph_.main.inputs.push_back(id);
    if (graph_.values[id].is_variable) variables_[id] = id;
    return id;
  }

  // A Merge tells its branches apart by which is dead, so a constant in one must be able to die.
  void guard_constants(Node& merge, Region& region) {
    for (ValueId& input : merge.inputs) {
      const ValueIds guards = tracker_.guards(tracker_.of(input), {input});
      if (guards.empty()) continue;
      Node guard{.name = graph_.values[input].name,
                 .type = "Identity",
                 .kind = OpKind::identity,
                 .inputs = {input}};
      guard.role = Role::move;
      guard.lowering = [](const Operands& in) { return in[0]; };
      guard.guards = guards;
      guard.implied = true;
      const Conditions conditions = tracker_.of(input);
      input = add_node(std::move(guard), {like(input)}, region)[0];
      tracker_.assign(input, conditions);
    }
  }

  // Starts a loop's body, whose first inputs are the iteration and the condition.
  Region loop_body() {
    return {{add_value({.dtype = DType::i64}), add_value({.dtype = DType::boolean})}};
  }

  // Every iteration runs the whole frame, of which the last leaves most dead. So beside its
  // variables, the loop carries what each Exit reads, which is dead until then.
  void read_frame(Pass& pass, size_t index, Region& region) {
    const Frame& frame = pass.frames[index];
    Node loop{.name = frame.name, .type = "While", .inputs = {no_value, no_value}};
    loop.control = Control::loop;
    loop.implied = true;
    Region body = loop_body();
    std::vector<Port> results{{0, SIZE_MAX}};
    for (const Frame::Member member : frame.members) {
      if (member.is_frame) continue;
      const Op& op = pass.body[member.index];
      if (op.is("LoopCond")) results[0] = {member.index, 0};
      const auto back = std::ranges::find_if(
          op.inputs, [&](Port input) { return is_back_edge(pass.body, op, input); });
      if (back == op.inputs.end() || op.inputs.size() != 2) continue;
      loop.inputs.push_back(pass.value_at(op.inputs[back == op.inputs.begin() ? 1 : 0]));
      body.inputs.push_back(pass.carried[member.index] = add_value(like(loop.inputs.back())));
      results.push_back(*back);
    }
    const size_t variables = results.size() - 1;
    pass.written_in_frames.emplace_back();
    read_members(pass, index, body);
    const std::set<ValueId> written = std::move(pass.written_in_frames.back());
    pass.written_in_frames.pop_back();
    for (const size_t exit : frame.exits) {
      results.push_back(pass.body[exit].inputs.empty() ? Port{exit, SIZE_MAX}
                                                       : pass.body[exit].inputs[0]);
      loop.inputs.push_back(no_value);
      body.inputs.push_back(add_value({}));
    }
    std::vector<Value> outputs;
    for (const Port result : results) {
      body.outputs.push_back(pass.value_at(result));
      if (body.outputs.size() > 1) outputs.push_back(like(body.outputs.back()));
    }
    if (!written.empty()) loop.unsupported = "a loop of TensorFlow 1 that writes a variable";
    for (const ValueId variable : written) outputs.push_back(like(variable));
    if (std::ranges::count(body.outputs, no_value) > 0) {
      loop.flaw = "the loop has no LoopCond, or a result that nothing defines";
      loop.unsupported = "malformed";
      std::erase(body.outputs, no_value);
    }
    const Conditions conditions = tracker_.with_inputs({}, loop.inputs);
    loop.regions.push_back(std::move(body));
    const ValueIds values = add_node(std::move(loop), std::move(outputs), region);
    for (size_t exit = 0; exit < frame.exits.size(); ++exit) {
      tracker_.assign(pass.carried[frame.exits[exit]] = values[variables + exit], conditions);
      size_t at = variables + frame.exits.size();
      for (const ValueId variable : written)
        pass.states[frame.exits[exit]].write(variable, values[at++]);
    }
  }

  Body function_body(const NodeDef& proto, const char* attribute, const Node& caller,
                     size_t arguments) {
    const AttrValue* name = find_attribute(proto, attribute);
    if (name == nullptr) throw InputError("its attribute \"{}\" is missing", attribute);
    const FunctionDef* function = library_.find(name->func().name());
    if (function == nullptr) {
      throw InputError("the graph has no function \"{}\"", name->func().name());
    }
    if (function->signature().input_arg_size() != static_cast<int>(arguments)) {
      throw InputError("its {} takes {} arguments, not {}", attribute,
                       function->signature().input_arg_size(), arguments);
    }
    if (depth_ >= deepest_region)
      throw InputError("it lies over {} functions deep", deepest_region);
    return library_.flatten(*function, caller.name);
  }

  ValueIds read_function(Body body, const ValueIds& arguments, State& state, Region& region) {
    Pass pass(std::move(body));
    pass.states.front() = state;
    pass.outputs.front() = arguments;
    ++depth_;
    read_members(pass, 0, region);
    --depth_;
    if (!pass.body.back().flaw.empty()) throw InputError("{}", pass.body.back().flaw);
    state = pass.states.back();
    return functions_.emplace_back(std::move(pass).finished()).outputs.back();
  }

  ValueIds add_branch(Node node, ValueId condition, std::vector<Region> branches, Region& region) {
    if (branches[0].outputs.size() != branches[1].outputs.size()) {
      throw InputError("one of its functions gives {} results, where {} are expected",
                       branches[0].outputs.size(), branches[1].outputs.size());
    }
    std::vector<Value> outputs;
    for (const ValueId result : branches[0].outputs) outputs.push_back(like(result));
    node.inputs = {condition};
    node.control = Control::branch;
    node.regions = std::move(branches);
    return add_node(std::move(node), std::move(outputs), region);
  }

  // The last of a node's results are the new versions of these variables.
  void take_versions(const ValueIds& variables, ValueIds& results, State& state) {
    const size_t first = results.size() - variables.size();
    for (size_t at = 0; at < variables.size(); ++at) {
      Value& version = graph_.values[results[first + at]];
      version.name = graph_.nodes[version.producer].name + '/' + graph_.values[variables[at]].name;
      state.write(variables[at], results[first + at]);
    }
    results.resize(first);
  }

  ValueIds read_if(const NodeDef& proto, Node node, const Conditions& conditions, State& state,
                   Region& region) {
    if (node.inputs.empty()) throw InputError("it has no condition");
    const ValueId condition = node.inputs[0];
    const ValueIds arguments(node.inputs.begin() + 1, node.inputs.end());
    std::vector<Region> branches;
    std::vector<State> states;
    for (const char* name : {"then_branch", "else_branch"}) {
      Region& branch = branches.emplace_back();
      branch.outputs = read_function(function_body(proto, name, node, arguments.size()), arguments,
                                     states.emplace_back(state), branch);
    }
    ValueIds written = variables_among(arguments);
    std::erase_if(written, [&](ValueId variable) {
      return states[0].version_of(variable) == states[1].version_of(variable);
    });
    for (const ValueId variable : written) {
      for (const size_t side : {0, 1})
        branches[side].outputs.push_back(states[side].version_of(variable));
    }
    node.guards = tracker_.guards(conditions, {condition});
    ValueIds results = add_branch(std::move(node), condition, std::move(branches), region);
    take_versions(written, results, state);
    return results;
  }

  // An iteration is the test, and then an implied branch that runs the body or changes nothing.
  ValueIds read_while(const NodeDef& proto, Node node, const Conditions& conditions, State& state,
                      Region& region) {
    const size_t count = node.inputs.size();
    Body step = function_body(proto, "body", node, count);
    if (step.back().inputs.size() != count) {
      throw InputError("its body must give {} results, but gives {}", count,
                       step.back().inputs.size());
    }
    // What the body hands on unchanged, such as a weight, is read from outside the loop.
    ValueIds values = std::exchange(node.inputs, {no_value, no_value});
    std::vector<size_t> changing;
    Region body = loop_body();
    std::vector<Region> branches(2);
    const auto carry = [&](ValueId start) {
      node.inputs.push_back(start);
      body.inputs.push_back(add_value(like(start)));
      return branches[1].outputs.emplace_back(body.inputs.back());
    };
    const ValueIds written = library_.may_write(proto) ? variables_among(values) : ValueIds();
    for (size_t index = 0; index < count; ++index) {
      if (step.back().inputs[index] == Port{0, index} || is_resource(proto, index)) continue;
      changing.push_back(index);
      values[index] = carry(values[index]);
    }
    State inner = state;
    for (const ValueId variable : written) inner.write(variable, carry(state.version_of(variable)));
    body.outputs = read_function(function_body(proto, "cond", node, count), values, inner, body);
    const size_t first_version = changing.size();
    for (size_t at = 0; at < written.size(); ++at)
      branches[1].outputs[first_version + at] = inner.version_of(written[at]);
    if (body.outputs.size() != 1) throw InputError("its cond must give one result");
    const ValueIds results = read_function(std::move(step), values, inner, branches[0]);
    for (const size_t index : changing) branches[0].outputs.push_back(results[index]);
    for (const ValueId variable : written)
      branches[0].outputs.push_back(inner.version_of(variable));
    Node gate{.name = node.name, .type = "If"};
    gate.implied = true;
    std::vector<Value> outputs;
    for (const ValueId next : add_branch(gate, body.outputs[0], std::move(branches), body)) {
      body.outputs.push_back(next);
      outputs.push_back(like(next));
    }
    node.control = Control::loop;
    node.guards = tracker_.guards(conditions, node.inputs);
    node.regions.push_back(std::move(body));
    ValueIds finals = add_node(node, std::move(outputs), region);
    take_versions(written, finals, state);
    for (size_t at = 0; at < changing.size(); ++at) {
      graph_.values[finals[at]].name = value_name(node.name, changing[at]);
      values[changing[at]] = finals[at];
    }
    return values;
  }

  Library library_;
  std::shared_ptr<const void> owner_;
  Graph graph_;
  ConditionTracker tracker_;
  std::vector<Part> functions_;
  std::map<ValueId, ValueId> variables_;  // by each handle or reference that stands for one
  // By variable, predicate and side.
  std::map<std::tuple<ValueId, ValueId, bool>, ValueId> written_in_branches_;
  int depth_ = 0;
};

}  // namespace

Reading read_graph(const GraphDef& proto, const std::shared_ptr<const void>& owner) {
  return GraphReader(proto, owner).read(proto);
}

}  // namespace opdiff::tf
