// Built without optimisation and with full debug information, whatever the build type.
// opdiff_gdb.py reads the structs here.

#include "cli/debugger.h"

#include <fmt/core.h>

#include <csignal>
#include <deque>
#include <fstream>

#include "core/shape.h"
#include "core/text.h"
#include "opdiff/render.h"

namespace opdiff::cli {
namespace {

// One side of a tensor. `data` is null if that side lacks it.
struct LiveArray {
  const char* dtype;
  union {
    const void* data;
    const float* f32;
    const double* f64;
    const int64_t* i64;
  };
  size_t rank;
  const int64_t* shape;
  Statistics statistics;
};

struct LiveTensor {
  const char* name;
  LiveArray reference;
  LiveArray target;
  double drift;
  size_t worst_count;
  const int64_t* worst;  // flat indices
};

struct LiveOp {
  const char* summary;
  const char* source;
  const char* iterations;
  size_t input_count;
  const LiveTensor* inputs;
  size_t result_count;
  const LiveTensor* results;
};

// Holds what the plain structs point at.
class LiveStorage {
 public:
  const char* text(std::string_view words) { return texts_.emplace_back(printable(words)).c_str(); }

  std::vector<LiveTensor> tensors(const std::vector<TensorSnapshot>& tensor_snapshots) {
    std::vector<LiveTensor> live;
    for (const auto& [report, reference, target, worst] : tensor_snapshots) {
      Ints& flat = indices_.emplace_back();
      for (const Element& element : worst) {
        const Shape& shape = reference ? reference->shape : report.shape;
        int64_t& at = flat.emplace_back();
        for (size_t axis = 0; axis < shape.size(); ++axis)
          at = at * shape[axis] + element.index[axis];
      }
      live.push_back({text(report.name), side(reference, report.reference),
                      side(target, report.target), report.drift, flat.size(), flat.data()});
    }
    return live;
  }

 private:
  LiveArray side(const std::optional<TensorRef>& array,
                 const std::optional<Statistics>& statistics) {
    if (!array) return {""};
    return {text(name_of(array->type)),
            {array->data},
            array->shape.size(),
            array->shape.data(),
            statistics.value_or(Statistics())};
  }

  std::deque<std::string> texts_;
  std::deque<Ints> indices_;
};

void stopped_at([[maybe_unused]] const char* op, [[maybe_unused]] const char* type,
                [[maybe_unused]] const char* cause, [[maybe_unused]] LiveOp live) {
#if defined(__x86_64__)
  asm volatile("int3; nop");  // opdiff has stopped here on purpose; `continue` goes on
#else
  std::raise(SIGTRAP);
#endif
}

}  // namespace

bool is_being_debugged() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    const std::vector<std::string_view> words = words_of(line, " \t");
    if (words.size() == 2 && words[0] == "TracerPid:") return words[1] != "0";
  }
  return false;
}

void stop_in_debugger(const OpSnapshot& snapshot) {
  LiveStorage storage;
  const std::vector<LiveTensor> inputs = storage.tensors(snapshot.inputs);
  const std::vector<LiveTensor> results = storage.tensors(snapshot.results);
  const LiveOp live{storage.text(snapshot.evidence ? sentence(*snapshot.evidence) : ""),
                    storage.text(source_phrase(snapshot.op.source)),
                    storage.text(snapshot.iterations.empty() ? "" : to_string(snapshot.iterations)),
                    inputs.size(),
                    inputs.data(),
                    results.size(),
                    results.data()};
  // strace hands the signal on, and by default it would dump core.
  const auto before = std::signal(SIGTRAP, [](int) {});
  stopped_at(storage.text(snapshot.op.name), storage.text(snapshot.op.type),
             storage.text(snapshot.cause ? name_of(*snapshot.cause) : "none"), live);
  std::signal(SIGTRAP, before);
}

}  // namespace opdiff::cli
