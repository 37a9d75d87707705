#include "api/inputs/tensor_sets.h"

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "core/text.h"
#include "import/onnx/tensors.h"
#include "io/foreign_file.h"
#include "io/tensors/npy.h"
#include "io/tensors/npz.h"
#include "io/tensors/polygraphy.h"
#include "io/tensors/tensor_file.h"
#include "opdiff/files.h"
#include "tensor/borrowing.h"
#include "tools/trace/reader.h"

namespace opdiff::api {
namespace {

namespace fs = std::filesystem;
using Entries = std::vector<fs::path>;

// A folder of ONNX's test cases holds folders of sets.
constexpr int deepest_sets = 2;

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

// Less the hidden ones, and with 2 before 10.
Entries entries_in(const fs::path& folder) {
  Entries paths;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!entry.path().filename().string().starts_with('.')) paths.push_back(entry.path());
  }
  if (error) throw InputError("cannot read {}: {}", folder.string(), error.message());
  std::ranges::sort(paths, [](const fs::path& a, const fs::path& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return paths;
}

class SetOpener {
 public:
  SetOpener(std::string target, const SetRequest& request)
      : target_(std::move(target)), request_(request) {}

  TensorSets open(const std::string& path, int depth) const {
    if (is_folder(path)) return open_folder(path, depth);
    TensorSets sets = open_file(path);
    for (TensorSet& set : sets) set.files = {path};
    return sets;
  }

 private:
  TensorSet set_of(const std::string& label, std::function<NamedArrays()> read) const {
    return {label, [label, target = target_, read = std::move(read)] {
              TensorFile file{label, target, read()};
              if (file.tensors.empty()) throw InputError("{} holds no tensors", label);
              return file;
            }};
  }

  TensorSets open_file(const std::string& path) const {
    if (const auto reader = trace::Reader::open(path, request_.most_bytes))
      return open_trace(path, reader);
    const io::Bytes bytes = io::map_file(path);
    const std::optional<RawTensor> raw = raw_tensor(path);
    // Bare numbers can begin like JSON, a pickle or a TensorProto, so they are the last resort.
    const bool may_be_raw = raw && raw->fits(bytes) && !io::is_zip(bytes) && !io::is_npy(bytes);
    try {
      TensorSets sets = open_formatted(path, bytes, may_be_raw);
      if (!sets.empty()) return sets;
    } catch (const InputError&) {
      if (!may_be_raw) throw;
    }
    if (raw && bytes.size > 0)
      return {set_of(path, [=] { return NamedArrays{{"", raw->read(path, bytes)}}; })};
    throw InputError(
        "{} is {}; expected NumPy's .npy or .npz, HDF5, safetensors, a TensorProto, Polygraphy's "
        "JSON, or raw elements as NAME=FILE",
        path, bytes.size == 0 ? "empty" : "in an unknown format");
  }

  // None if the format is unknown. Unless it is `eager`, a damaged file fails only in its turn.
  TensorSets open_formatted(const std::string& path, const io::Bytes& bytes, bool eager) const {
    io::refuse_foreign_tensors(path, bytes);
    if (io::holds_one_set(bytes)) {
      const TensorSet set = set_of(path, [=, request = request_] {
        NamedArrays tensors = io::read_tensors(path, bytes, request.most_bytes);
        if (request.results && request.graph != nullptr && io::is_npy(bytes))
          tensors[0].name = fs::path(path).stem();
        return tensors;
      });
      if (eager) set.read();
      return {set};
    }
    if (io::is_json(bytes)) return open_polygraphy(path, bytes);
    if (!onnx::is_tensor(bytes)) return {};
    return {
        set_of(path, [tensor = onnx::read_tensor(path, bytes)] { return NamedArrays{tensor}; })};
  }

  // With no NAME, only the ending tells raw elements from a wrong file.
  std::optional<RawTensor> raw_tensor(const fs::path& path) const {
    if (request_.graph == nullptr) return std::nullopt;
    const Graph& graph = *request_.graph;
    std::optional<ValueId> id = graph.find_loosely(target_);
    const bool is_raw = is_among(".bin .dat .raw", lowercase(path.extension().string()));
    if (target_.empty()) {
      const ValueIds inputs = positional_inputs(graph);
      id = is_raw && !request_.results && inputs.size() == 1 ? std::optional(inputs[0])
                                                             : std::nullopt;
    } else if (!id && is_raw) {
      id = find_value(graph, target_, request_.results ? "--recorded" : "--inputs");
    }
    return id ? std::optional(RawTensor(graph, *id, request_.shapes)) : std::nullopt;
  }

  TensorSets open_trace(const std::string& path,
                        const std::shared_ptr<const trace::Reader>& reader) const {
    TensorSets sets;
    const size_t count = reader->samples();
    for (size_t sample = 0; sample < count; ++sample) {
      const std::string label = count == 1 ? path : fmt::format("{}[{}]", path, sample);
      const char* group = request_.results ? "target" : "inputs";
      sets.push_back({label, [=, target = target_] {
                        return TensorFile{label, target, reader->tensors(sample, group), true};
                      }});
    }
    if (sets.empty()) throw InputError("{} holds no samples", path);
    return sets;
  }

  // In a file of results, NAME picks the runner.
  TensorSets open_polygraphy(const std::string& path, const io::Bytes& bytes) const {
    std::vector<io::PolygraphyRunner> runners =
        io::parse_polygraphy(bytes, path, request_.most_bytes);
    const bool of_results = !runners.empty() && !runners[0].name.empty();
    if (of_results && request_.results) keep_one_runner(path, runners);
    if (runners.empty() || runners[0].samples.empty())
      throw InputError("{} holds no tensors", path);
    const SetOpener opener(of_results && request_.results ? "" : target_, request_);
    TensorSets sets;
    for (const NamedArrays& sample : runners[0].samples) {
      const bool several = runners[0].samples.size() > 1;
      sets.push_back(opener.set_of(several ? fmt::format("{}[{}]", path, sets.size()) : path,
                                   [sample] { return sample; }));
    }
    return sets;
  }

  void keep_one_runner(const std::string& path, std::vector<io::PolygraphyRunner>& runners) const {
    std::vector<std::string> names;
    for (const io::PolygraphyRunner& runner : runners) names.push_back(runner.name);
    std::erase_if(runners, [&](const auto& runner) { return !runner.name.starts_with(target_); });
    if (runners.size() == 1) return;
    throw InputError("{} holds the results of {}; pick one by the start of its name, as in {}",
                     path, listed(names),
                     shell_word(names[0].substr(0, names[0].find('-')) + '=' + path));
  }

  bool is_one_tensor(const fs::path& path) const {
    const std::string ending = lowercase(path.extension().string());
    const bool wanted = path.filename().string().starts_with(request_.results ? "output" : "input");
    return ending == ".npy" || ending == ".tensorproto" || (ending == ".pb" && wanted);
  }

  void find_tensor_files(const fs::path& folder, Entries& files) const {
    for (const fs::path& path : entries_in(folder)) {
      std::error_code ignored;
      // A pipe among them would never end.
      if (!is_folder(path) && !fs::is_other(path, ignored) && is_one_tensor(path))
        files.push_back(path);
      if (is_folder(path) && !fs::is_symlink(path, ignored)) find_tensor_files(path, files);
    }
  }

  static NamedArray named_by_place(const fs::path& file, const fs::path& folder) {
    return {file.lexically_relative(folder).replace_extension(), {}, true};
  }

  TensorSet one_set(const fs::path& folder, const Entries& files) const {
    TensorSet set = set_of(folder, [=] {
      NamedArrays tensors;
      for (const fs::path& file : files) {
        const io::Bytes bytes = io::map_file(file);
        io::refuse_stand_in(file, bytes);
        const bool is_npy = lowercase(file.extension().string()) == ".npy";
        tensors.push_back(is_npy ? named_by_place(file, folder) : onnx::read_tensor(file, bytes));
        if (is_npy) tensors.back().array = io::parse_npy(bytes, file);
      }
      return tensors;
    });
    set.files.assign(files.begin(), files.end());
    return set;
  }

  // Whether each file is a sample of one tensor: their names say nothing, and that tensor is known.
  bool are_samples(const fs::path& folder, const Entries& files) const {
    if (request_.graph == nullptr || files.empty()) return false;
    const Graph& graph = *request_.graph;
    const auto is_nameless = [&](const fs::path& file) {
      const NamedArray named = named_by_place(file, folder);
      return lowercase(file.extension().string()) == ".npy" &&
             !file.lexically_relative(folder).has_parent_path() && !find_named(graph, named) &&
             sequence_of_item(graph, named.name) == no_value;
    };
    return std::ranges::all_of(files, is_nameless) &&
           (!target_.empty() || (!request_.results && positional_inputs(graph).size() == 1));
  }

  // A folder inside it is either a scope in the names, as in dense/MatMul.npy, or a sample.
  TensorSets open_folder(const fs::path& folder, int depth) const {
    Entries files;
    find_tensor_files(folder, files);
    const auto belongs = [&](const fs::path& file) {
      if (!file.lexically_relative(folder).has_parent_path()) return true;
      return lowercase(file.extension().string()) == ".npy" &&
             (request_.graph == nullptr ||
              find_named(*request_.graph, named_by_place(file, folder)));
    };
    TensorSets sets;
    if (are_samples(folder, files)) {
      for (const fs::path& file : files) sets.push_back(open(file, depth + 1).at(0));
      return sets;
    }
    if (std::ranges::any_of(files, belongs)) return {one_set(folder, files)};
    for (const fs::path& path : depth < deepest_sets ? entries_in(folder) : Entries()) {
      std::error_code ignored;
      const bool is_set =
          !fs::is_other(path, ignored) &&
          is_among(".npz .h5 .hdf5 .safetensors .json", lowercase(path.extension().string()));
      if (!is_folder(path) && !is_set) continue;
      for (TensorSet& set : open(path, depth + 1)) sets.push_back(std::move(set));
    }
    if (sets.empty() && depth == 0)
      throw InputError("the folder {} holds no tensors", folder.string());
    return sets;
  }

  std::string target_;
  SetRequest request_;
};

}  // namespace

// Both a name and a path may hold "=", so the split is the first that leaves a file that exists.
TensorPath tensor_path_in(const std::string& argument) {
  size_t cut = is_present(argument) ? std::string::npos : argument.find('=');
  for (size_t at = cut; at != std::string::npos; at = argument.find('=', at + 1)) {
    if (!is_present(argument.substr(at + 1))) continue;
    cut = at;
    break;
  }
  if (cut == std::string::npos) return {argument};
  return {argument.substr(cut + 1), argument.substr(0, cut)};
}

TensorSets open_sets(const TensorSource& source, const SetRequest& request) {
  if (const auto* given = std::get_if<TensorPath>(&source))
    return SetOpener(given->name, request).open(given->path, 0);
  const auto& given = std::get<TensorsInMemory>(source);
  const auto borrow = [given] {
    TensorFile file{.path = given.label, .is_capture = given.may_cut};
    for (const auto& [name, tensor] : given.tensors)
      file.tensors.push_back({name, borrow_array(tensor)});
    return file;
  };
  return {{given.label, borrow}};
}

}  // namespace opdiff::api

bool opdiff::holds_tensors(const std::string& path) {
  using namespace api;
  if (is_folder(path))
    return !is_present(path + "/saved_model.pb") && !is_present(path + "/saved_model.pbtxt");
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored))
    return !is_present(path) && path.find('=') != std::string::npos;
  const io::Bytes bytes = io::map_file(path);
  return io::holds_one_set(bytes) || io::is_json(bytes) || path.ends_with(".tensorproto");
}
