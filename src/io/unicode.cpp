#include "io/unicode.h"

#include <iconv.h>

#include "core/error.h"

namespace opdiff::io {

Bytes without_byte_order_mark(const Bytes& bytes) {
  const std::string_view text = bytes.text();
  if (text.starts_with("\xef\xbb\xbf")) return {bytes.from(3), bytes.size - 3};
  if (!text.starts_with("\xff\xfe") && !text.starts_with("\xfe\xff")) return bytes;

  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) == -1) throw InputError("UTF-16 cannot be read here");
  std::string source(text);
  std::string result(source.size() * 3 / 2, '\0');
  char* in = source.data();
  char* out = result.data();
  size_t in_left = source.size();
  size_t out_left = result.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left > 0) throw InputError("its UTF-16 is broken at byte {}", source.size() - in_left);
  result.resize(result.size() - out_left);
  return own_bytes(std::move(result));
}

}  // namespace opdiff::io
