#pragma once

#include <string>
#include <vector>

namespace opdiff::onnx {

class GraphProto;
class NodeProto;

// A nameless node goes by its first output.
std::string name_of(const NodeProto& node);

// The names that a node reads, with those that its subgraphs take from outside.
std::vector<std::string> names_read_by(const NodeProto& node);

// The file's order, sorted where it is not topological. Throws InputError on a cycle.
std::vector<const NodeProto*> nodes_in_order(const GraphProto& graph);

}  // namespace opdiff::onnx
