#pragma once

// Parsers for what follows a flag. Each throws InputError with the flag and the form it expects.

#include <string>
#include <string_view>
#include <utility>
#include "opdiff/options.h"

namespace opdiff::api {

int64_t parse_count(std::string_view flag, std::string_view text, int64_t least,
                    int64_t most = INT64_MAX);
double parse_tolerance(std::string_view text);
double parse_min_top1(std::string_view text);
double parse_max_kl(std::string_view text);
double parse_headroom(std::string_view text);
// A positive number, or a power such as 2^15.
double parse_loss_scale(std::string_view text);
// "8G", "1.5GiB" or "512m", in powers of 1024; or plain bytes.
int64_t parse_memory(std::string_view text);

// NAME=1x3x224x224, or Polygraphy's NAME:[1,3,224,224].
std::pair<std::string, Shape> parse_shape(std::string_view text);
// NAME=LO:HI, or Polygraphy's NAME:[LO,HI].
std::pair<std::string, ValueRange> parse_range(std::string_view text);
// SYMBOL=N
std::pair<std::string, int64_t> parse_dimension(std::string_view text);

}  // namespace opdiff::api
