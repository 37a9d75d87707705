#include "import/tensorflow/frames.h"

#include <algorithm>
#include <map>

#include "graph/graph.h"
#include "import/tensorflow/types.h"

namespace opdiff::tf {
namespace {

using Predecessors = std::vector<std::vector<size_t>>;

constexpr size_t deepest_frame = 64;

Predecessors predecessors_of(const Body& body) {
  Predecessors predecessors;
  for (const Op& op : body) {
    predecessors.push_back(op.controls);
    for (const Port input : op.inputs) {
      if (!is_back_edge(body, op, input)) predecessors.back().push_back(input.op);
    }
  }
  return predecessors;
}

// An op that could not be sorted has a predecessor that could not either, so going back from it
// always ends on a cycle.
void break_cycles(Body& body, Predecessors& predecessors) {
  std::vector<bool> settled(body.size());
  for (const size_t op : stable_topological_order(predecessors)) settled[op] = true;
  std::vector<bool> on_path(body.size());
  for (size_t start = 0; start < body.size(); ++start) {
    std::vector<size_t> path{start};
    while (!settled[start]) {
      const size_t op = path.back();
      on_path[op] = true;
      const auto open =
          std::ranges::find_if(predecessors[op], [&](size_t p) { return !settled[p]; });
      if (open != predecessors[op].end() && !on_path[*open]) {
        path.push_back(*open);
        continue;
      }
      if (open != predecessors[op].end()) {
        body[op].flaw = fmt::format("it lies on a cycle with \"{}\"", body[*open].name);
        body[op].inputs.clear();
        body[op].controls.clear();
        predecessors[op].clear();
      }
      settled[op] = true;
      path.pop_back();
    }
  }
}

class FrameFinder {
 public:
  FrameFinder(const Body& body, const Predecessors& predecessors)
      : body_(&body), predecessors_(&predecessors), home_(body.size()), results_(body.size()) {
    for (const size_t op : stable_topological_order(predecessors)) place(op);
  }

  std::vector<Frame> sorted() && {
    op_places_.resize(body_->size());
    frame_places_.assign(frames_.size(), SIZE_MAX);
    for (size_t op = 0; op < body_->size(); ++op) enrol(op);
    std::vector<Predecessors> earlier;
    for (const Frame& frame : frames_) earlier.emplace_back(frame.members.size());
    for (size_t op = 0; op < body_->size(); ++op) {
      for (const size_t before : (*predecessors_)[op]) link(before, op, earlier);
    }
    for (size_t index = 0; index < frames_.size(); ++index) {
      Frame& frame = frames_[index];
      std::vector<Frame::Member> members;
      for (const size_t at : stable_topological_order(earlier[index]))
        members.push_back(frame.members[at]);
      if (members.size() < frame.members.size()) {
        throw InputError("one of its loops needs its own result to start");
      }
      frame.members = std::move(members);
    }
    return std::move(frames_);
  }

 private:
  void place(size_t index) {
    const Op& op = (*body_)[index];
    size_t frame = 0;
    for (const size_t before : (*predecessors_)[index]) {
      if (depths_[results_[before]] > depths_[frame]) frame = results_[before];
    }
    if (op.is("Exit") && frame != 0) {
      frames_[frame].exits.push_back(index);
      frame = parents_[frame];
    }
    home_[index] = frame;
    results_[index] = op.is("Enter") ? entered(op, frame) : frame;
  }

  size_t entered(const Op& op, size_t parent) {
    const AttrValue* name = find_attribute(*op.node, "frame_name");
    const auto [entry, added] =
        by_name_.try_emplace({parent, name != nullptr ? name->s() : ""}, frames_.size());
    if (!added) return entry->second;
    if (depths_[parent] == deepest_frame)
      throw InputError("its loops nest over {} deep", deepest_frame);
    frames_.push_back({entry->first.second});
    parents_.push_back(parent);
    depths_.push_back(depths_[parent] + 1);
    return entry->second;
  }

  // A frame takes the place of its first op.
  void enrol(size_t op) {
    op_places_[op] = frames_[home_[op]].members.size();
    frames_[home_[op]].members.push_back({false, op});
    for (size_t frame = home_[op]; frame != 0 && frame_places_[frame] == SIZE_MAX;
         frame = parents_[frame]) {
      frame_places_[frame] = frames_[parents_[frame]].members.size();
      frames_[parents_[frame]].members.push_back({true, frame});
    }
  }

  // Orders the members that hold the two ops, in the innermost frame that holds both.
  void link(size_t before, size_t after, std::vector<Predecessors>& earlier) const {
    std::pair from{home_[before], op_places_[before]};
    std::pair to{home_[after], op_places_[after]};
    while (from.first != to.first) {
      auto& deeper = depths_[from.first] > depths_[to.first] ? from : to;
      deeper = {parents_[deeper.first], frame_places_[deeper.first]};
    }
    earlier[to.first][to.second].push_back(from.second);
  }

  const Body* body_;
  const Predecessors* predecessors_;
  std::vector<size_t> home_;     // the frame that each op is a member of
  std::vector<size_t> results_;  // the frame that its results go to
  std::vector<Frame> frames_{1};
  std::vector<size_t> parents_{0};
  std::vector<size_t> depths_{0};
  std::map<std::pair<size_t, std::string>, size_t> by_name_;
  std::vector<size_t> op_places_;  // among the members of its frame
  std::vector<size_t> frame_places_;
};

}  // namespace

bool is_back_edge(const Body& body, const Op& op, Port input) {
  return op.is("Merge") && body[input.op].is("NextIteration");
}

std::vector<Frame> frames_of(Body& body) {
  Predecessors predecessors = predecessors_of(body);
  break_cycles(body, predecessors);
  return FrameFinder(body, predecessors).sorted();
}

}  // namespace opdiff::tf
