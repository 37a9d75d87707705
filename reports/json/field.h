#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/shape.h"
#include "number/format.h"

namespace opdiff::reports {

// A value in a JSON file, which knows its path there for errors. A missing key is null.
class Field {
 public:
  Field(const nlohmann::json& value, std::string path) : value_(&value), path_(std::move(path)) {}

  explicit operator bool() const { return !value_->is_null(); }

  Field operator[](const char* key) const {
    static const nlohmann::json missing;
    if (*this && !value_->is_object()) refuse("an object");
    const auto found = value_->find(key);
    return {found == value_->end() ? missing : *found, path_.empty() ? key : path_ + '.' + key};
  }

  std::string text() const {
    if (!value_->is_string()) refuse("text");
    return value_->get<std::string>();
  }
  std::string dump() const { return value_->dump(); }
  std::string text_or_empty() const { return *this ? text() : ""; }

  bool flag(bool otherwise) const {
    if (*this && !value_->is_boolean()) refuse("true or false");
    return *this ? value_->get<bool>() : otherwise;
  }

  double real() const {
    if (value_->is_number()) return value_->get<double>();
    if (*value_ == "inf" || *value_ == "-inf" || *value_ == "nan") return std::stod(text());
    refuse("a number");
  }

  // The default limit leaves room to add a few.
  int64_t whole(int64_t least = 0, int64_t most = int64_t{1} << 60) const {
    const double x = value_->is_number() ? value_->get<double>() : 0.5;
    if (x != std::floor(x) || x < static_cast<double>(least) || x > static_cast<double>(most))
      refuse(fmt::format("a whole number from {} to {}", least, most));
    return value_->get<int64_t>();
  }

  // The enumerator, from `first` to `last`, that has this name.
  template <class Enum>
  Enum one_of(Enum last, Enum first = {}) const {
    std::string names;
    for (int code = static_cast<int>(first); code <= static_cast<int>(last); ++code) {
      const std::string name(name_of(static_cast<Enum>(code)));
      if (*value_ == name) return static_cast<Enum>(code);
      names += (names.empty() ? "one of " : ", ") + name;
    }
    refuse(names);
  }

  template <class Read>
  auto each(Read read) const {
    if (*this && !value_->is_array()) refuse("an array");
    std::vector<std::invoke_result_t<Read, const Field&>> items;
    for (const nlohmann::json& item : *value_)
      items.push_back(std::invoke(read, Field(item, fmt::format("{}[{}]", path_, items.size()))));
    return items;
  }

  template <class Read>
  auto maybe(Read read) const {
    return *this ? std::optional(std::invoke(read, *this)) : std::nullopt;
  }

  std::vector<std::string> keys() const {
    if (!value_->is_object()) refuse("an object");
    std::vector<std::string> all;
    for (const auto& item : value_->items()) all.push_back(item.key());
    return all;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    std::string found = *this ? fmt::format("an {}", value_->type_name()) : "missing";
    if (*this && value_->is_primitive()) found = value_->dump(-1, ' ', true).substr(0, 40);
    throw InputError("{} is {}, and should be {}", path_.empty() ? "it" : path_, found, expected);
  }

 private:
  const nlohmann::json* value_;
  std::string path_;
};

}  // namespace opdiff::reports
