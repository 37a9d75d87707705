#pragma once

#include <google/protobuf/message.h>

#include <cstdint>

namespace opdiff::test {

// Changes, drops or repeats one field somewhere in it. Flipped bytes mostly break a protobuf, and
// would never reach the ops.
void mutate_a_field(google::protobuf::Message& message, uint32_t seed);

}  // namespace opdiff::test
