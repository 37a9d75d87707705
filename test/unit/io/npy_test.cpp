#include "io/tensors/npy.h"

#include <doctest/doctest.h>

#include "core/error.h"
#include "io/tensors/npz.h"

namespace opdiff {
namespace {

using namespace std::string_literals;
using doctest::Contains;

Array parsed(const std::string& header, const std::string& data) {
  const std::string file = "\x93NUMPY\x01\0"s + static_cast<char>(header.size()) + '\0' + header;
  return io::parse_npy(io::own_bytes(file + data), "a.npy");
}

TEST_CASE("a .npy may be big-endian and in Fortran order") {
  const Array x = parsed("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
                         "\0\1\0\4\0\2\0\5\0\3\1\0"s);
  CHECK(x.shape == Shape{2, 3});
  CHECK(x.values<int64_t>() == Ints{1, 2, 3, 4, 5, 256});
}

TEST_CASE("a .npy header may come from another writer") {
  const Array x = parsed(R"({"shape":(1L,),"fortran_order":False,"descr":"<f2"})", "\0\xc1"s);
  CHECK(x.values<double>() == std::vector{-2.5});
  CHECK(parsed("{'descr':'|b1','fortran_order':False,'shape':()}", "\7").at<int>(0) == 1);
}

TEST_CASE("a bad .npy is refused with its cause") {
  const auto header = [](const std::string& type, const std::string& shape) {
    return "{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + "}";
  };
  CHECK_THROWS_WITH(parsed(header("'|O'", "()"), "x"), Contains("pickled"));
  CHECK_THROWS_WITH(parsed(header("'<U3'", "()"), "x"), Contains("\"<U3\""));
  CHECK_THROWS_WITH(parsed(header("[('a', '<f4')]", "()"), "x"), Contains("records"));
  CHECK_THROWS_WITH(parsed(header("'<f4'", "(2,)"), "abc"),
                    Contains("takes 8 bytes, but it has 3"));
  CHECK_THROWS_WITH(parsed(header("'<f4'", "(-2,)"), ""), Contains("negative"));
  CHECK_THROWS_WITH(parsed(header("'<f4'", "(a,)"), ""), Contains("not a list of sizes"));
  CHECK_THROWS_WITH(parsed("{'shape': ()}", ""), Contains("no descr"));
}

TEST_CASE("a written .npy has the layout that NumPy documents") {
  const std::string file = io::format_npy(make_array<int16_t>({2}, {1, 2}));
  CHECK(file.starts_with(
      "\x93NUMPY\1\0\x76\0{'descr': '<i2', 'fortran_order': False, 'shape': (2,), } "s));
  CHECK(file.substr(127) == "\n\1\0\2\0"s);
}

TEST_CASE("a .npz that is cut, corrupted or too large is refused") {
  std::string file = io::format_npz({{"a/µ:0", make_array<int8_t>({4}, {'d', 'a', 't', 'a'})}});
  const auto parse = [](const std::string& bytes, int64_t most) {
    return io::parse_npz(io::own_bytes(bytes), "a.npz", most);
  };
  CHECK(parse(file, 1000).at(0).name == "a/µ:0");
  CHECK_THROWS_AS(parse(file, 100), LimitError);
  CHECK_THROWS_WITH(parse(file.substr(0, 150), 1000), Contains("cut short"));
  file[file.find("data")] = 'x';
  CHECK_THROWS_WITH(parse(file, 1000), Contains("damaged"));
}

}  // namespace
}  // namespace opdiff
