#include "api/fixed_files.h"

#include <cstring>
#include <filesystem>
#include <fstream>

#include "api/model.h"
#include "api/options/arguments.h"

namespace opdiff::api {

void FixedFiles::write(const std::function<void(const Destination&)>& write_to,
                       Destinations& destinations) {
  std::ofstream model(model_.path(), std::ios::binary);
  std::ofstream data;
  const auto open_data = [&]() -> std::ostream& {
    if (!data_) {
      destinations.add(path_ + ".data");
      data_.emplace(io::OutputFile(path_ + ".data"));
    }
    data.open(data_->path(), std::ios::binary);
    return data;
  };
  write_to({name(), &model, open_data});
  if (!model.flush() || (data.is_open() && !data.flush()))
    throw InputError("cannot write {}: {}", path_, std::strerror(errno));
}

Model FixedFiles::read_back() const {
  trace::CarriedModel carried{{{name(), io::map_file(model_.path())}}, name()};
  if (data_) carried.files[name() + ".data"] = io::map_file(data_->path());
  return Model(std::make_shared<Model::Contents>(
      Model::Contents{.path = path_, .file = import_carried(std::move(carried))}));
}

std::vector<std::string> FixedFiles::publish() const {
  if (data_) data_->publish();
  model_.publish();
  return data_ ? std::vector{path_, path_ + ".data"} : std::vector{path_};
}

std::string FixedFiles::name() const { return std::filesystem::path(path_).filename(); }

RunOptions quietly(RunOptions options) {
  options.trace = options.save_outputs = "";
  options.trace_tensors = options.break_at = {};
  options.break_at_culprit = false;
  return options;
}

RunOptions options_for_verifying(RunOptions options, const Model& original, const std::string& file,
                                 const std::vector<std::string>& outputs) {
  options.arguments =
      without(std::move(options.arguments), "--precision --policy --keep-fp32 --recorded");
  for (Argument& argument : options.arguments) {
    if (argument.flag.empty()) argument.value = file;
  }
  if (!options.arguments.empty()) options.arguments.push_back({"--reference", original.name()});
  options.original = original;
  options.outputs = outputs;
  options.precision.reset();
  options.policy.reset();
  options.keep_fp32.clear();
  return options;
}

}  // namespace opdiff::api
