#include "exec/initial_values.h"

#include "exec/driver.h"
#include "exec/interpreter.h"

namespace opdiff {

std::optional<Array> initial_value(const Program& program, ValueId variable, Backend& backend) {
  constexpr int64_t most_iterations = 1000;
  const Value& value = program.graph().values[variable];
  if (value.initializer == no_value) return std::nullopt;
  Program initializer(program.graph(), {value.initializer}, program.feeds());
  initializer.seed_random_ops(program.random_seed());
  Interpreter interpreter(initializer);
  Monitor unheard;
  if (drive(unheard, interpreter, {&backend, nullptr, most_iterations})) return std::nullopt;
  const Tensor result = interpreter.value(value.initializer, backend);
  if (!result) return std::nullopt;
  return convert_array(result.download(), value.dtype);
}

}  // namespace opdiff
