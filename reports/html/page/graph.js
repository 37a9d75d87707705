import {culprit, culpritOp, driftOf, ops} from './data.js';
import {drawn, element, label, reveal, shortened} from './dom.js';
import {addressOf} from './links.js';
import {counted, figure} from './numbers.js';

const nodeSize = {
  width: 270,
  height: 42,
  across: 290,
  down: 66,
  letters: 34
};
const mostAbreast = 4;
const mostOnPath = 7;

// A node's key is an op's place, or the name of a tensor that no op gives.
function nodeFor(key) {
  if (typeof key === 'string') return {key, name: key, about: 'input', sources: []};
  const op = ops[key];
  const marks = op.marks.map(mark => mark.sign).join('');
  const drift = driftOf(op) === null ? '' : `drift ${figure(driftOf(op))}`;
  const about = [`${marks} ${op.type}`.trim(), op.precision, drift];
  return {key, op, name: op.name, about: about.filter(Boolean).join(' · '), sources: op.sources};
}

function placeholder(name, about, sources = []) {
  return {key: Symbol(), name, about, sources, isSkipped: true};
}

// From the culprit to the output, with the middle of a long way folded.
function pathNodes(start) {
  const keys = [...new Set([start, ...culprit.path.filter(key => typeof key === 'number')])];
  const nodes = keys.map(nodeFor);
  if (nodes.length > mostOnPath) {
    const folded = nodes.length - mostOnPath + 1;
    nodes.splice(4, folded, placeholder('…', counted(folded, 'more op')));
  }
  if (culprit.output) {
    const {name, drift, sound} = culprit.output;
    const about = `${sound ? '✓ sound' : '✗ failing'} output · drift ${figure(Number(drift))}`;
    nodes.push({key: Symbol(), name, about, sources: [], isEnd: true});
  }
  return nodes.map((node, step) => ({...node, isOnPath: true, after: nodes[step - 1]}));
}

// Rows of nodes: two of ancestors, and then the path with the culprit's other readers beside it.
function graphRows(start) {
  const path = pathNodes(start);
  const shown = new Set(path.map(node => node.key));
  const rowOf = (keys, room, edgesOfRest) => {
    const fresh = [...new Set(keys)].filter(key => !shown.has(key));
    const kept = fresh.length > room ? fresh.slice(0, room - 1) : fresh;
    kept.forEach(key => shown.add(key));
    const row = kept.map(nodeFor);
    const rest = fresh.length - kept.length;
    return rest === 0 ? row : [...row, placeholder('…', `${rest} more`, edgesOfRest)];
  };
  const parents = rowOf(path[0].sources, mostAbreast, []);
  path[0].sources = [...path[0].sources, ...parents.map(node => node.key)];
  const grandparents = rowOf(parents.flatMap(node => node.sources), mostAbreast, []);
  const readers = ops.filter(op => op.sources.includes(start)).map(op => op.place);
  const beside = rowOf(readers, 2, [start]);
  const rows = [grandparents, parents, ...path.map(node => [node])];
  rows[3] = [...(rows[3] || []), ...beside];
  return rows.filter(row => row.length > 0);
}

function placeNodes(rows) {
  rows.forEach((row, level) => row.forEach((node, index) => {
    const column = row[0].isOnPath ? [0, 1, -1][index] : index - (row.length - 1) / 2;
    Object.assign(node, {level, x: column * nodeSize.across, y: level * nodeSize.down + 4});
  }));
  return rows.flat();
}

function drawEdge(from, to, isOnPath) {
  const kind = isOnPath ? 'edge on-path' : 'edge';
  const half = nodeSize.width / 2;
  if (from.level === to.level) {
    const side = Math.sign(to.x - from.x);
    if (Math.abs(to.x - from.x) > nodeSize.across) return null;
    const d = `M${from.x + side * half},${to.y + nodeSize.height / 2}H${to.x - side * (half + 3)}`;
    return drawn('path', {class: kind, d});
  }
  if (to.level > from.level + 1) {
    // Around the rows between.
    const [y1, y2] = [from.y + nodeSize.height / 2, to.y + nodeSize.height / 2];
    const bend = Math.min(from.x, to.x) - half - 24 - 8 * (to.level - from.level);
    const d = `M${from.x - half},${y1}C${bend},${y1} ${bend},${y2} ${to.x - half - 3},${y2}`;
    return drawn('path', {class: kind, d});
  }
  const lean = Math.sign(to.x - from.x) * nodeSize.width / 3;
  const d = `M${from.x + lean},${from.y + nodeSize.height}L${to.x - lean},${to.y - 3}`;
  return to.level < from.level ? null : drawn('path', {class: kind, d});
}

function drawEdges(nodes) {
  const byKey = new Map(nodes.map(node => [node.key, node]));
  return nodes.map(node => {
    const previous = node.after && byKey.get(node.after.key);
    const others = [...new Set(node.sources)].map(key => byKey.get(key));
    return [
      ...others.filter(from => from && from !== previous && from !== node)
          .map(from => drawEdge(from, node, false)),
      previous ? drawEdge(previous, node, true) : null,
    ];
  });
}

function drawNode(node, isBlamed) {
  const {width, height} = nodeSize;
  const kinds = [node.isOnPath && 'on-path', isBlamed && 'blamed', node.isSkipped && 'skipped'];
  const attributes = {
    class: ['node', ...kinds.filter(Boolean)].join(' '),
    href: node.op ? addressOf(node.op) : null,
  };
  const rx = node.op || node.isSkipped ? 5 : height / 2;
  return drawn(
      node.op ? 'a' : 'g', attributes, drawn('title', {}, node.name),
      drawn('rect', {x: node.x - width / 2, y: node.y, width, height, rx}),
      label('strong middle', node.x, node.y + 18, shortened(node.name, nodeSize.letters)),
      label('middle', node.x, node.y + 34, node.about));
}

function arrowHead() {
  const marker = {
    id: 'arrow',
    markerUnits: 'userSpaceOnUse',
    markerWidth: 9,
    markerHeight: 8,
    refX: 6,
    refY: 4,
    orient: 'auto',
  };
  return drawn('marker', marker, drawn('path', {d: 'M0,0L9,4L0,8z'}));
}

export function showGraph() {
  const start = culpritOp ? culpritOp.place : culprit.name;
  const rows = graphRows(start);
  const nodes = placeNodes(rows);
  if (nodes.length < 2) return;
  const reach = Math.max(...nodes.map(node => Math.abs(node.x)), 80) + nodeSize.width / 2 + 4;
  const height = (rows.length - 1) * nodeSize.down + nodeSize.height + 8;
  const svg = drawn(
      'svg', {width: 2 * reach, height, viewBox: `${- reach} 0 ${2 * reach} ${height}`},
      arrowHead(), drawEdges(nodes), nodes.map(node => drawNode(node, node.key === start)));
  const key = 'Thick lines lead from the culprit, ▼, to the output. Constants are left out.';
  reveal('graph').append(
      element('p', {class: 'quiet'}, key), element('div', {class: 'scrolls'}, svg));
}
