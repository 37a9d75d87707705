#include "tools/quantise/constants.h"

#include "ops/math/quantization.h"
#include "policy/weights.h"

namespace opdiff {
namespace {

Tensor spread_over_codes(const StoredConstant& constant, const Array& parameter,
                         const Tensor& codes) {
  return ops::per_block(cast({codes.backend(), parameter}, DType::f32), codes, constant.axis,
                        constant.block);
}

}  // namespace

ConstantFolder::ConstantFolder(const Program& program, Backend& backend, Monitor& monitor)
    : program_(&program),
      backend_(&backend),
      monitor_(&monitor),
      constant_(constant_values(program)) {}

Tensor ConstantFolder::value(ValueId id) const {
  if (!is_constant(id)) return {};
  if (const Array* given = program_->given(id)) return aligned({*backend_, *given});
  const Program part = program_->span({id}, {});
  const Plan plan = make_plan(part, {});
  Interpreter interpreter(part);
  if (drive(*monitor_, interpreter, {backend_, &plan, 1})) return {};
  return interpreter.value(id, *backend_);
}

Tensor real_values(const StoredConstant& constant, Backend& backend) {
  const Tensor codes = cast({backend, constant.codes}, DType::f32);
  const Tensor zero = constant.zero ? spread_over_codes(constant, *constant.zero, codes) : Tensor();
  return reshape(ops::dequantize(codes, spread_over_codes(constant, constant.scale, codes), zero),
                 constant.shape);
}

Tensor scales_of(const StoredConstant& constant, Backend& backend) {
  const Tensor codes = full(backend, DType::f32, constant.codes.shape, 0);
  return reshape(broadcast_to(spread_over_codes(constant, constant.scale, codes), codes.shape()),
                 constant.shape);
}

Encoding encoding_of(Format element) {
  return traits(element).is_integer() && traits(element).bits >= 8 ? Encoding() : element;
}

Array stored_codes(const Tensor& codes, Format element) {
  return encoding_of(element) ? packed(element, codes.download())
                              : cast(codes, traits(element).holder).download();
}

}  // namespace opdiff
