#include "import/onnx/ops/op_table.h"
#include "import/onnx/ops/windows.h"
#include "ops/layers/linear.h"
#include "ops/layers/normalization.h"
#include "ops/math/arithmetic.h"
#include "ops/math/quantization.h"
#include "ops/movement/indexing.h"
#include "ops/movement/layout.h"

namespace opdiff::onnx {
namespace {

using namespace ops;

Lowering bind_quantize(Binding& node) {
  const int64_t code = node.integer("output_dtype", 0);
  const Element fallback = node.has_input(2) ? node.input_element(2) : Element{DType::u8};
  Levels levels = levels_of(node, code != 0 ? element_from_code(code) : fallback);
  levels.saturates = node.flag("saturate", true);
  // Inside an op, that is always FP32 or better.
  node.ignore("precision");
  node.keeps_exact({1, 2});
  node.has_form({.writes = result_codes(1, 2)});
  return [levels, axis = node.integer("axis", 1),
          block = node.integer("block_size", 0)](const Operands& in) {
    return quantize(in[0], per_block(in[1], in[0], axis, block),
                    per_block(in.optional(2), in[0], axis, block), levels);
  };
}

Lowering bind_dequantize(Binding& node) {
  const int64_t code = node.integer("output_dtype", 0);
  node.yields(code != 0 ? dtype_from_code(code) : node.input_type(1));
  node.keeps_exact({1, 2});
  const int64_t axis = node.integer("axis", 1);
  const int64_t block = node.integer("block_size", 0);
  node.has_form({.reads = {codes_at(0).at(0, axis, block)}});
  return [=](const Operands& in) {
    return dequantize(in[0], per_block(in[1], in[0], axis, block),
                      per_block(in.optional(2), in[0], axis, block));
  };
}

Lowering bind_dynamic_quantize(Binding& node) {
  levels_of(node, {DType::u8});
  node.yields(DType::u8, 2);
  node.gives_exact_from(1);
  node.has_form({.dynamic = Scheme{Format::uint8}});
  return [](const Operands& in) { return quantize_dynamically(in[0]); };
}

Tensor integer_convolution(const Tensor& x, const Tensor& x_zero, const Tensor& weights,
                           const Tensor& weights_zero, const Convolution& spec) {
  return convolve(centred_exactly(x, per_block(x_zero, x, 1)),
                  centred_exactly(weights, per_block(weights_zero, weights, 0)), {}, spec);
}

// The scales are not the op's business.
QuantisedForm integer_form(int64_t axis) {
  return {.reads = {CodeInputs{0, no_input, 2}.at(0), CodeInputs{1, no_input, 3}.at(1, axis)},
          .multiplies = true};
}

QuantisedForm linear_form(int64_t axis) {
  return {.reads = {codes_at(0).at(0), codes_at(3).at(1, axis), bias_codes(8, 1, 4)},
          .writes = result_codes(6, 7),
          .multiplies = true};
}

Lowering bind_matmul_integer(Binding& node) {
  node.yields(DType::i32);
  node.has_form(integer_form(-1));
  return [product = IntegerProduct(node, 0, 1)](const Operands& in) {
    return cast(product(in[0], in.optional(2), in[1], in.optional(3)), DType::i64);
  };
}

Lowering bind_conv_integer(Binding& node) {
  node.yields(DType::i32);
  node.has_form(integer_form(0));
  return [spec = convolution_of(node)](const Operands& in) {
    return cast(integer_convolution(in[0], in.optional(2), in[1], in.optional(3), spec),
                DType::i64);
  };
}

Lowering bind_qlinear_matmul(Binding& node) {
  node.keeps_exact({1, 4, 6});
  node.has_form(linear_form(-1));
  return [levels = levels_of(node, node.input_element(7)),
          product = IntegerProduct(node, 0, 3)](const Operands& in) {
    const Tensor real = dequantize(product(in[0], in[2], in[3], in[5]), by_rows(in[1]) * in[4], {});
    return quantize(real, by_rows(in[6]), by_rows(in[7]), levels);
  };
}

Lowering bind_qlinear_conv(Binding& node) {
  node.keeps_exact({1, 4, 6});
  node.has_form(linear_form(0));
  return [spec = convolution_of(node),
          levels = levels_of(node, node.input_element(7))](const Operands& in) {
    Tensor sums = integer_convolution(in[0], in[2], in[3], in[5], spec);
    if (in.has(8)) sums = sums + per_channel(cast(in[8], sums.dtype()), sums);
    return quantize(dequantize(sums, per_block(in[1] * in[4], sums, 1), {}), in[6], in[7], levels);
  };
}

int64_t bits_of(Binding& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) throw UnsupportedError("bits={}", bits);
  return bits;
}

// [rows, blocks]. Packed ones fill whole bytes in each row, and the default is the middle level.
Tensor zero_points(const Tensor& given, const Tensor& scales, int64_t bits) {
  if (!given) return broadcast_to(scalar_like(scales, 1 << (bits - 1)), scales.shape());
  if (is_float(given.dtype())) return reshape(given, scales.shape());
  return narrow(unpack_bytes(reshape_inferring(given, {scales.size(0), -1}), bits, scales.dtype()),
                1, 0, scales.size(1));
}

Lowering bind_matmul_bits(Binding& node) {
  const int64_t bits = bits_of(node);
  const int64_t depth = node.integer("K");
  const int64_t columns = node.integer("N");
  const int64_t block = node.integer("block_size");
  if (node.has_input(4) || node.flag("weight_prepacked"))
    throw UnsupportedError("reordered weights");
  if (node.integer("accuracy_level", 0) > 1)
    node.has_no_bound("its accuracy_level lets a runtime narrow its input");
  node.keeps_exact({2, 3});
  const auto parts = [=](const Operands& in) {
    if (!in.has(1) || !in.has(2)) return Tensors(3);
    const Tensor scales = reshape_inferring(in[2], {columns, -1});
    const auto wide = [](const Tensor& x) { return x ? widened(x.backend(), x) : x; };
    const Tensor codes =
        reshape_inferring(unpack_bytes(wide(in[1]), bits, scales.dtype()), {columns, -1});
    return Tensors{transposed(narrow(codes, 1, 0, depth)), transposed(scales),
                   transposed(zero_points(wide(in.optional(3)), scales, bits))};
  };
  node.has_form({.reads = {{1, 1, parts, 0, block, bits == 8 ? Format::uint8 : Format::uint4}},
                 .plain_inputs = {{0, 0}},
                 .multiplies = true});
  return [=](const Operands& in) {
    const Tensor scales = reshape_inferring(in[2], {columns, -1});
    const Tensor levels =
        reshape(unpack_bytes(in[1], bits, scales.dtype()), {columns, scales.size(1), block});
    const Tensor weights = dequantize(levels, insert_axis(scales, -1),
                                      insert_axis(zero_points(in.optional(3), scales, bits), -1));
    return affine(matrix_product(in[0], transposed(narrow(flatten(weights, 1), 1, 0, depth))), {},
                  in.optional(5));
  };
}

Lowering bind_gather_quantized(Binding& node) {
  const int64_t bits = bits_of(node);
  const int64_t axis = node.integer("gather_axis", 0);
  const int64_t block = node.integer("block_size", 128);
  const int64_t along = node.integer("quantize_axis", 1);
  const Element data = node.input_element(0);
  if (is_float(data.dtype)) throw UnsupportedError("a table of floats");
  const bool packed = !data.encoding;
  node.yields(node.input_type(2));
  node.keeps_exact({2});
  node.looks_up(axis);
  const auto parts = [=](const Operands& in) {
    if (!in.has(0) || !in.has(2) || in[0].rank() != 2) return Tensors(3);
    if (!packed) return Tensors{in[0], in[2], in.optional(3)};
    const auto wide = [](const Tensor& x) { return x ? widened(x.backend(), x) : x; };
    return Tensors{unpack_bytes(wide(in[0]), bits, in[2].dtype()), in[2],
                   zero_points(wide(in.optional(3)), in[2], bits)};
  };
  const Format of_bytes = bits == 8 ? Format::uint8 : Format::uint4;
  node.has_form({.reads = {{0, 0, parts, along, block, data.encoding.value_or(of_bytes)}}});
  return [=](const Operands& in) {
    const int64_t rank = in[0].rank();
    if (rank != 2 || resolve_axis(axis, rank) != 0 || resolve_axis(along, rank) != 1)
      throw UnsupportedError("a table that is not a matrix in blocks along its rows");
    // An index that is out of range gives zeros.
    const auto count = static_cast<double>(in[0].size(0));
    const Tensor indices = reshape(in[1], {in[1].size(), 1});
    const Tensor inside = minimum(indices > -count - 1, indices < count);
    const Ints picks = select(inside, indices, indices * 0).download().values<int64_t>();
    const auto rows = [&](const Tensor& table) { return table ? take(table, 0, picks) : table; };
    const Tensor scales = rows(in[2]);
    const Tensor levels = packed ? unpack_bytes(rows(in[0]), bits, scales.dtype()) : rows(in[0]);
    const Tensor zeros =
        packed ? zero_points(rows(in.optional(3)), scales, bits) : rows(in.optional(3));
    const Tensor values =
        dequantize(levels, per_block(scales, levels, 1, block), per_block(zeros, levels, 1, block));
    return reshape(select(inside, values, scalar_like(values, 0)),
                   join(in[1].shape(), Ints{values.size(1)}));
  };
}

}  // namespace

OpRows quantization_ops() {
  return {
      {"QuantizeLinear", Role::general, bind_quantize},
      {"DequantizeLinear", Role::general, bind_dequantize},
      {"DynamicQuantizeLinear", Role::general, bind_dynamic_quantize},
      {"MatMulInteger", Role::general, bind_matmul_integer},
      {"ConvInteger", Role::general, bind_conv_integer},
      {"QLinearMatMul", Role::general, bind_qlinear_matmul},
      {"QLinearConv", Role::general, bind_qlinear_conv},
      {"QuantizeLinear", Role::general, bind_quantize, runtime_domain},
      {"DequantizeLinear", Role::general, bind_dequantize, runtime_domain},
      {"MatMulNBits", Role::product, bind_matmul_bits, runtime_domain},
      {"GatherBlockQuantized", Role::general, bind_gather_quantized, runtime_domain},
  };
}

}  // namespace opdiff::onnx
