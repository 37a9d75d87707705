// The quantisers that NVIDIA's ModelOpt writes for TensorRT.

#include "import/onnx/ops/quantised/codes.h"
#include "ops/math/arithmetic.h"
#include "ops/movement/layout.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

Element element_of(Format format) { return {traits(format).holder, format}; }

// A tensor in whole blocks along one axis.
class Blocks {
 public:
  Blocks(Binding& node, int64_t usual_size)
      : axis_(node.integer("axis", -1)), size_(node.integer("block_size", usual_size)) {
    if (size_ < 1) throw InputError("its block_size must be positive, not {}", size_);
  }

  int64_t size() const { return size_; }

  // The largest magnitude in each block.
  Tensor peaks(const Tensor& x) const {
    const int64_t axis = resolve_axis(axis_, x.rank());
    if (x.size(axis) % size_ != 0)
      throw OpError("axis {} of {} is no multiple of {}", axis, to_string(x.shape()), size_);
    Shape shape = x.shape();
    shape[axis] /= size_;
    shape.insert(shape.begin() + axis + 1, size_);
    return entry(reduce_axis(Reduce::maximum, reshape(abs(x), shape), axis + 1), axis + 1, 0);
  }

  Tensor spread(const Tensor& scales, const Tensor& x) const {
    return per_block(scales, x, axis_, size_);
  }

  // A block of zeros has no scale.
  Tensor codes(const Tensor& x, const Tensor& scales, Format format) const {
    const Tensor divisors = select(scales > 0, scales, scalar_like(scales, 1));
    return quantize(x, spread(divisors, x), {}, {DType::f32, format});
  }

 private:
  int64_t axis_;
  int64_t size_;
};

OpRow fixed_quantiser(std::string_view type, Format format, int64_t usual_block = 0) {
  const auto bind = [=](Binding& node) -> Lowering {
    node.ignore("output_dtype");
    node.keeps_exact({1, 2});
    const int64_t axis = node.integer("axis", usual_block > 0 ? -1 : 1);
    const int64_t block = node.integer("block_size", usual_block);
    node.has_form({.writes = result_codes(1, no_input)});
    return [=, levels = levels_of(node, element_of(format))](const Operands& in) {
      const Tensor scales = is_float(in[1].dtype()) ? in[1] : scales_of_bytes(in[1]);
      return quantize(in[0], per_block(scales, in[0], axis, block), {}, levels);
    };
  };
  return {type, Role::general, bind, tensorrt_domain};
}

OpRow fixed_dequantiser(std::string_view type, int64_t usual_block = 0) {
  const auto bind = [=](Binding& node) -> Lowering {
    const Element data = node.input_element(0);
    if (is_float(data.dtype) && !data.encoding)
      throw UnsupportedError("weights that ModelOpt's export has yet to quantise");
    const int64_t code = node.integer("output_dtype", 0);
    const DType of_scales = is_float(node.input_type(1)) ? node.input_type(1) : DType::f32;
    node.yields(code != 0 ? dtype_from_code(code) : of_scales);
    node.keeps_exact({1, 2});
    // Where ONNX has no type for them, E8M0 scales come as bytes.
    const auto parts = [](const Operands& in) {
      const bool is_bytes = in.has(1) && !is_float(in[1].dtype());
      return Tensors{in.optional(0), is_bytes ? scales_of_bytes(in[1]) : in.optional(1), {}};
    };
    const CodedTensor coded{0, 0, parts, node.integer("axis", usual_block > 0 ? -1 : 1),
                            node.integer("block_size", usual_block)};
    node.has_form({.reads = {coded}});
    return [coded](const Operands& in) {
      const Tensor scales = is_float(in[1].dtype()) ? in[1] : scales_of_bytes(in[1]);
      return dequantize(in[0], per_block(scales, in[0], coded.axis, coded.block), {});
    };
  };
  return {type, Role::general, bind, tensorrt_domain};
}

// The codes, and the blocks' scales in units of the tensor's.
Tensors to_nvfp4(const Blocks& blocks, const Tensor& x, const Tensor& global) {
  const Tensor scales = quantize(blocks.peaks(x) / traits(Format::e2m1).largest, global, {},
                                 {DType::f32, Format::e4m3fn});
  return {blocks.codes(x, scales * global, Format::e2m1), scales};
}

Lowering bind_dynamic_fp4(Binding& node) {
  const int64_t e4m3 = code_of(DType::f32, Format::e4m3fn);
  if (node.integer("scale_type", e4m3) != e4m3) throw UnsupportedError("scales that are not E4M3");
  const Blocks blocks(node, 16);
  levels_of(node, element_of(Format::e2m1));
  node.yields(element_of(Format::e4m3fn), 1);
  node.keeps_exact({1});
  node.has_form(
      {.dynamic = Scheme{Format::e2m1, 1, blocks.size(), ScaleKind::two_level}, .tensor_scale = 1});
  return [blocks](const Operands& in) { return to_nvfp4(blocks, in[0], reshape(in[1], {})); };
}

// It stands for a weight's quantiser and dequantiser, until ModelOpt has packed the weight.
Lowering bind_fp4_round_trip(Binding& node) {
  const Blocks blocks(node, 16);
  node.has_form({.dynamic = Scheme{Format::e2m1, 1, blocks.size(), ScaleKind::two_level},
                 .hides_codes = true});
  return [blocks](const Operands& in) {
    const Tensor& x = in[0];
    const Tensor peak = reshape(reduce_axis(Reduce::maximum, reshape(abs(x), {x.size()}), 0), {});
    const Tensor global = select(peak > 0, peak, scalar_like(x, 1)) /
                          (traits(Format::e2m1).largest * traits(Format::e4m3fn).largest);
    const Tensors parts = to_nvfp4(blocks, x, global);
    return parts[0] * blocks.spread(parts[1] * global, x);
  };
}

Lowering bind_dynamic_mxfp8(Binding& node) {
  const int64_t e4m3 = code_of(DType::f32, Format::e4m3fn);
  if (node.integer("output_dtype", e4m3) != e4m3) throw UnsupportedError("codes that are not E4M3");
  const Blocks blocks(node, 32);
  levels_of(node, element_of(Format::e4m3fn));
  node.yields(element_of(Format::e8m0), 1);
  node.has_form({.dynamic = Scheme{Format::e4m3fn, 1, blocks.size(), ScaleKind::up}});
  return [blocks](const Operands& in) {
    const Tensor exact = blocks.peaks(in[0]) / traits(Format::e4m3fn).largest;
    const Tensor scales = cast(to_power_of_two(exact, Toward::up, true), in[0].dtype());
    return Tensors{blocks.codes(in[0], scales, Format::e4m3fn), scales};
  };
}

}  // namespace

OpRows tensorrt_ops() {
  return {
      fixed_quantiser("TRT_FP8QuantizeLinear", Format::e4m3fn),
      fixed_quantiser("TRT_INT4QuantizeLinear", Format::int4),
      fixed_quantiser("TRT_MXFP8QuantizeLinear", Format::e4m3fn, 32),
      fixed_dequantiser("TRT_FP8DequantizeLinear"),
      fixed_dequantiser("TRT_INT4DequantizeLinear"),
      fixed_dequantiser("TRT_MXFP8DequantizeLinear", 32),
      fixed_dequantiser("DequantizeLinear"),
      {"TRT_FP4DynamicQuantize", Role::general, bind_dynamic_fp4, tensorrt_domain},
      {"TRT_FP4QDQ", Role::general, bind_fp4_round_trip, tensorrt_domain},
      {"TRT_MXFP8DynamicQuantize", Role::general, bind_dynamic_mxfp8, tensorrt_domain},
  };
}

}  // namespace opdiff::onnx
