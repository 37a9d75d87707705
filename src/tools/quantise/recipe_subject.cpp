#include "tools/quantise/subject.h"

namespace opdiff {
namespace {

class RecipeSubject final : public Subject {
 public:
  RecipeSubject(const Program& program, const Policy& policy) : plan_(make_plan(program, policy)) {
    std::ranges::copy_if(program.nodes(), std::back_inserter(ops_),
                         [&](NodeId id) { return plan_[id].quantised != nullptr; });
  }

  std::vector<NodeId> ops() const override { return ops_; }

  Plan only(const OpSet& ops) const override {
    OpSet others(ops_.begin(), ops_.end());
    for (const NodeId id : ops) others.erase(id);
    return without(others);
  }

  Plan without(const OpSet& excluded) const override {
    Plan plan = plan_;
    for (const NodeId id : excluded) plan[id].quantised.reset();
    return plan;
  }

  void examine(const RunContext& context, const Interpreter& before,
               EvidenceByOp& evidence) const override {
    if (const auto& op = plan_[before.next()].quantised)
      examine_recipe({context, before}, *op, evidence[before.next()]);
  }

 private:
  Plan plan_;
  std::vector<NodeId> ops_;
};

}  // namespace

std::unique_ptr<Subject> subject_of_recipe(const Program& program, const Policy& policy) {
  return std::make_unique<RecipeSubject>(program, policy);
}

}  // namespace opdiff
