#pragma once

// Runs opdiff as a user does, on files in a scratch folder.

#include <doctest/doctest.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tensor/named_array.h"
#include "test/support/model.h"

namespace opdiff::test {

using Json = nlohmann::json;
using Words = std::vector<std::string>;

class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string path(const std::string& name) const { return folder_ / name; }
  // Gives the file's path.
  std::string write(const std::string& name, const std::string& content) const;

 private:
  std::filesystem::path folder_;
};

std::string read_file(const std::filesystem::path& path);

// In the checkout, or in the bundle that OPDIFF_BUNDLE names.
std::string project_file(const std::string& name);

struct Outcome {
  int exit;
  std::string out;
  std::string error;
  Json report;
  std::map<std::string, Array> saved;  // the reference's outputs

  // Ignores where lines were wrapped.
  bool says(const std::string& phrase) const;
  // "overflow in gram", or the verdict if there is no culprit.
  std::string blame() const;
  // Each reads "harmless overflow in mask".
  Words findings() const;
  const Json& op(const std::string& name) const;
  // Of an op's first output.
  double target_max(const std::string& name) const;
  std::vector<double> values(const std::string& output) const {
    return saved.at(output).values<double>();
  }
};

Outcome call(const Words& arguments);
// Any command, with its JSON as the report and its text as `error`.
Outcome with_json(Words arguments);
// `opdiff run`, which also asks for the JSON and the outputs. The default target is the emulation.
Outcome run_file(const std::string& model, const Words& flags = {});
Outcome run(const Model& model, const NamedArrays& inputs, Words flags = {}, int opset = 18);

inline Words fp16(Words more = {}) {
  more.insert(more.end(), {"--precision", "fp16"});
  return more;
}

// Checks the exit code and a phrase of the text, and shows the text if either is wrong.
void expect(const Outcome& outcome, int exit, const std::string& phrase);

// Every key of a released report in test/data, at any depth, is in `now` with the same kind of
// value.
void check_keeps_keys(const std::string& released, const Json& now);

}  // namespace opdiff::test
