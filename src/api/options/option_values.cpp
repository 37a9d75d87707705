#include "api/options/option_values.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "core/error.h"
#include "core/text.h"
#include "number/convert.h"

namespace opdiff::api {
namespace {

constexpr size_t npos = std::string_view::npos;

[[noreturn]] void refuse(std::string_view flag, std::string_view form, std::string_view text) {
  throw InputError("{} takes {}, but got \"{}\"", flag, form, text);
}

template <class T>
std::optional<T> parse_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" +"), text.size()));
  text = text.substr(0, text.find_last_not_of(' ') + 1);
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  const bool sound = error == std::errc() && end == text.end() && std::isfinite(value);
  return sound ? std::optional(value) : std::nullopt;
}

template <class T>
struct NamedList {
  std::string name;
  std::vector<T> numbers;
};

// A name may hold any character, so it ends at the last separator.
template <class T>
std::optional<NamedList<T>> parse_named_list(std::string_view text, std::string_view separators) {
  const bool bracketed = text.ends_with(']');
  const size_t cut = bracketed ? text.rfind('[') - 1 : text.rfind('=');
  if (cut == 0 || cut >= text.size() || (text[cut] != '=' && text[cut] != ':')) return std::nullopt;
  NamedList<T> list{std::string(text.substr(0, cut))};
  std::string_view rest = text.substr(cut + 1);
  if (bracketed) rest = rest.substr(1, rest.size() - 2);
  for (bool more = !rest.empty(); more;) {
    const size_t end = rest.find_first_of(separators);
    const std::optional<T> number = parse_number<T>(rest.substr(0, end));
    if (!number) return std::nullopt;
    list.numbers.push_back(*number);
    more = end != npos;
    rest.remove_prefix(more ? end + 1 : 0);
  }
  return list;
}

}  // namespace

int64_t parse_count(std::string_view flag, std::string_view text, int64_t least, int64_t most) {
  const std::optional<int64_t> count = parse_number<int64_t>(text);
  if (count && *count >= least && *count <= most) return *count;
  const std::string bound = most == INT64_MAX ? "up" : fmt::format("to {}", most);
  refuse(flag, fmt::format("a whole number from {} {}", least, bound), text);
}

double parse_tolerance(std::string_view text) {
  const std::optional<double> tolerance = parse_number<double>(text);
  if (!tolerance || *tolerance < 0) refuse("--tolerance", "a number such as 0.01", text);
  return *tolerance;
}

double parse_min_top1(std::string_view text) {
  const std::optional<double> share = parse_number<double>(text);
  if (!share || *share < 0 || *share > 1)
    refuse("--min-top1", "a share from 0 to 1, such as 0.99", text);
  return *share;
}

double parse_max_kl(std::string_view text) {
  const std::optional<double> kl = parse_number<double>(text);
  if (!kl || *kl < 0) refuse("--max-kl", "a number such as 0.01", text);
  return *kl;
}

double parse_headroom(std::string_view text) {
  const std::optional<double> headroom = parse_number<double>(text);
  if (!headroom || *headroom < 1) refuse("--headroom", "a number of 1 or more", text);
  return *headroom;
}

double parse_loss_scale(std::string_view text) {
  const bool is_power = text.starts_with("2^");
  std::optional<double> scale = parse_number<double>(text.substr(is_power ? 2 : 0));
  if (scale && is_power) scale = std::exp2(*scale);
  if (!scale || !std::isnormal(static_cast<float>(*scale)) || *scale < 0) {
    refuse("--loss-scale", "a positive number such as 32768 or 2^15", text);
  }
  return *scale;
}

int64_t parse_memory(std::string_view text) {
  const std::string lower = lowercase(text);
  const size_t cut = std::min(lower.find_first_of("bkmgt"), lower.size());
  const std::optional<double> amount = parse_number<double>(lower.substr(0, cut));
  std::string unit = lower.substr(cut);
  const size_t power = unit.empty() ? 0 : std::string_view("bkmgt").find(unit[0]);
  if (power > 0) unit.erase(0, 1);
  if (!amount || *amount <= 0 || !(unit.empty() || unit == "b" || unit == "ib")) {
    refuse("--max-memory", "a size such as 8G or 512M", text);
  }
  return convert<int64_t>(*amount * std::pow(1024, power));
}

std::pair<std::string, Shape> parse_shape(std::string_view text) {
  const auto list = parse_named_list<int64_t>(text, "xX,");
  if (!list || std::ranges::any_of(list->numbers, [](int64_t size) { return size < 0; })) {
    refuse("--shape", "NAME=1x3x224x224", text);
  }
  return {list->name, list->numbers};
}

std::pair<std::string, ValueRange> parse_range(std::string_view text) {
  const auto list = parse_named_list<double>(text, text.ends_with(']') ? "," : ":");
  if (!list || list->numbers.size() != 2 || list->numbers[0] > list->numbers[1]) {
    refuse("--range", "NAME=LO:HI, with LO no more than HI", text);
  }
  return {list->name, {list->numbers[0], list->numbers[1]}};
}

std::pair<std::string, int64_t> parse_dimension(std::string_view text) {
  const auto list = parse_named_list<int64_t>(text, "");
  if (!list || list->numbers.size() != 1 || list->numbers[0] < 0) refuse("--dim", "SYMBOL=N", text);
  return {list->name, list->numbers[0]};
}

}  // namespace opdiff::api
