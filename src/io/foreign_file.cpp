#include "io/foreign_file.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <optional>

#include "core/error.h"
#include "core/text.h"
#include "io/tensors/npy.h"
#include "io/tensors/npz.h"
#include "io/tensors/safetensors.h"
#include "io/unicode.h"

namespace opdiff::io {
namespace {

using namespace std::string_view_literals;

struct Foreign {
  std::string_view what;
  std::string_view as_model;
  std::string_view as_tensors;
};

constexpr std::string_view export_torch =
    "Load it in Python, and give the module to opdiff.check or export it with torch.onnx.export";
constexpr std::string_view save_numpy = "Load it in Python, and save the tensors with numpy.savez";
constexpr std::string_view give_source =
    "Give the ONNX or TensorFlow model that it was made from, and its results with --recorded";
constexpr std::string_view give_inputs = "Save the model's inputs with numpy.savez";
constexpr std::string_view unpack_first = "Unpack it, and give the file or the folder inside";
constexpr std::string_view give_after_flag =
    "Give the graph as the model, and tensors with --inputs or --recorded";

constexpr Foreign pickle_file{
    "a pickle, which opdiff never loads", export_torch,
    "Save the tensors with numpy.savez, or with Polygraphy 0.27 or later"};
constexpr Foreign torch_file{"a PyTorch checkpoint, which is a pickle and is never loaded",
                             export_torch, save_numpy};
constexpr Foreign keras_file{
    "a Keras model",
    "The opdiff command of the Python package reads it, if TensorFlow is installed. Or load it in "
    "Python, and give it to opdiff.check or write a SavedModel with model.export",
    give_inputs};
constexpr Foreign tflite_file{
    "a TensorFlow Lite model, whose ops opdiff does not read",
    "Give the SavedModel or the Keras model that it was converted from, and the interpreter's "
    "results with --recorded",
    give_inputs};
constexpr Foreign engine_file{"a TensorRT engine", give_source, give_inputs};
constexpr Foreign packed_file{"a compressed file or an archive", unpack_first, unpack_first};
constexpr Foreign picture_file{"a picture", give_after_flag,
                               "Prepare it as the model expects, and save that with numpy.save"};
constexpr Foreign tensors_file{"a file of tensors, which holds no graph", give_after_flag, ""};
constexpr Foreign table_file{
    "CSV, or another table of numbers as text, which gives no shape or type", give_after_flag,
    "Load it with numpy.loadtxt, give it the input's shape, and save it with numpy.save"};
constexpr Foreign onnx_text_file{
    "an ONNX model in a text form",
    "Load it with onnx.load, and save it with onnx.save under a name that ends in .onnx",
    give_inputs};

struct Signature {
  size_t offset;
  std::string_view bytes;
  Foreign file;
};

constexpr std::array signatures{
    // The number that torch.save wrote first, before PyTorch 1.6.
    Signature{2, "\x8a\x0a\x6c\xfc\x9c\x46", torch_file},
    Signature{0, "ftrt", engine_file},
    Signature{0, "ptrt", engine_file},
    Signature{4, "TFL3", tflite_file},
    Signature{4, "ORTM", {"a model in ONNX Runtime's own format", give_source, give_inputs}},
    Signature{0, "GGUF", {"a GGUF file, which holds no graph", export_torch, save_numpy}},
    Signature{0, "\x1f\x8b\x08", packed_file},
    Signature{0, "\xfd\x37zXZ\0"sv, packed_file},
    Signature{0, "\x28\xb5\x2f\xfd", packed_file},
    Signature{4, "1AY&SY", packed_file},
    Signature{257, "ustar\0"sv, packed_file},
    Signature{257, "ustar  \0"sv, packed_file},
    Signature{0, "\x89PNG", picture_file},
    Signature{0, "\xff\xd8\xff", picture_file},
};

// Its entries' names stand unpacked in the archive, the directory at its end.
Foreign kind_of_zip(std::string_view text) {
  const std::string_view directory = text.substr(text.size() - std::min(text.size(), 1UL << 22));
  const auto lists = [&](std::string_view name) {
    return directory.find(name) != std::string_view::npos;
  };
  if (lists("/constants.pkl") || lists("/archive_format") || lists("serialized_exported_program"))
    return {"a PyTorch program", export_torch, give_inputs};
  if (lists("/data.pkl")) return torch_file;
  if (lists("model.weights.h5")) return keras_file;
  return {"a zip archive", unpack_first, unpack_first};
}

// The first entry's name follows 30 bytes of fields.
bool is_npz(std::string_view text) {
  if (text.size() < 30) return true;
  const size_t length = static_cast<uint8_t>(text[26]) | static_cast<uint8_t>(text[27]) << 8;
  return text.size() < 30 + length || text.substr(30, length).ends_with(".npy");
}

// ONNX's own syntax, protobuf's text and JSON all begin with this field, after their brackets.
bool is_onnx_text(std::string_view text) {
  const std::vector<std::string_view> words = words_of(text, " \t\r\n<{\":");
  return !words.empty() && is_among("ir_version irVersion", words[0]);
}

// The first line may be a heading, and a column may hold labels.
bool is_table(std::string_view text) {
  const auto is_binary = [](unsigned char x) { return x < ' ' && std::isspace(x) == 0; };
  const std::vector<std::string_view> lines = words_of(text, "\r\n");
  if (lines.empty() || std::ranges::any_of(text, is_binary) ||
      text.find_first_of("[{<") != std::string_view::npos)
    return false;
  const std::vector<std::string_view> cells = words_of(lines[lines.size() > 1 ? 1 : 0], ",; \t\"");
  const auto is_number = [](std::string_view cell) {
    double value = 0;
    return std::from_chars(cell.begin(), cell.end(), value).ptr == cell.end();
  };
  return !cells.empty() && 2 * std::ranges::count_if(cells, is_number) >= std::ssize(cells);
}

std::optional<Foreign> recognise(const Bytes& bytes) {
  const std::string_view text = bytes.text();
  if (is_npy(bytes) || (is_zip(bytes) && is_npz(text)) || is_safetensors(bytes))
    return tensors_file;
  if (is_zip(bytes)) return kind_of_zip(text);
  for (const auto& [offset, signature, file] : signatures) {
    if (text.size() >= offset && text.substr(offset).starts_with(signature)) return file;
  }
  if (text.size() > 2 && text[0] == '\x80' && text[1] >= 2 && text[1] <= 5) return pickle_file;
  constexpr size_t telling_bytes = size_t{1} << 16;
  const Bytes start = without_byte_order_mark({bytes.data, std::min(bytes.size, telling_bytes)});
  if (is_onnx_text(start.text())) return onnx_text_file;
  if (is_table(start.text())) return table_file;
  return std::nullopt;
}

}  // namespace

void refuse_stand_in(const std::string& path, const Bytes& bytes) {
  if (bytes.text().starts_with("version https://git-lfs")) {
    throw InputError("{} is a Git LFS pointer, not the file itself. Fetch that with `git lfs pull`",
                     path);
  }
  const std::string start = lowercase(bytes.text().substr(0, 64));
  const size_t first = std::min(start.find_first_not_of(" \r\n"), start.size());
  if (start.substr(first).starts_with("<!doctype html") || start.substr(first).starts_with("<html"))
    throw InputError("{} is a web page. Download the file itself, from its raw link", path);
}

void refuse_foreign_model(const std::string& path, const Bytes& bytes) {
  refuse_stand_in(path, bytes);
  if (const std::optional<Foreign> file = recognise(bytes))
    throw InputError("{} is {}. {}", path, file->what, file->as_model);
}

void refuse_foreign_tensors(const std::string& path, const Bytes& bytes) {
  refuse_stand_in(path, bytes);
  const std::optional<Foreign> file = recognise(bytes);
  if (file && !file->as_tensors.empty())
    throw InputError("{} is {}. {}", path, file->what, file->as_tensors);
}

}  // namespace opdiff::io
