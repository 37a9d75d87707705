// Repeated layers side by side: a column for each layer, and a row for each of its parts.

import {tolerances} from './data.js';
import {box, drawn, element, label, picture, reveal, shortened} from './dom.js';
import {addressOf, follow} from './links.js';
import {measures, repeatedLayers, worstOp} from './modules.js';
import {counted, figure, ticks} from './numbers.js';

const mostMaps = 4;
const mostParts = 40;
const mostLayers = 100;
const partsWidth = 250;
const cellHeight = 18;

const breaksLimit = {
  drift: x => x > tolerances[0],
  headroom: x => x <= 1,
};



// Where there are too many, neighbouring layers share a column, and the last parts a row.
function gridOf(layers) {
  const width = Math.ceil(layers.length / mostLayers);
  const parts = new Map();
  layers.forEach((layer, at) => {
    for (const op of layer.ops) {
      const name = op.home.path.slice(layer.path.length + 1) || op.type;
      const part = parts.has(name) || parts.size < mostParts ? name : 'other parts';
      if (!parts.has(part)) parts.set(part, []);
      const cells = parts.get(part);
      const column = Math.floor(at / width);
      if (!cells[column]) cells[column] = [];
      cells[column].push(op);
    }
  });
  return {
    layers,
    width,
    columns: Math.ceil(layers.length / width),
    parts: [...parts.keys()],
    cells: [...parts.values()]
  };
}

// From 0 to 1, on a logarithmic scale over at most four decades.
function shading(ranks) {
  const powers = ranks.filter(x => x > 0 && x < Infinity).map(Math.log10);
  const high = powers.reduce((a, b) => Math.max(a, b), -Infinity);
  const low = Math.max(high - 4, powers.reduce((a, b) => Math.min(a, b), high - 1));
  const shade = x => x > 0 ? Math.max(0, Math.min(1, (Math.log10(x) - low) / (high - low))) : 0;
  return powers.length === 0 ? {shade: x => +(x > 0)} : {shade, ends: [10 ** low, 10 ** high]};
}

function addCellCursor(svg, grid, cellWidth, describe, opAt) {
  const cursor = svg.appendChild(box('chosen', 0, 0, 0, 0));
  let [row, column] = [0, 0];
  const moveTo = (y, x) => {
    row = Math.max(0, Math.min(grid.parts.length - 1, y));
    column = Math.max(0, Math.min(grid.columns - 1, x));
    const place = {x: partsWidth + column * cellWidth, y: row * cellHeight};
    Object.entries({...place, width: cellWidth, height: cellHeight})
        .forEach(([name, value]) => cursor.setAttribute(name, value));
    describe(row, column);
  };
  const open = () => opAt(row, column) && follow(addressOf(opAt(row, column)));
  const steps = new Map([
    ['ArrowLeft', [0, -1]], ['ArrowRight', [0, 1]], ['ArrowUp', [-1, 0]], ['ArrowDown', [1, 0]],
    ['Home', [0, -grid.columns]], ['End', [0, grid.columns]]
  ]);
  svg.addEventListener('focus', () => moveTo(row, column));
  svg.addEventListener('click', open);
  svg.addEventListener('pointermove', event => {
    const {left, top} = svg.getBoundingClientRect();
    moveTo(
        Math.floor((event.clientY - top) / cellHeight),
        Math.floor((event.clientX - left - partsWidth) / cellWidth));
  });
  svg.addEventListener('keydown', event => {
    if (event.key === 'Enter') open();
    if (!steps.has(event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    moveTo(row + steps.get(event.key)[0], column + steps.get(event.key)[1]);
  });
}

function heatMap(grid, name) {
  const {of, rank} = measures[name];
  const worst = grid.cells.map(row => row.map(cell => worstOp(cell, measures[name])));
  const {shade, ends} = shading(worst.flat().filter(Boolean).map(op => rank(of(op))));
  const cellWidth = Math.min(44, Math.floor(900 / grid.columns));
  const cells = worst.map((row, y) => row.flatMap((op, x) => {
    if (!op) return [];
    const [left, top] = [partsWidth + x * cellWidth, y * cellHeight];
    const isBad = breaksLimit[name](of(op));
    const cell = box(isBad ? 'heat over' : 'heat', left, top, cellWidth - 1, cellHeight - 1);
    cell.setAttribute('fill-opacity', isBad ? 1 : 0.06 + 0.94 * shade(rank(of(op))));
    return isBad ? [cell, label('middle on-heat', left + cellWidth / 2, top + 13, '×')] : [cell];
  }));
  const bottom = grid.parts.length * cellHeight;
  const names = ticks(0, grid.columns - 1, grid.columns * cellWidth / 30).map(x => {
    const [number] = grid.layers[x * grid.width].name.match(/\d+/) || ['0'];
    return label('middle', partsWidth + (x + 0.5) * cellWidth, bottom + 14, shortened(number, 5));
  });
  const title =
      `${shortened(grid.layers[0].path, 80)} and ${counted(grid.layers.length - 1, 'more layer')}`;
  const svg = picture(
      partsWidth + grid.columns * cellWidth, bottom + 20, title, drawn('g', {}, cells), names,
      grid.parts.map(
          (part, y) => label('end', partsWidth - 8, y * cellHeight + 13, shortened(part, 36))));
  svg.setAttribute('tabindex', 0);
  const scale = ends ?
      `The faintest is ${figure(rank(ends[0]))}, and the strongest ${figure(rank(ends[1]))}. ` :
      '';
  const key = `${scale}×: ${name === 'drift' ? 'over the tolerance' : 'overflowed'}.`;
  const readout = element('p', {class: 'readout', 'aria-live': 'polite'}, key);
  const describe = (y, x) => {
    const op = worst[y][x];
    readout.textContent = op ?
        `${op.home.path}: ${name} ${figure(of(op))} in ${op.name} (${op.type})` :
        `${grid.layers[x * grid.width].path} has no ${name} in ${grid.parts[y]}`;
  };
  addCellCursor(svg, grid, cellWidth, describe, (y, x) => worst[y][x]);
  svg.addEventListener('pointerleave', () => readout.replaceChildren(key));
  return element(
      'figure', {}, element('figcaption', {}, title), element('div', {class: 'scrolls'}, svg),
      readout);
}

export function showLayers() {
  const size = layers => layers.reduce((sum, layer) => sum + layer.ops.length, 0);
  const grids = repeatedLayers().sort((a, b) => size(b) - size(a)).slice(0, mostMaps).map(gridOf);
  if (grids.length === 0) return;
  const section = reveal('layers');
  const draw = () => {
    const name = section.querySelector(':checked').value;
    section.querySelector('#maps').replaceChildren(...grids.map(grid => heatMap(grid, name)));
  };
  section.querySelector('fieldset').hidden =
      !worstOp(grids.flatMap(grid => grid.layers.flatMap(layer => layer.ops)), measures.headroom);
  section.addEventListener('change', draw);
  draw();
}
