#include "import/tensorflow/variables/checkpoint.h"

#include <cstring>
#include <filesystem>

#include "core/error.h"
#include "import/tensorflow/model_file.h"
#include "import/tensorflow/types.h"
#include "io/wire.h"

namespace opdiff::tf {
namespace {

namespace fs = std::filesystem;

constexpr size_t footer_size = 48;
constexpr std::string_view table_magic = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";

using Records = std::vector<std::pair<std::string, std::string_view>>;

// Takes a block's place in the table from the front of `handle`.
std::string_view take_block(std::string_view& handle, std::string_view table) {
  io::take_bytes(table, io::take_varint(handle));
  const std::string_view block = io::take_bytes(table, io::take_varint(handle));
  if (io::take_bytes(table, 1)[0] != 0) throw InputError("it is compressed");
  return block;
}

// Each key is written as what it does not share with the one before. A list of restart points,
// which only a search needs, ends the block.
Records records_of(std::string_view block) {
  uint32_t restarts = 0;
  if (block.size() >= sizeof restarts) {
    std::memcpy(&restarts, &block[block.size() - sizeof restarts], sizeof restarts);
  }
  const uint64_t trailer = (uint64_t{restarts} + 1) * sizeof restarts;
  if (trailer > block.size()) throw InputError("it is damaged");
  block.remove_suffix(trailer);
  Records records;
  std::string key;
  while (!block.empty()) {
    const uint64_t shared = io::take_varint(block);
    const uint64_t own = io::take_varint(block);
    const uint64_t size = io::take_varint(block);
    if (shared > key.size()) throw InputError("it is damaged");
    key.resize(shared);
    key += io::take_bytes(block, own);
    records.emplace_back(key, io::take_bytes(block, size));
  }
  return records;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

}  // namespace

std::string checkpoint_prefix(const std::string& path) {
  std::vector<std::string> prefixes{path, fs::path(path) / "variables" / "variables",
                                    fs::path(path) / "variables"};
  if (is_file(path)) prefixes.push_back(fs::path(path).replace_extension());
  if (const fs::path state = fs::path(path) / "checkpoint"; is_file(state)) {
    // The path in it may be that of the machine which trained.
    const fs::path latest = parse_checkpoint_state(io::map_file(state));
    prefixes.push_back(path / latest.filename());
  }
  for (const std::string& prefix : prefixes) {
    if (is_file(prefix + ".index")) return prefix;
  }
  if (is_file(path) && io::map_file(path).text().ends_with(table_magic)) {
    throw InputError(
        "--checkpoint {} is in the one-file format of TensorFlow 0.11; restore it and save it "
        "again",
        path);
  }
  throw InputError("--checkpoint {0}: there is no {0}.index", path);
}

Checkpoint::Checkpoint(io::ModelFiles& files, std::string prefix)
    : files_(&files), prefix_(std::move(prefix)) {
  const io::Bytes index = files.open(prefix_ + ".index");
  try {
    read_index(index.text());
  } catch (const InputError& error) {
    throw InputError("{}.index: {}", prefix_, error.what());
  }
}

void Checkpoint::read_index(std::string_view table) {
  if (table.size() < footer_size || !table.ends_with(table_magic)) {
    throw InputError("it is cut short, or no checkpoint's index");
  }
  std::string_view footer = table.substr(table.size() - footer_size);
  take_block(footer, table);
  for (auto [last_key, handle] : records_of(take_block(footer, table))) {
    for (const auto& [key, value] : records_of(take_block(handle, table))) {
      google::protobuf::Message* message = &header_;
      if (!key.empty()) message = &entries_[key];
      if (!message->ParseFromArray(value.data(), static_cast<int>(value.size()))) {
        throw InputError("it is damaged");
      }
    }
  }
  if (header_.endianness() != 0) throw InputError("it was written on a big-endian machine");
}

std::optional<Array> Checkpoint::find(const std::string& key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return std::nullopt;
  const BundleEntryProto& entry = found->second;
  if (!entry.slices().empty()) throw UnsupportedError("a partitioned variable");
  const DType dtype = dtype_from_code(entry.dtype());
  const Shape shape = sizes_of(entry.shape());
  const std::string name =
      fmt::format("{}.data-{:05}-of-{:05}", prefix_, entry.shard_id(), header_.num_shards());
  const io::Bytes shard = files_->open(name);
  if (entry.offset() > shard.size || entry.size() > shard.size - entry.offset()) {
    throw InputError("{} is cut short: it has {} bytes, and \"{}\" lies beyond", name, shard.size,
                     key);
  }
  if (checked_bytes(shape, dtype) != static_cast<int64_t>(entry.size())) {
    throw InputError("{}.index gives \"{}\" shape {} but {} bytes", prefix_, key, to_string(shape),
                     entry.size());
  }
  return adopt_array(dtype, shape, shard.from(entry.offset()));
}

std::vector<std::string> Checkpoint::keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, entry] : entries_) keys.push_back(key);
  return keys;
}

}  // namespace opdiff::tf
