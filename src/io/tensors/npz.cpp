#include "io/tensors/npz.h"

#include <zip.h>

#include <array>
#include <cstring>
#include <deque>

#include "core/error.h"
#include "core/file_mapping.h"
#include "core/text.h"
#include "io/tensors/npy.h"

namespace opdiff::io {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Buffer = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

// The archive and the caller each hold a share of the buffer.
Archive open_archive(const Buffer& buffer, int flags) {
  Archive archive(zip_open_from_source(buffer.get(), flags, nullptr), zip_discard);
  if (archive) zip_source_keep(buffer.get());
  return archive;
}

Bytes unpack(zip_t* archive, const zip_stat_t& entry, const std::string& label) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) throw InputError("cannot read {}: {}", label, zip_strerror(archive));
  // The size may be a lie, so memory is touched only as the bytes come.
  constexpr size_t piece = size_t{1} << 20;
  std::string content;
  content.reserve(entry.size + 1);
  for (zip_int64_t read = 1; read > 0;) {
    // Asking for a byte too many reaches the end, where the checksum is tested.
    const size_t done = content.size();
    content.resize(std::min(done + piece, entry.size + 1));
    read = zip_fread(file.get(), &content[done], content.size() - done);
    content.resize(done + std::max<zip_int64_t>(read, 0));
    if (read < 0 || content.size() > entry.size || (read == 0 && done < entry.size))
      throw InputError("cannot read {}: it is damaged", label);
    if (done == 0) check_npy_size(content, entry.size, label);
  }
  return own_bytes(std::move(content));
}

struct Entry : zip_stat_t {
  std::optional<Bytes> in_place;  // of a large one that is not compressed
};

// libzip does not tell where an entry lies, but NumPy writes them one after the other. Moves
// `offset` past the entry, or to the end of the file if it is not there.
std::optional<Bytes> take_entry(const Bytes& file, const zip_stat_t& entry, size_t& offset) {
  constexpr size_t header_size = 30;
  const std::string_view rest = file.text().substr(offset);
  const size_t start = std::exchange(offset, file.size);
  if (rest.size() < header_size || !rest.starts_with("PK\x03\x04")) return std::nullopt;
  std::array<uint16_t, 2> lengths{};  // of its name and of its extra field
  std::memcpy(lengths.data(), &rest[header_size - sizeof lengths], sizeof lengths);
  const size_t skipped = header_size + lengths[0] + lengths[1];
  if (skipped > rest.size() || entry.comp_size > rest.size() - skipped ||
      rest.substr(header_size, lengths[0]) != entry.name)
    return std::nullopt;
  offset = start + skipped + entry.comp_size;
  return Bytes{file.from(start + skipped), entry.comp_size};
}

// libzip reads it too, for its checksum.
Bytes checked(zip_t* archive, const zip_stat_t& entry, const Bytes& content,
              const std::string& label) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) throw InputError("cannot read {}: {}", label, zip_strerror(archive));
  std::string piece(size_t{1} << 18, '\0');
  std::string_view rest = content.text();
  for (zip_int64_t read = 1; read > 0; rest.remove_prefix(read)) {
    read = zip_fread(file.get(), piece.data(), piece.size());
    if (read < 0 || !rest.starts_with({piece.data(), static_cast<size_t>(read)}) ||
        (read == 0 && !rest.empty()))
      throw InputError("cannot read {}: it is damaged", label);
  }
  release_pages(content.data, static_cast<int64_t>(content.size));
  check_npy_size(content.text(), content.size, label);
  return content;
}

// All are checked before any is unpacked.
std::vector<Entry> entries_of(zip_t* archive, const Bytes& file, const std::string& label,
                              int64_t most_bytes) {
  constexpr size_t least_in_place = size_t{1} << 20;
  std::vector<Entry> entries;
  size_t offset = 0;
  auto allowance = static_cast<uint64_t>(most_bytes);
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    Entry& entry = entries.emplace_back();
    if (zip_stat_index(archive, index, 0, &entry) != 0)
      throw InputError("cannot read {}: {}", label, zip_strerror(archive));
    if (!std::string_view(entry.name).ends_with(".npy"))
      throw InputError("{} is a zip archive but no .npz: it holds \"{}\"", label, entry.name);
    const size_t header = offset;
    const std::optional<Bytes> content = take_entry(file, entry, offset);
    if (entry.size >= least_in_place) release_pages(file.from(header), 0);
    if (content && entry.comp_method == ZIP_CM_STORE && content->size >= least_in_place) {
      entry.in_place = content;
      continue;
    }
    if (entry.size > allowance) {
      throw LimitError("{} unpacks to more than {} of memory, which is --max-memory", label,
                       byte_count(most_bytes));
    }
    allowance -= entry.size;
  }
  release_pages(file.data, static_cast<int64_t>(file.size));
  return entries;
}

}  // namespace

bool is_zip(const Bytes& bytes) {
  return bytes.text().starts_with("PK\x03\x04") || bytes.text().starts_with("PK\x05\x06");
}

NamedArrays parse_npz(const Bytes& bytes, const std::string& label, int64_t most_bytes) {
  const Buffer buffer(zip_source_buffer_create(bytes.data.get(), bytes.size, 0, nullptr),
                      zip_source_free);
  const Archive archive = open_archive(buffer, ZIP_RDONLY);
  if (!archive) throw InputError("cannot read {}: the zip archive is cut short or damaged", label);
  NamedArrays arrays;
  for (const Entry& entry : entries_of(archive.get(), bytes, label, most_bytes)) {
    const std::string name(entry.name, std::strlen(entry.name) - 4);
    const std::string entry_label = fmt::format("\"{}\" in {}", name, label);
    try {
      const Bytes content = entry.in_place
                                ? checked(archive.get(), entry, *entry.in_place, entry_label)
                                : unpack(archive.get(), entry, entry_label);
      arrays.push_back({name, parse_npy(content, entry_label)});
      if (entry.in_place) release_pages(content.data, 0);
    } catch (const NoNumbers& error) {
      arrays.push_back(unusable_entry(name, error.what()));
    }
  }
  return arrays;
}

std::string format_npz(const NamedArrays& arrays) {
  // libzip writes nothing at all for an archive with no entries.
  if (arrays.empty()) return std::string("PK\x05\x06").append(18, '\0');
  const Buffer buffer(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  Archive archive = open_archive(buffer, ZIP_TRUNCATE);
  const auto check = [](bool sound) {
    if (!sound) throw LimitError("there is not enough memory to pack the outputs");
  };
  check(archive != nullptr);
  std::deque<std::string> contents;
  for (const NamedArray& tensor : arrays) {
    const std::string& content = contents.emplace_back(format_npy(tensor.array));
    zip_source_t* source = zip_source_buffer(archive.get(), content.data(), content.size(), 0);
    const zip_int64_t index = zip_file_add(archive.get(), (tensor.name + ".npy").c_str(), source,
                                           ZIP_FL_ENC_GUESS | ZIP_FL_OVERWRITE);
    check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
  }
  check(zip_close(archive.release()) == 0);

  zip_stat_t packed{};
  check(zip_source_stat(buffer.get(), &packed) == 0 && zip_source_open(buffer.get()) == 0);
  std::string result(packed.size, '\0');
  check(zip_source_read(buffer.get(), result.data(), result.size()) == std::ssize(result));
  zip_source_close(buffer.get());
  return result;
}

}  // namespace opdiff::io
