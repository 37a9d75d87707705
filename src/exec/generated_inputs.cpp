#include "exec/generated_inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <ranges>
#include <set>

#include "core/text.h"
#include "exec/dimensions.h"
#include "exec/feeds.h"
#include "exec/initial_values.h"

namespace opdiff {
namespace {

constexpr int64_t usual_length = 16;

bool mentions(std::string_view name, std::string_view word) {
  return lowercase(name).find(word) != std::string::npos;
}

// The sizes that the flags give the symbols, and then those of the fed inputs.
Symbols known_symbols(const Program& program, const Generation& generation) {
  const Graph& graph = program.graph();
  Symbols symbols(graph);
  for (const auto& [symbol, size] : generation.dimensions) {
    if (!symbols.exists(symbol))
      throw InputError("--dim: no input has a dimension \"{}\". The model takes {}", symbol,
                       describe_inputs(graph));
    symbols.set(symbol, size);
  }
  std::map<ValueId, Shape> shapes = generation.shapes;
  for (const auto& [id, array] : program.feeds()) {
    if (!array.items) shapes[id] = array.shape;
  }
  for (const auto& [id, shape] : shapes) {
    const Dimensions declared = graph.values[id].shape.value_or(Dimensions());
    for (size_t axis = 0; axis < std::min(declared.size(), shape.size()); ++axis) {
      const std::string& symbol = declared[axis].symbol;
      if (symbol.empty()) continue;
      const int64_t size = symbols.set(symbol, shape[axis]);
      if (generation.dimensions.contains(symbol) && size != shape[axis]) {
        throw InputError("--dim {}={} contradicts input \"{}\", which has shape {}", symbol, size,
                         graph.values[id].name, to_string(shape));
      }
    }
  }
  return symbols;
}

int64_t guess_size(const Dimensions& dimensions, size_t axis) {
  const std::string& symbol = dimensions[axis].symbol;
  const auto few = [&](size_t at) { return dimensions[at].size.value_or(INT64_MAX) <= 4; };
  if (mentions(symbol, "batch")) return 1;
  if (mentions(symbol, "channel")) return 3;
  if (mentions(symbol, "height") || mentions(symbol, "width")) return 224;
  if (mentions(symbol, "seq") || mentions(symbol, "past")) return usual_length;
  if (axis == 0 && dimensions.size() > 1) return 1;
  const bool image = dimensions.size() == 4 && ((few(1) && axis > 1) || (few(3) && axis < 3));
  return image ? 224 : usual_length;
}

Shape choose_shape(const Value& input, Symbols& symbols, fact::GeneratedInputs& generated) {
  if (!input.shape) {
    throw InputError("the model gives input \"{}\" no shape; pass --inputs, or --shape {}",
                     input.name, shell_word(input.name + "=1x16"));
  }
  Shape shape;
  bool nameless_guess = false;
  for (const Dimension& dimension : *input.shape) {
    // Some converters call every open size "?".
    const bool named = !dimension.symbol.empty() && dimension.symbol != "?";
    int64_t size = dimension.size.value_or(guess_size(*input.shape, shape.size()));
    if (!dimension.size && named) size = symbols.resolve(dimension.symbol, size);
    nameless_guess |= !dimension.size && !named;
    shape.push_back(size);
  }
  if (nameless_guess) generated.guessed_shapes.emplace_back(input.name, shape);
  return shape;
}

// The length of the shortest constant table that the input indexes, through any reshaping.
std::optional<int64_t> table_rows(const Program& program, ValueId input) {
  std::set<ValueId> copies{input};
  std::optional<int64_t> rows;
  for (const NodeId id : program.nodes()) {
    const Node& node = program.graph().nodes[id];
    if (node.inputs.empty() || node.inputs[0] == no_value) continue;
    if (node.role == Role::move && copies.contains(node.inputs[0])) {
      copies.insert(node.outputs.begin(), node.outputs.end());
    }
    const Array* table = program.given(node.inputs[0]);
    if (!node.lookup_axis || table == nullptr || node.inputs.size() < 2) continue;
    const int64_t rank = std::ssize(table->shape);
    const int64_t axis = *node.lookup_axis + (*node.lookup_axis < 0 ? rank : 0);
    if (copies.contains(node.inputs[1]) && axis >= 0 && axis < rank) {
      rows = std::min(rows.value_or(INT64_MAX), table->shape[axis]);
    }
  }
  return rows;
}

ValueRange default_range(const Program& program, ValueId id) {
  const Value& input = program.graph().values[id];
  if (mentions(input.name, "mask")) return {1, 1};
  if (is_float(input.dtype)) return {0, 1};
  const double last = static_cast<double>(table_rows(program, id).value_or(0) - 1);
  if (input.dtype == DType::u8) return {0, last < 0 ? 255 : std::min(last, 255.0)};
  if (last >= 0) return {0, last};
  // One is a sound count, length, divisor and flag.
  return {1, 1};
}

// The standard fixes these generators' sequences, but not those of its distributions.
Array random_array(const Value& input, const Shape& shape, ValueRange range, uint64_t seed) {
  std::vector<uint32_t> words{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)};
  for (const unsigned char c : input.name) words.push_back(c);
  std::seed_seq sequence(words.begin(), words.end());
  std::mt19937_64 random(sequence);
  return generate_array(input.dtype, shape, [&](int64_t) {
    const double unit = static_cast<double>(random() >> 11) * 0x1p-53;
    if (is_float(input.dtype)) return range.low + unit * (range.high - range.low);
    return std::floor(range.low + unit * (range.high - range.low + 1));
  });
}

std::pair<Array, fact::GeneratedInput> fill(const Program& program, ValueId id, const Shape& shape,
                                            const Generation& generation, Symbols& symbols) {
  const Value& input = program.graph().values[id];
  const bool given = generation.ranges.contains(id);
  if (!given && !is_float(input.dtype) && !shape.empty() && mentions(input.name, "position")) {
    const int64_t period = std::max<int64_t>(table_rows(program, id).value_or(INT64_MAX), 1);
    const int64_t first =
        input.shape
            ? std::min<int64_t>(symbols.before(input.shape->back().symbol, usual_length), INT32_MAX)
            : 0;
    return {generate_array(input.dtype, shape,
                           [&](int64_t at) { return (first + at % shape.back()) % period; }),
            {.name = input.name, .shape = shape, .counts_from = first}};
  }
  const ValueRange range = given ? generation.ranges.at(id) : default_range(program, id);
  return {random_array(input, shape, range, generation.seed),
          {input.name, shape, range.low, range.high}};
}

void require_generated(const Program& program, ValueId id, std::string_view flag) {
  if (std::ranges::count(program.graph().main.inputs, id) > 0 && !program.given(id)) return;
  throw InputError("{} is for generated inputs, but \"{}\" {}", flag,
                   program.graph().values[id].name,
                   program.given(id) != nullptr ? "has data" : "is no input");
}

}  // namespace

Generated generate_inputs(Program& program, const Generation& generation) {
  const Graph& graph = program.graph();
  for (const auto& [id, range] : generation.ranges) require_generated(program, id, "--range");
  for (const auto& [id, shape] : generation.shapes) {
    const bool repeats_data = program.given(id) != nullptr && program.given(id)->shape == shape;
    if (!repeats_data) require_generated(program, id, "--shape");
    require_shape(graph.values[id], shape,
                  fmt::format("--shape for \"{}\"", graph.values[id].name));
  }
  Symbols symbols = known_symbols(program, generation);
  program.seed_random_ops(generation.seed);
  Generated generated;
  int64_t allowance = generation.most_bytes;
  for (const ValueId id : program.open_inputs()) {
    const Value& input = graph.values[id];
    const bool specified = generation.shapes.contains(id) || generation.ranges.contains(id);
    if (const auto initial =
            specified ? std::nullopt : initial_value(program, id, *generation.backend)) {
      program.feed(id, *initial);
      generated.initialised.push_back(input.name);
      continue;
    }
    const Shape shape = generation.shapes.contains(id)
                            ? generation.shapes.at(id)
                            : choose_shape(input, symbols, generated.inputs);
    const int64_t bytes = element_count(shape) * size_of(input.dtype);
    allowance -= bytes;
    if (allowance < 0) {
      throw LimitError("input \"{}\" {} needs {} of memory, and --max-memory is {}", input.name,
                       to_string(shape), byte_count(bytes), byte_count(generation.most_bytes));
    }
    const auto [array, how] = fill(program, id, shape, generation, symbols);
    program.feed(id, input.is_sequence ? make_sequence(array.dtype, {array}) : array);
    generated.inputs.inputs.push_back(how);
  }
  generated.inputs.guessed_dimensions = symbols.guesses();
  return generated;
}

}  // namespace opdiff
