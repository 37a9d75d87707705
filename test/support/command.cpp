#include "test/support/command.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "cli/app.h"
#include "io/tensors/npz.h"

namespace opdiff::test {

namespace fs = std::filesystem;

namespace {

void check_keys_below(const Json& old, const Json& now, const std::string& path) {
  INFO(path);
  REQUIRE((old.is_number() ? now.is_number() : old.type() == now.type()));
  if (old.is_array() && !old.empty()) check_keys_below(old.at(0), now.at(0), path + "[0]");
  if (!old.is_object()) return;
  for (const auto& item : old.items())
    check_keys_below(item.value(), now.at(item.key()), path + '.' + item.key());
}

}  // namespace

Scratch::Scratch() {
  std::string name = fs::temp_directory_path() / "opdiff-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("no scratch folder");
  folder_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::string Scratch::write(const std::string& name, const std::string& content) const {
  fs::create_directories((folder_ / name).parent_path());
  std::ofstream(path(name), std::ios::binary) << content;
  return path(name);
}

std::string read_file(const fs::path& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

std::string project_file(const std::string& name) {
  const char* bundle = std::getenv("OPDIFF_BUNDLE");
  return fs::path(bundle != nullptr ? bundle : OPDIFF_ROOT) / name;
}

bool Outcome::says(const std::string& phrase) const {
  std::istringstream words(out + error);
  std::string text;
  for (std::string word; words >> word;) text += word + ' ';
  return text.find(phrase) != std::string::npos;
}

std::string Outcome::blame() const {
  if (report.is_null()) return error;
  const Json& culprit = report.at("culprit");
  if (culprit.is_null()) return report.at("verdict");
  return culprit.at("cause").get<std::string>() + " in " + culprit.at("op").get<std::string>();
}

Words Outcome::findings() const {
  Words lines;
  for (const Json& finding : report.at("findings")) {
    const auto text = [&](const char* key) { return finding.at(key).get<std::string>(); };
    lines.push_back(text("effect") + ' ' + text("cause") + " in " + text("op"));
  }
  return lines;
}

const Json& Outcome::op(const std::string& name) const {
  for (const Json& op : report.at("ops")) {
    if (op.at("name") == name) return op;
  }
  throw std::runtime_error("the report has no op " + name);
}

double Outcome::target_max(const std::string& name) const {
  return op(name).at("outputs").at(0).at("target").at("max");
}

Outcome call(const Words& arguments) {
  std::ostringstream out;
  std::ostringstream error;
  const int exit = cli::run_app(arguments, {{&out}, {&error}});
  return {exit, out.str(), error.str()};
}

Outcome with_json(Words arguments) {
  arguments.insert(arguments.end(), {"--json", "-"});
  Outcome outcome = call(arguments);
  if (!outcome.out.empty()) outcome.report = Json::parse(outcome.out);
  return outcome;
}

Outcome run_file(const std::string& model, const Words& flags) {
  const Scratch scratch;
  const std::string json = scratch.path("report.json");
  const std::string saved = scratch.path("outputs.npz");
  Words arguments{"run", model, "--json", json, "--save-outputs", saved, "--target", "emulated"};
  arguments.insert(arguments.end(), flags.begin(), flags.end());
  Outcome outcome = call(arguments);
  if (fs::exists(json)) outcome.report = Json::parse(read_file(json));
  if (!fs::exists(saved)) return outcome;
  for (const NamedArray& tensor : io::parse_npz(io::map_file(saved), saved, INT64_MAX)) {
    outcome.saved[tensor.name] = tensor.array;
  }
  return outcome;
}

Outcome run(const Model& model, const NamedArrays& inputs, Words flags, int opset) {
  const Scratch scratch;
  if (!inputs.empty()) {
    flags.insert(flags.end(), {"--inputs", scratch.write("inputs.npz", io::format_npz(inputs))});
  }
  return run_file(scratch.write("model.onnx", model.bytes(opset)), flags);
}

void expect(const Outcome& outcome, int exit, const std::string& phrase) {
  INFO(outcome.out, outcome.error, "\nshould say: ", phrase);
  CHECK(outcome.exit == exit);
  CHECK(outcome.says(phrase));
}

void check_keeps_keys(const std::string& released, const Json& now) {
  check_keys_below(Json::parse(read_file(project_file("test/data/" + released))), now, released);
}

}  // namespace opdiff::test
