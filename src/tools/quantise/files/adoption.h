#pragma once

// Puts the quantisers of a file into its original. There each can be switched off, so a file gets
// the same ranking as a recipe, and `fix` can write it again with some ops left out.

#include "compare/original.h"
#include "tools/quantise/files/coded_inputs.h"
#include "tools/quantise/subject.h"

namespace opdiff {

// Ops and edges are the original's, unless they are said to be the file's.
struct Adoption {
  Quantising quantising;
  // The ops that keep each edge quantised. Its cost is put down to the first.
  std::map<Edge, std::vector<NodeId>> owners;
  std::map<Edge, ValueId> codes;       // in the file
  std::map<NodeId, NodeId> pairs;      // from the file's ops
  std::map<Edge, ScalingLoss> losses;  // of the constants
  std::map<Edge, AlteredConstant> alterations;

  // What is left with those ops excluded.
  Quantising without(const OpSet& excluded) const;
  // The recipe that is most like it.
  const Recipe& nearest_recipe() const;
};

// Whether the file quantises what the original does not.
bool is_quantised_from(const Graph& original, const Graph& file);
// How far such a file may drift.
double tolerance_of_file(const Graph& file);

Adoption adopt_quantisers(const Program& original, const Program& file, Backend& backend,
                          Monitor& monitor);

// Pairs the file's tensors and constants with the original's by their real values.
void pair_through_quantisers(const Adoption& adoption, const Program& original, const Program& file,
                             Backend& backend, Monitor& monitor, Counterparts& counterparts);

// The adoption must outlive it.
std::unique_ptr<Subject> subject_of_file(const Adoption& adoption, const Program& original);

}  // namespace opdiff
