#include "cli/positionals.h"

#include <algorithm>

#include "core/error.h"
#include "opdiff/files.h"

namespace opdiff::cli {

void sort_out_positionals(std::vector<Argument>& arguments) {
  std::vector<Argument*> alone;
  std::vector<Argument*> following;
  std::string flag;
  for (Argument& argument : arguments) {
    if (!argument.flag.empty()) {
      flag = argument.flag == "--inputs" || argument.flag == "--recorded" ? argument.flag : "";
      continue;
    }
    argument.flag = flag;
    (flag.empty() ? alone : following).push_back(&argument);
  }
  if (alone.size() > 1)
    throw InputError("there is one MODEL, but both {} and {} stand without a flag", alone[0]->value,
                     alone[1]->value);
  if (!alone.empty() || following.empty()) return;
  // As in `--inputs a.npz model.onnx`. A capture holds tensors too, and then comes last.
  const auto model =
      std::ranges::find_if(following, [](const Argument* x) { return !holds_tensors(x->value); });
  (model == following.end() ? following.back() : *model)->flag.clear();
}

}  // namespace opdiff::cli
