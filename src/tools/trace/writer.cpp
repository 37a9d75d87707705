#include "tools/trace/writer.h"

#include <functional>

namespace opdiff::trace {
namespace {

template <class Row, class Member>
Array column_of(DType dtype, const std::vector<Row>& rows, Member member) {
  return generate_array(dtype, {std::ssize(rows)},
                        [&](int64_t at) { return std::invoke(member, rows[at]); });
}

}  // namespace

Writer::Writer(const std::string& path) : draft_(io::OutputFile(path)), file_(draft_.path(), path) {
  file_.write("opdiff_format", make_array({}, Ints{format_version}));
}

void Writer::write_capture(const Capture& capture) {
  const auto write_model = [&](const std::string& group, const CarriedModel& model) {
    file_.write(group + "/path", link_name(model.path));
    file_.write(group + "/checkpoint", link_name(model.checkpoint));
    for (const auto& [name, bytes] : model.files) {
      file_.write(group + "/files/" + link_name(name),
                  Array{DType::u8, {static_cast<int64_t>(bytes.size)}, bytes.data});
    }
  };
  write_model("model", capture.model);
  if (capture.original) write_model("original", *capture.original);
  file_.write("arguments", capture.arguments);
  file_.write("environment", capture.environment);
  file_.write("recorded",
              generate_array(DType::boolean, {}, [&](int64_t) { return capture.recorded; }));
}

void Writer::begin_sample(const std::string& name, const Program& program) {
  graph_ = &program.graph();
  sample_ = fmt::format("samples/{}/", samples_++);
  digests_.clear();
  file_.write(sample_ + "name", name);
  for (const auto& [id, array] : program.feeds()) {
    for (const NamedArray& part : as_named(graph_->values[id].name, array))
      file_.write(sample_ + "inputs/" + link_name(part.name), part.array);
  }
}

void Writer::digest(const Observation& seen) {
  if (!seen.target) return;
  Digest& digest = digests_[graph_->values[seen.id].name];
  // Only a pass that has started anew goes back.
  const bool anew = digest.iterations && seen.iterations <= *digest.iterations;
  digest = {digest_of(*seen.target, anew ? 0 : digest.value), seen.iterations};
}

void Writer::keep(const Observation& seen) {
  const std::string link = link_name(graph_->values[seen.id].name, seen.iterations);
  const auto keep_side = [&](const char* side, const std::optional<Array>& array) {
    const std::string path = fmt::format("{}{}/{}", sample_, side, link);
    if (array && !file_.has(path)) file_.write(path, *array);
  };
  keep_side("reference", seen.reference);
  keep_side("target", seen.target);
}

void Writer::write_statistics(const std::string& side, const std::vector<Statistics>& rows) {
  const std::string group = sample_ + "statistics/" + side;
  file_.write(group + "/min", column_of(DType::f64, rows, &Statistics::min));
  file_.write(group + "/max", column_of(DType::f64, rows, &Statistics::max));
  file_.write(group + "/mean", column_of(DType::f64, rows, &Statistics::mean));
  file_.write(group + "/finite", column_of(DType::i64, rows, &Statistics::finite));
  file_.write(group + "/nan", column_of(DType::i64, rows, &Statistics::nan));
  file_.write(group + "/inf", column_of(DType::i64, rows, &Statistics::inf));
  file_.write(group + "/zero", column_of(DType::i64, rows, &Statistics::zero));
}

void Writer::end_sample(const RunReport& result) {
  io::Texts names;
  io::Texts ops;
  io::Texts shapes;
  std::vector<double> drifts;
  std::vector<uint64_t> digests;
  std::vector<Statistics> reference;
  std::vector<Statistics> target;
  for (const OpReport& op : result.ops) {
    for (const TensorReport& tensor : op.outputs) {
      names.push_back(link_name(tensor.name));
      ops.push_back(link_name(op.op.name));
      shapes.push_back(to_string(tensor.shape));
      drifts.push_back(tensor.is_hole ? std::nan("") : tensor.drift);
      digests.push_back(digests_[tensor.name].value);
      reference.push_back(tensor.reference.value_or(Statistics()));
      target.push_back(tensor.target.value_or(Statistics()));
    }
  }
  const Shape rows{std::ssize(names)};
  file_.write(sample_ + "statistics/name", names);
  file_.write(sample_ + "statistics/op", ops);
  file_.write(sample_ + "statistics/shape", shapes);
  file_.write(sample_ + "statistics/drift", make_array(rows, std::move(drifts)));
  file_.write(sample_ + "statistics/digest", make_array(rows, std::move(digests)));
  write_statistics("reference", reference);
  write_statistics("target", target);
}

void Writer::finish(const std::string& json_report) {
  file_.write("report", json_report);
  file_.close();
  draft_.publish();
}

}  // namespace opdiff::trace
