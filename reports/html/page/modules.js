// The ops as a tree: by module where the exporter kept them, and else by the scopes in their names.

import {driftOf, ops} from './data.js';

const deepest = 12;
const hasModules = ops.some(op => op.module);
const separator = hasModules ? '.' : '/';

function newModule(name, parent) {
  const path = parent && parent.parent ? parent.path + separator + name : name;
  return {name, path, parent, children: new Map(), ops: []};
}

function grow() {
  const top = newModule('', null);
  for (const op of ops) {
    const parts = hasModules ? op.module.split('.') : op.name.split('/').slice(0, -1);
    let module = top;
    top.ops.push(op);
    for (const part of parts.filter(Boolean).slice(0, deepest)) {
      if (!module.children.has(part)) module.children.set(part, newModule(part, module));
      module = module.children.get(part);
      module.ops.push(op);
    }
    op.home = module;
  }
  return top;
}

export const wholeModel = grow();

// For each, `of` gives an op's figure or null, and `rank` grows as that gets worse.
export const measures = {
  drift: {of: driftOf, rank: x => x},
  headroom: {of: op => op.headroom, rank: x => 1 / x},
};

// Null if none of them has the figure.
export function worstOp(some, {of, rank}) {
  let worst = null;
  for (const op of some) {
    if (of(op) !== null && (worst === null || rank(of(op)) > rank(of(worst)))) worst = op;
  }
  return worst;
}

// The word that finds a module's ops in the table, where a space would end it.
export function searchWord(module) {
  return `in:${module.path.replaceAll(' ', '_')}`;
}

export function liesIn(op, word) {
  for (let module = op.home; module.parent; module = module.parent) {
    if (searchWord(module).toLowerCase() === word) return true;
  }
  return false;
}

// The outermost sets of three or more modules whose names differ only in a number.
export function repeatedLayers(module = wholeModel) {
  const kinds = new Map();
  for (const child of module.children.values()) {
    const kind = child.name.replace(/[_.]?\d+/, '');
    if (!kinds.has(kind)) kinds.set(kind, []);
    kinds.get(kind).push(child);
  }
  return [...kinds.values()].flatMap(alike => {
    return alike.length >= 3 ? [alike] : alike.flatMap(child => repeatedLayers(child));
  });
}
