#pragma once

// For a caller that writes reports. These throw InputError.

#include <string>
#include <string_view>
#include <vector>

namespace opdiff {

// Refuses a destination that cannot be written, is named twice, or is one of the sources.
void check_destinations(const std::vector<std::string>& destinations,
                        const std::vector<std::string>& sources = {});

// A file is written aside and renamed, so a failure harms nothing that was there.
void write_file(const std::string& path, std::string_view content);

// A pipe, a device or an open descriptor such as /dev/stdout, which is written where it is.
bool is_stream(const std::string& path);

// Whether the path is one of tensors, rather than of a model.
bool holds_tensors(const std::string& path);

// For a signal handler that will end the process.
void remove_unfinished_files() noexcept;

}  // namespace opdiff
