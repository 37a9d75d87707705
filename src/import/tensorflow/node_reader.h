#pragma once

// One node at a time, apart from those that hold a function.

#include <memory>

#include "graph/graph.h"
#include "import/tensorflow/body.h"

namespace opdiff::tf {

// A constant, a placeholder or a variable. None for any other op. Throws InputError.
std::optional<Value> read_source(const Op& op, const std::shared_ptr<const void>& owner);

// Completes a node whose name, type and inputs are set, and gives its outputs, which have no names
// yet. Throws InputError or UnsupportedError.
std::vector<Value> bind_node(const NodeDef& proto, const Graph& graph, Node& node);

// From the attribute "_source", FILE:LINE, which the Python package sets. The module is its scope.
Source source_of(const NodeDef& proto, const std::string& name);

// For a node that cannot run, as much as its attributes tell.
std::vector<Value> describe_outputs(const NodeDef& proto, size_t count);
std::map<std::string, std::string> describe_attributes(const NodeDef& proto);

}  // namespace opdiff::tf
