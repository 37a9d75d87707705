#pragma once

// Wording that does not depend on a report's format. The results are not yet escaped.

#include <string>

#include "core/shape.h"
#include "number/format.h"
#include "opdiff/run_report.h"
#include "reports/text/page.h"

namespace opdiff::reports {

// The value of --precision.
std::string precision_flag(const TargetReport& target);

// "fp16, tf-amp", on a GPU and on its emulation alike.
std::string arithmetic_phrase(const TargetReport& target);

// "model.onnx (fp16)", which is the same on every machine.
std::string lasting_name(const RunReport& result);

// "emulated fp16, tf-amp"
std::string what_was_tested(const RunReport& result);

// How near the outputs are, in figures alone.
std::string agreement(const RunReport& result);

// All of the first line but the verdict: "emulated fp16: overflow in gram (MatMul), op 14 of 37".
std::string headline(const RunReport& result);

// "step (MatMul) in iteration 7"
std::string op_phrase(const OpName& op, const Ints& iterations);

// "overflow in step (MatMul) in iteration 7"
std::string fault(Cause cause, const OpName& op, const Ints& iterations);

// "module encoder.norm, model.py:12"; empty if unknown.
std::string origin(const Source& source);

// "logits, which is all NaN"
std::string failure_of(const OutputReport& output);

// Which outputs fail and how, and which are sound.
std::string consequences(const RunReport& result);

// Whether a scale is applied, which gradients vanish, and which scales work.
std::string loss_scale_sentences(const LossScale& scale);

std::string device_sentence(const DeviceInfo& gpu);
std::string target_sentence(const RunReport& result);

Page::Row statistics_heading();
Page::Row statistics_row(const std::string& side, const std::optional<Statistics>& x);

// Which samples diverge; empty if there is only one.
std::string samples_sentence(const RunReport& result);

}  // namespace opdiff::reports
