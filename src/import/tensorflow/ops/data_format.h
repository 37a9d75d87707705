#pragma once

// The op library takes images as [batch, channels, spatial...], and TensorFlow's default is NHWC.

#include <algorithm>

#include "import/tensorflow/ops/binding.h"

namespace opdiff::tf {

class DataFormat {
 public:
  explicit DataFormat(Binding& node) {
    const std::string name = node.text("data_format", "NHWC");
    channels_last_ = name == "NHWC" || name == "NDHWC";
    if (!channels_last_ && name != "NCHW" && name != "NCDHW") {
      throw UnsupportedError("data_format=\"{}\"", name);
    }
  }

  int64_t channel_axis() const { return channels_last_ ? -1 : 1; }
  Tensor to_library(const Tensor& images) const { return move_axis(images, channel_axis(), 1); }
  Tensor from_library(const Tensor& images) const { return move_axis(images, 1, channel_axis()); }

  // Of a list with an entry for each axis. One that is too short is left to the op to refuse.
  Ints to_library(Ints per_axis) const {
    if (channels_last_ && per_axis.size() > 2) {
      std::rotate(per_axis.begin() + 1, per_axis.end() - 1, per_axis.end());
    }
    return per_axis;
  }

 private:
  bool channels_last_;
};

}  // namespace opdiff::tf
