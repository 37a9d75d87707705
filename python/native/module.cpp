#include <nanobind/nanobind.h>

#include "core/text.h"
#include "opdiff/error.h"
#include "python/native/judging.h"
#include "python/native/watch.h"

namespace {

void raise_in_python(const char* kind, const std::string& message) {
  const nanobind::object type = nanobind::module_::import_("opdiff.errors").attr(kind);
  PyErr_SetString(type.ptr(), opdiff::printable(message).c_str());
}

// Python's own exceptions never get here.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const opdiff::Error& error) {
    raise_in_python("InputError", error.what());
  } catch (const std::bad_alloc&) {
    raise_in_python("OpdiffError", "the machine ran out of memory");
  } catch (const std::exception& error) {
    raise_in_python("OpdiffError", std::string("opdiff itself has failed: ") + error.what());
  }
}

}  // namespace

NB_MODULE(_native, module) {
  nanobind::register_exception_translator(translate);
  opdiff::python::bind_judging(module);
  opdiff::python::bind_watch(module);
}
