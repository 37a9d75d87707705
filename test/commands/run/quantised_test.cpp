// The values that recipes give are held to ml_dtypes in test/conformance/test_recipes.py.

#include "import/onnx/import.h"
#include "io/tensors/npz.h"
#include "test/support/command.h"
#include "test/support/text_graph.h"

namespace opdiff::test {
namespace {

Array with_element(const Array& array, int64_t index, double value) {
  return generate_array(DType::f32, array.shape,
                        [&](int64_t at) { return at == index ? value : array.at<double>(at); });
}

// Its rows from `first` on, and before `last`, are multiplied by the factor.
Array with_rows_scaled(const Array& matrix, int64_t first, int64_t last, double factor) {
  return generate_array(DType::f32, matrix.shape, [&](int64_t at) {
    const int64_t row = at / matrix.shape[1];
    return matrix.at<double>(at) * (row >= first && row < last ? factor : 1);
  });
}

Model one_product(const Array& weights) {
  return Model()
      .input("x", {"rows", std::to_string(weights.shape[0])})
      .constant("w", weights)
      .op("y", "MatMul", {"x", "w"})
      .output("y");
}

// Each layer adds its product to a stream, with a gain of its own that no SQNR shows.
Model residual_layers(const std::vector<double>& gains) {
  Model model;
  model.input("stream0", {"24", "32"});
  for (size_t at = 0; at < gains.size(); ++at) {
    const auto name = [&](const char* stem) { return stem + std::to_string(at); };
    model.constant(name("w"), noise({32, 32}, -0.3, 0.3, at + 2));
    model.constant(name("gain"), scalar(gains[at]));
    model.op(name("layer"), "MatMul", {name("stream"), name("w")});
    model.op(name("scaled"), "Mul", {name("layer"), name("gain")});
    model.op("stream" + std::to_string(at + 1), "Add", {name("stream"), name("scaled")});
  }
  return model.output("stream" + std::to_string(gains.size()));
}

Words recipe(const std::string& name, Words more = {}) {
  more.insert(more.end(), {"--precision", name});
  return more;
}

Words ranked_ops(const Outcome& outcome, size_t count) {
  Words names;
  for (size_t at = 0; at < count; ++at) names.push_back(outcome.report["sensitivity"][at]["op"]);
  return names;
}

TEST_CASE("a hundred products are ranked from few trials, as if each were tried alone") {
  std::vector<double> gains(100, 0.02);
  gains[71] = 0.8;
  gains[4] = 0.5;
  gains[38] = 0.3;
  gains[39] = 0.15;
  const Model model = residual_layers(gains);
  const NamedArrays inputs{{"stream0", noise({24, 32}, -1, 1)}};
  const Outcome quick = run(model, inputs, recipe("fp8"));
  const Outcome each = run(model, inputs, recipe("fp8", {"--ranking", "each"}));
  CHECK(ranked_ops(each, 4) == Words{"layer71", "layer4", "layer38", "layer39"});
  CHECK(ranked_ops(quick, 4) == ranked_ops(each, 4));
  CHECK(quick.report["sensitivity"][0] == each.report["sensitivity"][0]);
  CHECK(quick.report["sensitivity"].size() == 100);
  CHECK(quick.report["quantisation"]["trials"] < 40);

  // The figure is the drift of a run in which no other is quantised.
  Words others;
  for (const char* pattern : {"layer?", "layer[!7]?", "layer7[!1]"})
    others.insert(others.end(), {"--keep-fp32", pattern});
  CHECK(run(model, inputs, recipe("fp8", others)).report["outputs"][0]["drift"].get<double>() ==
        doctest::Approx(quick.report["sensitivity"][0]["drift"].get<double>()).epsilon(1e-4));
  CHECK(run(model, inputs, recipe("fp8", {"--ranking", "none"})).report["sensitivity"].empty());
}

TEST_CASE("a ranking covers all samples, with weights and activations apart") {
  const Scratch scratch;
  const Model model = one_product(noise({64, 48}, -1, 1));
  const auto sample = [&](const char* name, const Array& x) {
    return Words{"--inputs", scratch.write(name, io::format_npz({{"x", x}}))};
  };
  const Words plain = sample("plain.npz", noise({32, 64}, -1, 1, 2));
  const Words spiked = sample("spiked.npz", with_element(noise({32, 64}, -1, 1, 3), 5, 20));
  const auto first = [&](const Words& flags) {
    return run(model, {}, recipe("int8", flags)).report["sensitivity"][0];
  };
  // Uniform values over 255 steps, and over 254, have this ratio to their rounding.
  CHECK(first(plain)["activations_sqnr"].get<double>() ==
        doctest::Approx(20 * std::log10(255.0)).epsilon(0.01));
  CHECK(first(spiked)["weights_sqnr"].get<double>() ==
        doctest::Approx(20 * std::log10(254.0)).epsilon(0.01));
  CHECK(first(spiked)["activations_sqnr"] < 35);
  const double both = first({plain[0], plain[1], spiked[0], spiked[1]})["drift"];
  CHECK(both == doctest::Approx(std::hypot(first(plain)["drift"].get<double>(),
                                           first(spiked)["drift"].get<double>()) /
                                std::sqrt(2.0)));
}

TEST_CASE("a fixed scale clips what calibration has not seen, and the case can be handed on") {
  const Scratch scratch;
  const std::string model = scratch.write("m.onnx", one_product(noise({16, 8}, -1, 1)).bytes());
  const auto samples = [&](const char* name, double size) {
    return scratch.write(
        name, io::format_npz({{"x", with_element(noise({64, 16}, -size, size, 2), 0, size)}}));
  };
  const Words flags{"--inputs", samples("loud.npz", 4), "--calibration", samples("quiet.npz", 1)};
  const Outcome clipped = run_file(model, recipe("fp8", flags));
  CHECK(clipped.blame() == "clipping in y");
  CHECK(clipped.says("% of its activations are clipped"));
  CHECK(clipped.says("the fixed scale ends at"));
  CHECK(clipped.report["quantisation"]["cures"][1]["flags"] == Words{"--recipe", "dynamic"});
  CHECK(clipped.report["quantisation"]["cures"][1]["works"] == true);

  const auto with = [&](Words more) {
    more.insert(more.end(), flags.begin(), flags.end());
    return more;
  };
  CHECK(run_file(model, recipe("fp8", with({"--recipe", "dynamic"}))).exit == 0);
  CHECK(run_file(model, recipe("fp8", with({"--recipe", "overflow=nan"}))).blame() ==
        "overflow in y");
  expect(run_file(model, recipe("mxfp8", flags)), 0, "--calibration changes nothing here");

  run_file(model, recipe("fp8", with({"--trace", scratch.path("case.h5")})));
  CHECK(run_file(scratch.path("case.h5")).report["outputs"] == clipped.report["outputs"]);
  const Outcome reduced =
      with_json(recipe("fp8", with({"reduce", model, "-o", scratch.path("small"), "--anonymize"})));
  Words again = reduced.report["command"];
  for (std::string& word : again) {
    if (word == "model.onnx" || word == "inputs.npz")
      word = scratch.path(fmt::format("small/{}", word));
  }
  CHECK(with_json(again).report["culprit"]["cause"] == "clipping");
}

TEST_CASE("small values that share a scale are named, and a finer scale cures that") {
  // A few tokens are large in every channel, and the output weighs the others up again.
  const Array x = with_rows_scaled(noise({32, 16}, -1, 1, 2), 0, 2, 1000);
  Model model;
  model.input("x", {"32", "16"}).constant("w", noise({16, 8}, -1, 1));
  model.constant("gains", with_rows_scaled(filled({32, 1}, 1), 0, 2, 1e-3));
  model.op("product", "MatMul", {"x", "w"}).op("y", "Mul", {"product", "gains"}).output("y");
  const Outcome outcome = run(model, {{"x", x}}, recipe("int8"));
  CHECK(outcome.blame() == "underflow in product");
  CHECK(outcome.says("94% of its activations become 0"));
  CHECK(outcome.report["sensitivity"][0]["cause"] == "small-values");
  for (const Json& cure : outcome.report["quantisation"]["cures"]) {
    const Words flags = cure["flags"];
    const Outcome tried =
        run(model, {{"x", x}}, flags[0] == "--precision" ? flags : recipe("int8", flags));
    CHECK((tried.exit == 0) == cure["works"]);
    CHECK(tried.report["outputs"][0]["drift"] == cure["drift"]);
  }
  CHECK(run(model, {{"x", x}}, recipe("int8", {"--recipe", "group=row"})).exit == 0);
}

TEST_CASE("fast accumulation loses long sums of one sign") {
  const Model model = one_product(noise({4096, 4}, 0, 1));
  const NamedArrays inputs{{"x", noise({4, 4096}, 0, 1, 2)}};
  const auto on = [&](const char* gpu, const char* sums) {
    return run(model, inputs,
               recipe("fp8", {"--gpu-model", gpu, "--recipe", sums, "--tolerance", "0.01"}));
  };
  CHECK(on("h100", "sums=wide").exit == 0);
  CHECK(on("b200", "sums=fast").exit == 0);
  expect(on("h100", "sums=fast"), 1, "its sums stay in the tensor core");
  expect(on("a100", "sums=wide"), 2, "a100 has no tensor cores for FP8");
  for (const char* name : {"fp8-row", "fp8-block", "mxfp8"}) {
    const auto drift = [&](const Words& flags) {
      return run(one_product(noise({300, 140}, -1, 1)), {{"x", noise({5, 300}, -1, 1, 2)}},
                 recipe(name, flags))
          .report["outputs"][0]["drift"]
          .get<double>();
    };
    CHECK(drift({"--gpu-model", "b200"}) == doctest::Approx(drift({})).epsilon(1e-4));
  }
}

TEST_CASE("a recipe reaches TensorFlow's products, and weights that a loop carries") {
  const Array x = noise({6, 40}, -1, 1, 2);
  const Array w = noise({40, 40}, -0.3, 0.3);
  const Json expected =
      run(one_product(w), {{"x", x}}, recipe("nvfp4")).report["outputs"][0]["drift"];
  CHECK(expected > 0.05);
  const TextGraph graph =
      TextGraph().input("x", x.shape).constant("w", w).op("y", "MatMul", {"x", "w"});
  CHECK(run(graph, {{"x", x}}, recipe("nvfp4")).report["outputs"][0]["drift"] == expected);

  const Scratch scratch;
  const Outcome listed =
      with_json(recipe("nvfp4", {"fix", scratch.write("graph.pbtxt", graph.text()), "--tolerance",
                                 "0.01", "-o", scratch.path("fixed.pb")}));
  expect(listed, 3, "only as ONNX");
  CHECK(listed.report["keep_fp32"] == Words{"y"});

  Model body;
  body.input("turn", {}, i64)
      .input("go", {}, boolean)
      .input("h", {"6", "40"})
      .input("v", {"40", "40"});
  body.op("step", "MatMul", {"h", "v"}).op("same", "Identity", {"v"});
  body.output("go").output("step").output("same");
  Model loop;
  loop.input("x", {"6", "40"}).constant("w", w).constant("once", integers({}, {1}));
  loop.op("y", "Loop", {"once", "", "x", "w"}, {{"body", body.as_attribute()}}, {"unused"})
      .output("y");
  const Outcome looped = run(loop, {{"x", x}}, recipe("nvfp4"));
  CHECK(looped.report["outputs"][0]["drift"] == expected);
  CHECK(ranked_ops(looped, 1) == Words{"step"});
}

TEST_CASE("a recipe with nothing to quantise, or data that does not fit it, is refused") {
  const Array square = noise({4, 4}, -1, 1);
  const Model of_inputs = Model().input("x", {"4", "4"}).op("y", "MatMul", {"x", "x"}).output("y");
  expect(run(of_inputs, {{"x", square}}, recipe("int8")), 2, "by a constant weight");
  expect(run(Model().input("x", {"4", "4"}).op("y", "Relu", {"x"}).output("y"), {}, recipe("fp8")),
         2, "finds nothing to quantise");

  const Scratch scratch;
  const auto with = [&](const Words& flags) {
    return run(one_product(square), {{"x", square}}, flags);
  };
  const auto calibrated_on = [&](const NamedArrays& data) {
    return with(recipe("int8", {"--calibration", scratch.write("data.npz", io::format_npz(data))}));
  };
  expect(calibrated_on({{"x", noise({4, 5}, -1, 1)}}), 2, "--calibration");
  expect(calibrated_on({{"image", square}}), 2, "input \"x\" has no data");
  expect(calibrated_on({{"x", with_element(square, 3, NAN)}}), 2, "holds NaN");
  expect(calibrated_on({{"x", with_element(square, 3, INFINITY)}}), 2, "is infinite");
  expect(with(fp16({"--calibration", scratch.path("data.npz")})), 2, "needs a recipe");
  expect(with(recipe("int8", {"--recipe", "group=0"})), 2, "group takes tensor, row");
  expect(with(recipe("int8", {"--recipe", "overflow=nan"})), 2, "has no NaN");
  expect(with(recipe("int4", {"--recipe", "activations-only"})), 2, "neither the weights nor");
  expect(with(recipe("fp8", {"--recipe", "sums=fast"})), 2, "--gpu-model");
  expect(with(recipe("fp8", {"--recipe", "range:z=0:1"})), 2, "names no op");
}

TEST_CASE("a saved report of a quantised run gives the same reports again") {
  const Scratch scratch;
  const Model model = residual_layers({0.1, 3, 0.2, 0.1});
  const Words data{scratch.write("m.onnx", model.bytes()), "--precision", "mxfp4", "--tolerance",
                   "0.1"};
  for (Words words : {Words{"run"}, Words{"fix", "-o", scratch.path("fixed.onnx")}}) {
    words.insert(words.end(), data.begin(), data.end());
    words.insert(words.end(), {"--json", scratch.path("a.json"), "--html", scratch.path("a.html")});
    const Outcome first = call(words);
    const Outcome again = call({"report", scratch.path("a.json"), "--json", scratch.path("b.json"),
                                "--html", scratch.path("b.html")});
    CHECK(again.out == first.out);
    CHECK(read_file(scratch.path("b.json")) == read_file(scratch.path("a.json")));
    CHECK(read_file(scratch.path("b.html")) == read_file(scratch.path("a.html")));
    CHECK(read_file(scratch.path("a.html")).find("<figure id=\"trade\">") != std::string::npos);
  }
  const Json fixed = Json::parse(read_file(scratch.path("a.json")));
  CHECK(fixed["keep_fp32"] == Words{"layer1"});
  CHECK(fixed["fix"]["lists"][1]["text"] == "nodes_to_exclude=[\"layer1\"]");

  // The weights of the file that it wrote stay at two to a byte when that is loaded.
  io::ModelFiles files;
  const Graph graph = onnx::import_model(files, scratch.path("fixed.onnx"));
  const Value& weights = graph.values.at(graph.find("w0_quantized").value_or(no_value));
  CHECK(weights.constant.value_or(Array()).bytes() == 32 * 32 / 2);
}

}  // namespace
}  // namespace opdiff::test
