#include "import/onnx/external_data.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "core/error.h"

namespace opdiff::onnx {
namespace {

namespace fs = std::filesystem;

// As many as Linux follows.
constexpr size_t most_links = 40;
// DVC takes two of an MD5's 32 digits for the folder.
constexpr size_t shortest_hash = 30;

fs::path resolved(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path), ignored);
}

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// The path, and each one that its links lead to in turn.
std::vector<fs::path> places_of(const fs::path& model) {
  std::vector<fs::path> places{model};
  std::error_code error;
  while (places.size() <= most_links) {
    const fs::path target = fs::read_symlink(places.back(), error);
    if (error) break;
    places.push_back(places.back().parent_path() / target);
  }
  return places;
}

// The caches of DVC and git-annex keep each file under its hash, in folders of two characters.
// Gives the folder above those.
std::optional<fs::path> store_of(const fs::path& file) {
  fs::path folder = file.parent_path();
  if (folder.filename() == file.filename()) folder = folder.parent_path();
  const fs::path innermost = folder;
  while (folder.filename().string().size() == 2) folder = folder.parent_path();
  const bool is_hash = file.filename().string().size() >= shortest_hash;
  return is_hash && folder != innermost ? std::optional(folder) : std::nullopt;
}

bool belongs_to(const fs::path& model, const fs::path& data) {
  const std::optional<fs::path> store = store_of(data);
  // In a Hugging Face cache both are links into one folder of blobs.
  return is_within(data, resolved(fs::absolute(model).parent_path())) ||
         is_within(data, resolved(model).parent_path()) ||
         (store && store == store_of(resolved(model)));
}

}  // namespace

io::Bytes open_external_data(io::ModelFiles& files, const fs::path& model,
                             const std::string& location) {
  const fs::path beside = model.parent_path() / location;
  if (files.opened().contains(beside)) return files.open(beside);
  if (files.are_carried()) {
    // It lay beside what the model's link led to.
    const auto found = std::ranges::find_if(files.opened(), [&](const auto& file) {
      return file.first != model && file.first.ends_with('/' + location);
    });
    return found == files.opened().end() ? files.open(beside) : found->second;
  }
  std::error_code ignored;
  const std::vector<fs::path> places = places_of(model);
  const auto found = std::ranges::find_if(places, [&](const fs::path& place) {
    return fs::exists(place.parent_path() / location, ignored);
  });
  const fs::path& place = found == places.end() ? model : *found;
  const fs::path path = place.parent_path() / location;
  if (!belongs_to(place, resolved(path)))
    throw InputError("its data, {}, lies outside the model's folder", location);
  if (fs::is_other(path, ignored)) throw InputError("its data, {}, is no ordinary file", location);
  return files.open(path);
}

}  // namespace opdiff::onnx
