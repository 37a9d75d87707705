// Doubles the input of samples/rms_norm/model.onnx until FP16 fails, and says where it does.

#include <opdiff/opdiff.h>

#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: find_limit MODEL\n";
    return 2;
  }
  const opdiff::Model model = opdiff::Model::load(argv[1]);
  const opdiff::Session session;
  for (int level = 1; level < 65536; level *= 2) {
    const std::vector<float> x(size_t{16} * 32, static_cast<float>(level));
    const opdiff::TensorRef tensor{x.data(), opdiff::DType::f32, {16, 32}};
    opdiff::RunOptions options;
    options.inputs = {opdiff::TensorsInMemory{"my input", {{"x", tensor}}}};
    options.precision = opdiff::Precision::fp16;

    const opdiff::RunReport report = session.run(model, options);
    if (!report.culprit) continue;
    std::cout << "From " << level << " on: " << name_of(report.culprit->cause) << " in "
              << report.culprit->op.name << "\n\n"
              << opdiff::render(report);
    return 0;
  }
  std::cout << "FP16 never fails.\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
