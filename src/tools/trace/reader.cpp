#include "tools/trace/reader.h"

#include <filesystem>

#include "core/error.h"

namespace opdiff::trace {
namespace {

std::string sample_group(size_t sample) { return fmt::format("samples/{}/", sample); }

}  // namespace

Reader::Reader(std::unique_ptr<io::Hdf5Reader> file) : file_(std::move(file)) {
  const int64_t version = integer("opdiff_format");
  if (version >= 1 && version <= format_version) return;
  throw InputError(
      "{} has version {} of opdiff's format, and this opdiff reads up to {}; upgrade it",
      file_->path(), version, format_version);
}

std::shared_ptr<const Reader> Reader::open(const std::string& path, int64_t most_bytes) {
  // A look into a pipe would use it up.
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored) || !io::is_hdf5(io::map_file(path)))
    return nullptr;
  auto file = std::make_unique<io::Hdf5Reader>(path, most_bytes);
  if (!file->has("opdiff_format")) return nullptr;
  return std::make_shared<Reader>(Reader(std::move(file)));
}

std::string Reader::text(const std::string& dataset) const {
  const io::Texts texts = file_->texts(dataset);
  if (texts.size() != 1) throw InputError("\"{}\" in {} is not one text", dataset, file_->path());
  return texts[0];
}

int64_t Reader::integer(const std::string& dataset) const {
  const Array array = file_->array(dataset);
  if (array.size() != 1) throw InputError("\"{}\" in {} is not one number", dataset, file_->path());
  return array.at<int64_t>(0);
}

std::string Reader::unescaped(const std::string& link) const {
  const std::optional<std::string> name = name_in_link(link);
  if (!name)
    throw InputError("the name \"{}\" in {} has an \"@\" for \"%40\"", link, file_->path());
  return *name;
}

CarriedModel Reader::carried_model(const std::string& group) const {
  CarriedModel model{.path = unescaped(text(group + "/path"))};
  for (const std::string& link : file_->datasets(group + "/files")) {
    const Array bytes = file_->array(fmt::format("{}/files/{}", group, link));
    model.files[unescaped(link)] = {bytes.data, static_cast<size_t>(bytes.bytes())};
  }
  if (file_->has(group + "/checkpoint")) model.checkpoint = unescaped(text(group + "/checkpoint"));
  return model;
}

Capture Reader::capture() const {
  Capture capture{carried_model("model")};
  if (file_->has("original/path")) capture.original = carried_model("original");
  if (file_->has("arguments")) capture.arguments = file_->texts("arguments");
  if (file_->has("environment")) capture.environment = file_->texts("environment");
  capture.recorded = file_->has("recorded") && integer("recorded") != 0;
  return capture;
}

size_t Reader::samples() const {
  size_t count = 0;
  while (!file_->datasets(fmt::format("samples/{}", count)).empty()) ++count;
  return count;
}

NamedArrays Reader::tensors(size_t sample, const std::string& group) const {
  const std::string path = sample_group(sample) + group;
  NamedArrays tensors;
  io::Texts datasets;
  for (const std::string& link : file_->datasets(path)) {
    const std::optional<std::string> name = name_in_link(link);
    if (!name) continue;
    tensors.push_back({*name});
    datasets.push_back(fmt::format("{}/{}", path, link));
  }
  for (size_t at = 0; const Array& array : file_->arrays(datasets)) tensors[at++].array = array;
  return tensors;
}

std::string Reader::report() const {
  if (file_->has("report")) return text("report");
  throw InputError("{} is a capture, which holds no report yet; `opdiff run` takes it",
                   file_->path());
}

bool Reader::has_statistics() const { return file_->has("samples/0/statistics/name"); }

std::vector<KnownTensor> Reader::statistics(size_t sample) const {
  const std::string group = sample_group(sample) + "statistics/";
  if (!file_->has(group + "name")) return {};
  const io::Texts names = file_->texts(group + "name");
  const auto whole = [&](auto column) {
    if (std::ssize(names) == static_cast<int64_t>(column.size())) return column;
    throw InputError("the columns of \"{}\" in {} differ in length", group, file_->path());
  };
  const auto column = [&](const char* name) { return whole(file_->array(group + name)); };
  const io::Texts ops = whole(file_->texts(group + "op"));
  const io::Texts shapes = whole(file_->texts(group + "shape"));
  const Array digests = column("digest");
  const std::array counts{column("target/finite"), column("target/nan"), column("target/inf"),
                          column("target/zero")};
  const std::array figures{column("target/min"), column("target/max"), column("target/mean")};
  std::vector<KnownTensor> tensors;
  for (int64_t row = 0; row < std::ssize(names); ++row) {
    const Statistics statistics{counts[0].at<int64_t>(row), counts[1].at<int64_t>(row),
                                counts[2].at<int64_t>(row), counts[3].at<int64_t>(row),
                                figures[0].at<double>(row), figures[1].at<double>(row),
                                figures[2].at<double>(row)};
    if (statistics.size() == 0) continue;
    KnownTensor& tensor =
        tensors.emplace_back(KnownTensor{unescaped(names[row]), false, unescaped(ops[row]),
                                         shapes[row], statistics, digests.at<uint64_t>(row)});
    const std::string dataset = sample_group(sample) + "target/" + names[row];
    if (file_->has(dataset)) tensor.values = [this, dataset] { return file_->array(dataset); };
  }
  return tensors;
}

}  // namespace opdiff::trace
