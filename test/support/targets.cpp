#include "test/support/targets.h"

#include <doctest/doctest.h>

#include <cstdlib>

namespace opdiff::test {

Variable::Variable(std::string name, const std::string& value) : name_(std::move(name)) {
  if (const char* before = std::getenv(name_.c_str())) before_ = before;
  setenv(name_.c_str(), value.c_str(), 1);
}

Variable::~Variable() {
  before_ ? setenv(name_.c_str(), before_->c_str(), 1) : unsetenv(name_.c_str());
}

StandIn::StandIn(const std::string& fault)
    : module("OPDIFF_CUDA_MODULE", OPDIFF_STANDIN), fault("OPDIFF_STANDIN_FAULT", fault) {}

void on_each_cuda(const std::function<void()>& body) {
  const bool in_bundle = std::getenv("OPDIFF_BUNDLE") != nullptr;
  if (!in_bundle) {
    INFO("on the stand-in");
    const StandIn stand_in;
    body();
  }
  api::Devices devices({});
  devices.open_gpu(in_bundle);
  if (!devices.gpu) {
    MESSAGE("skipped on a GPU: ", devices.why_no_gpu);
    return;
  }
  INFO("on ", devices.gpu->info().name);
  body();
}

void on_each_backend(const std::function<void(api::Devices&, Backend&)>& body) {
  api::Devices host({});
  body(host, host.emulated);
  on_each_cuda([&] {
    api::Devices devices({});
    devices.open_gpu(true);
    body(devices, *devices.gpu);
  });
}

}  // namespace opdiff::test
