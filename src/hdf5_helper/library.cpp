#include "hdf5_helper/library.h"

#include <array>

namespace opdiff::io {
namespace {

// HDF5 1.10 has no 16-bit floats of its own.
hid_t short_float_type(size_t exponent_bits) {
  const hid_t type = H5Tcopy(H5T_IEEE_F32LE);
  const size_t fraction_bits = 15 - exponent_bits;
  H5Tset_fields(type, 15, fraction_bits, exponent_bits, 0, fraction_bits);
  H5Tset_size(type, 2);
  H5Tset_ebias(type, (size_t{1} << (exponent_bits - 1)) - 1);
  return type;
}

hid_t boolean_type() {
  const hid_t type = H5Tenum_create(H5T_STD_I8LE);
  constexpr std::array<int8_t, 2> values{0, 1};
  H5Tenum_insert(type, "FALSE", &values.front());
  H5Tenum_insert(type, "TRUE", &values.back());
  return type;
}

}  // namespace

Hdf5Handle::~Hdf5Handle() {
  if (id_ >= 0) H5Idec_ref(id_);
}

void set_up_hdf5() {
  // After a failed write, the library's own clean-up at exit would crash.
  H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  H5PLset_loading_state(0);
}

std::string hdf5_failure() {
  std::string text;
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* kept) {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(kept) = error->desc;
    return herr_t{0};
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &text);
  // A system call's error comes amid addresses and sizes.
  constexpr std::string_view system = "error message = '";
  if (const size_t at = text.find(system); at != std::string::npos) {
    const std::string rest = text.substr(at + system.size());
    return rest.substr(0, rest.find('\''));
  }
  return text.empty() ? "it is damaged" : text;
}

Hdf5Handle hdf5_type(DType dtype) {
  if (dtype == DType::boolean) return Hdf5Handle(boolean_type());
  if (dtype == DType::f16) return Hdf5Handle(short_float_type(5));
  if (dtype == DType::bf16) return Hdf5Handle(short_float_type(8));
  if (is_float(dtype))
    return Hdf5Handle(H5Tcopy(dtype == DType::f32 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE));
  const std::array integers{H5T_STD_I8LE,  H5T_STD_U8LE,  H5T_STD_I16LE, H5T_STD_U16LE,
                            H5T_STD_I32LE, H5T_STD_U32LE, H5T_STD_I64LE, H5T_STD_U64LE};
  return Hdf5Handle(
      H5Tcopy(integers.at(static_cast<size_t>(dtype) - static_cast<size_t>(DType::i8))));
}

Hdf5Handle hdf5_text_type() {
  const hid_t type = H5Tcopy(H5T_C_S1);
  H5Tset_size(type, H5T_VARIABLE);
  H5Tset_cset(type, H5T_CSET_UTF8);
  return Hdf5Handle(type);
}

}  // namespace opdiff::io
