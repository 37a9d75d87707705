#include "test/fuzz/targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <sstream>

#include "api/options/option_values.h"
#include "cli/app.h"
#include "core/nearest.h"
#include "core/text.h"
#include "exec/dimensions.h"
#include "import/onnx/tensors.h"
#include "import/tensorflow/model_file.h"
#include "import/tensorflow/variables/checkpoint.h"
#include "io/foreign_file.h"
#include "io/tensors/npy.h"
#include "io/tensors/npz.h"
#include "io/tensors/polygraphy.h"
#include "io/tensors/safetensors.h"
#include "io/tensors/tensor_file.h"
#include "reports/html/html.h"
#include "reports/json/json.h"
#include "reports/json/reader.h"
#include "reports/junit.h"
#include "reports/markdown.h"
#include "reports/text/text.h"

namespace opdiff::test {
namespace {

constexpr int64_t fuzz_memory = int64_t{4} << 20;

// Of exactly that size, so that a sanitizer sees a read past the end.
io::Bytes copy_of(std::string_view bytes) {
  const Array array =
      make_array({std::ssize(bytes)}, std::vector<uint8_t>(bytes.begin(), bytes.end()));
  return {array.data, bytes.size()};
}

void read_ends(const Array& array) {
  if (array.size() == 0) return;
  [[maybe_unused]] const volatile double sum =
      array.at<double>(0) + array.at<double>(array.size() - 1);
}

void read_ends(const NamedArrays& arrays) {
  for (const NamedArray& named : arrays) read_ends(named.array);
}

template <class Function>
void may_refuse(Function function) {
  try {
    function();
  } catch (const Error&) {
    return;
  }
}

template <auto parse>
void parser(std::string_view bytes) {
  may_refuse([&] { parse(copy_of(bytes)); });
}

// In memory, which is many times faster than a disk.
std::string file_holding(std::string_view bytes) {
  static const int file = memfd_create("fuzzed", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    throw std::runtime_error("no room for the file");
  return "/proc/self/fd/" + std::to_string(file);
}

void run_command(const std::vector<std::string>& arguments) {
  std::ostringstream out;
  std::ostringstream error;
  cli::run_app(arguments, {{&out}, {&error}});
  if (error.str().starts_with("error: opdiff itself")) throw std::logic_error(error.str());
}

void run_model(std::string_view bytes) {
  run_command({"run", file_holding(bytes), "--precision", bytes.size() % 2 == 0 ? "fp16" : "graph",
               "--target", "emulated", "--threads", "1", "--max-memory",
               std::to_string(fuzz_memory), "--max-iterations", "10", "--json", "-"});
}

void fuzz_npy(const io::Bytes& bytes) { read_ends(io::parse_npy(bytes, "x")); }

void fuzz_npz(const io::Bytes& bytes) {
  may_refuse([&] { io::refuse_foreign_tensors("x", bytes); });
  read_ends(io::parse_npz(bytes, "x", fuzz_memory));
}

void fuzz_safetensors(const io::Bytes& bytes) {
  if (io::is_safetensors(bytes)) read_ends(io::parse_safetensors(bytes, "x"));
}

void fuzz_polygraphy(const io::Bytes& bytes) {
  if (!io::is_json(bytes)) return;
  for (const io::PolygraphyRunner& runner : io::parse_polygraphy(bytes, "x", fuzz_memory)) {
    for (const NamedArrays& sample : runner.samples) read_ends(sample);
  }
}

void fuzz_tensorproto(const io::Bytes& bytes) {
  // Its folder does not exist, so no name of external data reaches a file.
  read_ends(onnx::read_tensor("/nonexistent/x", bytes).array);
}

void fuzz_checkpoint(const io::Bytes& bytes) {
  may_refuse([&] { tf::parse_checkpoint_state(bytes); });
  io::ModelFiles files(
      {{"x.index", bytes}, {"x.data-00000-of-00001", copy_of(std::string(400, 1))}});
  tf::Checkpoint checkpoint(files, "x");
  for (const std::string& key : checkpoint.keys())
    may_refuse([&] { read_ends(checkpoint.find(key).value_or(Array{.shape = {0}})); });
}

void fuzz_hdf5(std::string_view bytes) {
  const std::string path = file_holding(bytes);
  run_command({"diff", path, path});
  run_model(bytes);
}

void fuzz_report(const io::Bytes& bytes) {
  const RunReport result = reports::read_json_report(bytes.text(), "x");
  for (const auto render : {reports::json_report, reports::html_report, reports::junit_report,
                            reports::markdown_report})
    render(result);
  reports::text_report(result, {});
}

// Flags' values and the sums in symbolic sizes, a line each.
void fuzz_words(const io::Bytes& bytes) {
  const std::string_view text = bytes.text();
  may_refuse([&] { api::parse_shape(text); });
  may_refuse([&] { api::parse_range(text); });
  may_refuse([&] { api::parse_dimension(text); });
  may_refuse([&] { api::parse_memory(text); });
  may_refuse([&] { api::parse_loss_scale(text); });
  if (const std::string word = shell_word(text); printable(word) != word)
    throw std::logic_error("a shell word is unfit to print");
  const std::vector<std::string_view> views = words_of(text, "\n");
  const std::vector<std::string> lines(views.begin(), views.end());
  did_you_mean(text.substr(0, text.find('\n')), lines);
  Graph graph{.values = {{.shape = Dimensions()}}, .main = {.inputs = {0}}};
  Dimensions dimensions;
  for (const std::string& line : lines) dimensions.push_back({std::nullopt, line});
  graph.values[0].shape = dimensions;
  Symbols symbols(graph);
  for (const std::string& line : lines) symbols.before(line, symbols.resolve(line, 16));
}

}  // namespace

const std::map<std::string, FuzzTarget>& fuzz_targets() {
  static const std::map<std::string, FuzzTarget> targets{
      {"checkpoint", parser<fuzz_checkpoint>},
      {"hdf5", fuzz_hdf5},
      {"npy", parser<fuzz_npy>},
      {"npz", parser<fuzz_npz>},
      {"onnx", run_model},
      {"polygraphy", parser<fuzz_polygraphy>},
      {"report", parser<fuzz_report>},
      {"safetensors", parser<fuzz_safetensors>},
      {"tensorflow", run_model},
      {"tensorproto", parser<fuzz_tensorproto>},
      {"words", parser<fuzz_words>},
  };
  return targets;
}

}  // namespace opdiff::test
