// Tries samples/rms_norm/model.onnx in each precision, on an input that lies in memory.

#include <opdiff/opdiff.h>

#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: precisions MODEL\n";
    return 2;
  }
  const opdiff::Model model = opdiff::Model::load(argv[1]);
  const opdiff::Session session;
  const std::vector<float> x(size_t{16} * 32, 0.5F);
  const opdiff::TensorRef tensor{x.data(), opdiff::DType::f32, {16, 32}};
  opdiff::RunOptions options;
  options.inputs = {opdiff::TensorsInMemory{"my input", {{"x", tensor}}}};

  using enum opdiff::Precision;
  for (const opdiff::Precision precision : {fp32, tf32, bf16, fp16}) {
    options.precision = precision;
    const opdiff::RunReport report = session.run(model, options);
    std::cout << name_of(precision) << ": " << name_of(report.verdict);
    if (report.culprit)
      std::cout << ", " << name_of(report.culprit->cause) << " in " << report.culprit->op.name;
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
