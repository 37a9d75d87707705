#include "import/onnx/functions.h"

#include <onnx.pb.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/error.h"
#include "import/onnx/node_order.h"

namespace opdiff::onnx {
namespace {

constexpr int deepest_call = 64;
constexpr int64_t most_inlined_nodes = 1'000'000;

using Nodes = google::protobuf::RepeatedPtrField<NodeProto>;

// What one call makes of its function's names and attributes.
class Call {
 public:
  Call(const NodeProto& caller, const FunctionProto& function, std::set<std::string>& taken)
      : caller_(&caller), function_(&function), taken_(&taken), prefix_(name_of(caller) + '/') {
    if (caller.input_size() > function.input_size() ||
        caller.output_size() > function.output_size())
      throw InputError("node \"{}\" has more inputs or outputs than its function {}",
                       name_of(caller), function.name());
    names_[""] = "";
    for (int at = 0; at < function.input_size(); ++at)
      names_[function.input(at)] = at < caller.input_size() ? caller.input(at) : "";
  }

  Nodes nodes() {
    Nodes nodes = function_->node();
    for (int at = 0; at < caller_->output_size(); ++at) {
      const std::string& name = caller_->output(at);
      if (name.empty() || names_.emplace(function_->output(at), name).second) continue;
      // It hands on an input, or gives one value twice.
      NodeProto& copy = *nodes.Add();
      copy.set_op_type("Identity");
      copy.add_input(function_->output(at));
      copy.add_output(function_->output(at) + " as " + name);
      names_[copy.output(0)] = name;
    }
    for (NodeProto& node : nodes) adapt(node);
    return nodes;
  }

 private:
  const std::string& renamed(const std::string& name) {
    const auto [place, is_new] = names_.try_emplace(name, prefix_ + name);
    while (is_new && !taken_->insert(place->second).second) place->second += '_';
    return place->second;
  }

  void adapt(GraphProto& graph) {
    for (auto* infos :
         {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
      for (ValueInfoProto& info : *infos) info.set_name(renamed(info.name()));
    }
    for (TensorProto& tensor : *graph.mutable_initializer())
      tensor.set_name(renamed(tensor.name()));
    for (NodeProto& node : *graph.mutable_node()) adapt(node);
  }

  void adapt(NodeProto& node) {
    node.set_name(prefix_ + name_of(node));
    if (node.metadata_props().empty()) *node.mutable_metadata_props() = caller_->metadata_props();
    for (std::string& input : *node.mutable_input()) input = renamed(input);
    for (std::string& output : *node.mutable_output()) output = renamed(output);
    google::protobuf::RepeatedPtrField<AttributeProto> attributes;
    attributes.Swap(node.mutable_attribute());
    for (AttributeProto& attribute : attributes) {
      if (attribute.has_g()) adapt(*attribute.mutable_g());
      const AttributeProto* value =
          attribute.ref_attr_name().empty() ? &attribute : argument(attribute.ref_attr_name());
      if (value != nullptr) (*node.add_attribute() = *value).set_name(attribute.name());
    }
  }

  const AttributeProto* argument(const std::string& name) const {
    for (const auto* attributes : {&caller_->attribute(), &function_->attribute_proto()}) {
      const auto found = std::ranges::find(*attributes, name, &AttributeProto::name);
      if (found != attributes->end()) return &*found;
    }
    return nullptr;
  }

  const NodeProto* caller_;
  const FunctionProto* function_;
  std::set<std::string>* taken_;
  std::string prefix_;
  std::map<std::string, std::string> names_;
};

class Inliner {
 public:
  explicit Inliner(const ModelProto& model) {
    for (const FunctionProto& function : model.functions())
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    reserve_names(model.graph());
  }

  static void require_few(int64_t nodes) {
    if (nodes > most_inlined_nodes)
      throw InputError("its functions expand to over {} nodes", most_inlined_nodes);
  }

  // Without expanding them, which would take seconds.
  int64_t nodes_from_calls(const Nodes& nodes, int depth) {
    int64_t total = 0;
    for (const NodeProto& node : nodes) {
      for (const AttributeProto& attribute : node.attribute())
        total += nodes_from_calls(attribute.g().node(), depth);
      const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
      if (found == functions_.end() || depth > deepest_call) continue;
      const FunctionProto* function = found->second;
      if (sizes_.emplace(function, 0).second)
        sizes_[function] = function->node_size() + nodes_from_calls(function->node(), depth + 1);
      total += sizes_[function];
      require_few(total);
    }
    return total;
  }

  void expand(Nodes& nodes, int depth) {
    if (depth > deepest_call)
      throw InputError("its functions call themselves, or nest more than {} deep", deepest_call);
    Nodes given;
    given.Swap(&nodes);
    for (NodeProto& node : given) {
      const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
      if (found == functions_.end()) {
        for (AttributeProto& attribute : *node.mutable_attribute()) {
          if (attribute.has_g()) expand(*attribute.mutable_g()->mutable_node(), depth + 1);
        }
        *nodes.Add() = std::move(node);
        continue;
      }
      Nodes body = Call(node, *found->second, taken_).nodes();
      // A graph that is an attribute's value escapes the count that was made beforehand.
      count_ += body.size() + 1;
      require_few(count_);
      expand(body, depth + 1);
      for (NodeProto& inner : body) *nodes.Add() = std::move(inner);
    }
  }

 private:
  void reserve_names(const GraphProto& graph) {
    for (const ValueInfoProto& input : graph.input()) taken_.insert(input.name());
    for (const TensorProto& tensor : graph.initializer()) taken_.insert(tensor.name());
    for (const NodeProto& node : graph.node()) {
      taken_.insert(node.output().begin(), node.output().end());
      for (const AttributeProto& attribute : node.attribute()) reserve_names(attribute.g());
    }
  }

  std::map<std::array<std::string_view, 3>, const FunctionProto*> functions_;
  std::set<std::string> taken_;
  std::map<const FunctionProto*, int64_t> sizes_;
  int64_t count_ = 0;
};

}  // namespace

void inline_functions(ModelProto& model) {
  if (model.functions().empty()) return;
  Inliner inliner(model);
  Inliner::require_few(inliner.nodes_from_calls(model.graph().node(), 0));
  inliner.expand(*model.mutable_graph()->mutable_node(), 0);
  for (const FunctionProto& function : model.functions()) {
    for (const OperatorSetProto& set : function.opset_import()) {
      if (std::ranges::count(model.opset_import(), set.domain(), &OperatorSetProto::domain) == 0)
        *model.add_opset_import() = set;
    }
  }
  model.clear_functions();
}

}  // namespace opdiff::onnx
