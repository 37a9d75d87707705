#include "import/aten/import.h"

#include <nlohmann/json.hpp>

#include "core/text.h"
#include "import/aten/foreign.h"
#include "import/aten/formula.h"
#include "import/aten/op_table.h"
#include "import/aten/views.h"
#include "tensor/primitives.h"

namespace opdiff::aten {
namespace {

using Json = nlohmann::json;

constexpr int tape_version = 1;
// Decompositions are written out flat, so only a kernel's formula holds others.
constexpr int deepest_formula = 16;

DType type_named(const std::string& name) {
  for (int code = 0; code <= static_cast<int>(DType::f64); ++code) {
    if (name_of(static_cast<DType>(code)) == name) return static_cast<DType>(code);
  }
  throw InputError("\"{}\" is no type", name);
}

Source source_in(const Json& op) {
  return {op.value("module", ""), op.value("file", ""), op.value<int64_t>("line", 0)};
}

Placement placement_in(const Json& x) {
  return {x.at(0).get<Shape>(), x.at(1).get<Ints>(), x.at(2).get<int64_t>()};
}

Shape shape_of(const Value& value) {
  Shape shape;
  for (const Dimension& size : value.shape.value_or(Dimensions()))
    shape.push_back(size.size.value_or(0));
  return shape;
}

// Gives each result its declared shape.
Lowering shaped(Lowering lowering, std::vector<std::optional<ResultType>> declared) {
  return [lowering = std::move(lowering), declared = std::move(declared)](const Operands& in) {
    Tensors results = lowering(in).tensors;
    for (size_t at = 0; at < std::min(results.size(), declared.size()); ++at) {
      const std::optional<ResultType>& type = declared[at];
      Tensor& y = results[at];
      if (!y || !type || y.shape() == type->shape) continue;
      y = y.size() == element_count(type->shape) ? reshape(y, type->shape)
                                                 : broadcast_to(y, type->shape);
    }
    return results;
  };
}

void bind_view(const Json& op, Node& node) {
  std::vector<Placement> places;
  for (const Json& place : op.at("places")) places.push_back(placement_in(place));
  if (places.size() != node.inputs.size()) throw InputError("\"{}\" lacks a place", node.name);
  node.role = places.size() == 1 ? Role::move : Role::general;
  node.kind = places.size() == 1 ? OpKind::reshape : OpKind::other;
  node.implied = true;
  // A view is the same memory, which nothing rounds.
  node.first_exact_output = 0;
  for (size_t at = 0; node.role != Role::move && at < node.inputs.size(); ++at)
    node.exact_inputs.push_back(at);
  node.lowering = view_lowering(places, placement_in(op.at("view")), op.at("size"));
}

class TapeReader {
 public:
  TapeReader(io::ModelFiles& files, const ForeignOp& foreign_op, int depth)
      : files_(&files), foreign_op_(&foreign_op), depth_(depth) {
    if (depth > deepest_formula) throw InputError("its formulas are nested too deeply");
    graph_.framework = Framework::pytorch;
  }

  Graph read(const Json& tape) && {
    for (const Json& value : tape.at("values")) read_value(value);
    for (const Json& op : tape.at("ops")) read_op(op);
    for (const Json& id : tape.at("outputs"))
      graph_.main.outputs.push_back(id.is_null() && depth_ > 0 ? no_value : known_value(id));
    for (const Json& id : tape.value("seeds", Json::array()))
      graph_.gradient_seeds.push_back(known_value(id));
    graph_.is_converted = tape.value("converted", false);
    graph_.is_compiled = tape.value("compiled", false);
    const std::string caveat = tape.value("caveat", "");
    if (caveat == "autocast") graph_.caveat = fact::Impasse::autocast_is_off;
    if (caveat == "random") graph_.caveat = fact::Impasse::compiled_with_random_ops;
    for (const Json& op : tape.value("surrogates", Json::array()))
      graph_.notes.emplace_back(
          fact::SurrogateGradient{{op.at("name"), op.at("op"), source_in(op)}});
    return std::move(graph_);
  }

 private:
  void read_value(const Json& given) {
    const auto id = static_cast<ValueId>(graph_.values.size());
    Value& value =
        graph_.values.emplace_back(Value{given.at("name"), type_named(given.at("type"))});
    const auto shape = given.at("shape").get<Shape>();
    checked_bytes(shape, value.dtype);
    value.shape.emplace();
    for (const int64_t size : shape) value.shape->push_back({size});
    graph_.names.emplace(value.name, id);
    is_known_.push_back(given.contains("file") || given.value("input", false));
    if (given.value("input", false)) graph_.main.inputs.push_back(id);
    if (!given.contains("file")) return;
    // A weight that the program has converted is kept as it was before.
    const DType stored = type_named(given.value("stored", given.at("type")));
    const int64_t bytes = checked_bytes(shape, stored);
    const io::Bytes content = bytes == 0 ? io::Bytes() : files_->open(given.at("file"));
    if (std::cmp_not_equal(content.size, bytes))
      throw InputError("\"{}\" should have {} bytes, but has {}", value.name, bytes, content.size);
    value.constant = adopt_array(stored, shape, content.data);
  }

  ValueId value_at(const Json& given) const {
    const auto id = given.get<int64_t>();
    if (id < 0 || id >= std::ssize(is_known_)) throw InputError("it has no value {}", id);
    return static_cast<ValueId>(id);
  }

  ValueId known_value(const Json& given) const {
    const ValueId id = value_at(given);
    if (!is_known_[id])
      throw InputError("\"{}\" is read before it is made", graph_.values[id].name);
    return id;
  }

  void read_op(const Json& op) {
    const auto id = static_cast<NodeId>(graph_.nodes.size());
    const std::string stem = op.at("op");
    const Meaning meaning = meaning_of(stem);
    Node node{op.at("name"),
              op.value("type", meaning.type.empty() ? stem : std::string(meaning.type))};
    node.source = source_in(op);
    node.in_place = op.value("in_place", false);
    node.allows_tf32 = op.value("tf32", false);
    for (const Json& input : op.value("inputs", Json::array()))
      node.inputs.push_back(known_value(input));
    Call call;
    for (const Json& output : op.at("outputs")) {
      node.outputs.push_back(output.is_null() ? no_value : value_at(output));
      call.results.emplace_back();
      if (output.is_null()) continue;
      const Value& value = graph_.values[node.outputs.back()];
      call.results.back() = {value.dtype, shape_of(value)};
    }
    if (node.outputs.empty()) throw InputError("\"{}\" has no outputs", node.name);
    const auto declared = call.results;
    if (op.contains("arguments")) {
      node.kind = meaning.kind;
      node.role = meaning.role;
      bind_row(stem, op.at("arguments"), std::move(call), node);
    } else {
      bind_without_row(op, meaning, node);
    }
    if (op.value("narrow_sums", false)) node.inner_rounding = InnerRounding::steps_and_sums;
    if (node.lowering) node.lowering = shaped(std::move(node.lowering), declared);
    if (node.inputs.empty() && node.lowering) node.inputs.push_back(backend_finder());
    for (const ValueId output : node.outputs) {
      if (output == no_value) continue;
      if (is_known_[output]) throw InputError("\"{}\" is made twice", graph_.values[output].name);
      is_known_[output] = true;
      graph_.values[output].producer = id;
      if (!node.implied) graph_.loose_ends.push_back(output);
    }
    graph_.nodes.push_back(std::move(node));
    graph_.main.nodes.push_back(id);
  }

  // A lowering learns its backend from its operands, so an op that has none gets this.
  ValueId backend_finder() {
    if (finder_ != no_value) return finder_;
    finder_ = static_cast<ValueId>(graph_.values.size());
    graph_.values.push_back(
        {.name = "nothing", .dtype = DType::i64, .constant = make_array<int64_t>({}, {0})});
    return finder_;
  }

  void bind_without_row(const Json& op, const Meaning& meaning, Node& node) {
    // These kinds only tell a policy which precision the op gets.
    using enum OpKind;
    node.kind = meaning.kind;
    if (node.is_one_of({cast, concat, stack, pad, fill, clamp, softmax})) node.kind = other;
    if (op.contains("operand") || op.contains("victim"))
      node.if_wrong = {op.value("operand", ""), op.value("victim", "")};
    if (op.contains("view")) {
      bind_view(op, node);
    } else if (op.contains("formula")) {
      Graph formula = TapeReader(*files_, *foreign_op_, depth_ + 1).read(op.at("formula"));
      node.inner_rounding = InnerRounding::steps;
      if (std::ranges::any_of(formula.nodes, multiplies, &Node::role)) node.role = Role::recurrent;
      node.lowering = formula_lowering(std::move(formula));
    } else if (op.contains("expects_within")) {
      node.exact_inputs = {0};
      node.lowering = expectation_lowering(op.at("expects_within"));
    } else if (op.contains("foreign") && *foreign_op_) {
      const Format format =
          std::min(narrowest_of(node), node.allows_tf32 ? Format::tf32 : Format::fp64);
      node.lowering = foreign_lowering(*foreign_op_, op.at("foreign"), format);
      if (op.value("unbounded", false))
        node.unbounded = "only its own code could say what it should give";
    } else {
      node.unsupported = op.value("opaque", "only PyTorch can compute it");
    }
  }

  Format narrowest_of(const Node& node) const {
    Format narrowest = Format::fp64;
    for (const ValueIds& ids : {node.inputs, node.outputs}) {
      for (const ValueId id : ids) {
        if (graph_.holds_floats(id))
          narrowest = std::min(narrowest, format_of(graph_.values[id].dtype));
      }
    }
    return narrowest;
  }

  Item item_of(const Json& given, bool is_exact, Call& call, Node& node) const {
    if (given.is_null()) return {};
    if (given.is_boolean()) return int64_t{given.get<bool>()};
    if (given.is_number_integer()) return given.get<int64_t>();
    if (given.is_string()) return given.get<std::string>();
    if (given.is_number()) return given.get<double>();
    if (given.contains("number"))
      return std::strtod(given.at("number").get<std::string>().c_str(), nullptr);
    const ValueId id = known_value(given.at("value"));
    call.reads_floats |= graph_.holds_floats(id);
    if (is_exact) node.exact_inputs.push_back(node.inputs.size());
    node.inputs.push_back(id);
    return Operand{node.inputs.size() - 1, graph_.values[id].dtype,
                   given.value("transposed", false)};
  }

  void bind_row(const std::string& stem, const Json& arguments, Call call, Node& node) const {
    std::vector<std::string> names;
    for (const auto& argument : arguments.items()) names.push_back(argument.key());
    const Row* row = find_row(stem, names);
    if (row == nullptr) {
      node.unsupported = "this opdiff does not know it";
      return;
    }
    for (const std::string_view word : words_of(row->arguments)) {
      const std::string name(word.substr(word.starts_with('=') ? 1 : 0));
      if (!arguments.contains(name)) continue;
      const Json& given = arguments.at(name);
      std::vector<Item>& items = call.arguments[name];
      for (const Json& item : given.is_array() ? given : Json::array({given})) {
        items.push_back(item_of(item, word.starts_with('='), call, node));
        if (!std::holds_alternative<Operand>(items.back()))
          node.attributes[name] += item.dump() + ' ';
        // An integer that is compared with 0.5 is first made a float.
        call.reads_floats |= name == "other" && std::holds_alternative<double>(items.back());
      }
    }
    if (node.inputs.empty() && node.role == Role::move)
      throw InputError("\"{}\" has no operand", node.name);
    call.narrowest = narrowest_of(node);
    node.inner_rounding = row->inner_rounding;
    describe_results(arguments, node);
    node.lowering = [row, call = std::move(call)](const Operands& in) {
      return row->lower({call, in});
    };
  }

  void describe_results(const Json& arguments, Node& node) const {
    using enum OpKind;
    const bool makes_integers = node.kind == cast && node.outputs[0] != no_value &&
                                !node.inputs.empty() && graph_.holds_floats(node.inputs[0]) &&
                                !graph_.holds_floats(node.outputs[0]) &&
                                graph_.values[node.outputs[0]].dtype != DType::boolean;
    node.truncates = makes_integers || node.is_one_of({floor, ceil});
    node.rounds = node.kind == round;
    if (node.kind == softmax) node.rows = {arguments.value<int64_t>("dim", -1)};
    if (node.kind == convolution && arguments.value("transposed", false) &&
        node.outputs.size() == 1) {
      node.kind = transposed_convolution;
      node.type = "ConvTranspose";
      node.inner_rounding = InnerRounding::steps_and_sums;
    }
    // Kernels keep a normalisation's statistics in FP32, where their types say so.
    const bool has_statistics =
        node.is_one_of({layer_norm, group_norm, batch_norm, rms_norm}) && node.role != Role::sum;
    const auto is_narrow = [&](ValueId id) {
      return id != no_value && graph_.values[id].dtype < DType::f32;
    };
    if (has_statistics && std::none_of(node.outputs.begin() + 1, node.outputs.end(), is_narrow))
      node.first_exact_output = 1;
  }

  io::ModelFiles* files_;
  const ForeignOp* foreign_op_;
  int depth_;
  Graph graph_;
  std::vector<bool> is_known_;  // for each value of the tape
  ValueId finder_ = no_value;
};

}  // namespace

bool is_tape(const io::Bytes& bytes) { return bytes.text().starts_with(R"({"opdiff_tape":)"); }

Graph import_tape(io::ModelFiles& files, const std::string& path, const ForeignOp& foreign_op) {
  try {
    const Json tape = Json::parse(files.open(path).text());
    if (tape.at("opdiff_tape") != tape_version)
      throw InputError("its version is {}, and this opdiff reads {}", tape.at("opdiff_tape").dump(),
                       tape_version);
    return TapeReader(files, foreign_op, 0).read(tape);
  } catch (const Json::exception& error) {
    throw InputError("{} is no sound tape: {}", path, error.what());
  } catch (const InputError& error) {
    throw InputError("{} is no sound tape: {}", path, error.what());
  }
}

std::optional<KnownOp> known_op(const std::string& op, std::span<const std::string> arguments) {
  const Row* row = find_row(op, arguments);
  if (row == nullptr) return std::nullopt;
  KnownOp known{.results = row->results};
  for (const std::string_view word : words_of(row->arguments, " =")) {
    if (!word.starts_with('-')) known.arguments.emplace_back(word);
  }
  return known;
}

}  // namespace opdiff::aten
