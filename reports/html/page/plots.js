import {culpritOp, driftOf, greatest, narrowest, ops, targetName, tolerances} from './data.js';
import {drawn, element, label, line, picture, reveal} from './dom.js';
import {addressOf, follow} from './links.js';
import {figure, grouped, powerOfTen, ticks} from './numbers.js';

// Marks lie above the frame. Values that a logarithm cannot place have bands of their own.
const plotRows = {
  marks: 14,
  broken: 28,
  top: 46,
  bottom: 176,
  zero: 194,
  axis: 214,
  height: 220
};
const plotLeft = 64;
const plotRight = 12;

class Scales {
  constructor(width, series, limits, [floor, ceiling]) {
    this.right = width - plotRight;
    const powers = [...series.flatMap(curve => curve.values), ...limits.map(limit => limit.value)]
                       .filter(x => x > 0 && x < Infinity)
                       .map(Math.log10);
    const least = powers.reduce((a, b) => Math.min(a, b), 0);
    const most = powers.reduce((a, b) => Math.max(a, b), 0);
    this.low = Math.floor(Math.max(least - 0.1, Math.log10(floor)));
    this.high = Math.ceil(Math.min(most + 0.1, Math.log10(ceiling)));
    this.isCut = least < this.low || most > this.high;
  }

  x(place) {
    return Math.round(plotLeft + (place + 0.5) / ops.length * (this.right - plotLeft));
  }

  placeAt(x) {
    return Math.floor((x - plotLeft) / (this.right - plotLeft) * ops.length);
  }

  y(value) {
    if (value === 0) return plotRows.zero;
    if (value === Infinity) return plotRows.broken;
    return this.yOfPower(Math.log10(value));
  }

  yOfPower(power) {
    const share = Math.max(0, Math.min(1, (power - this.low) / (this.high - this.low)));
    return Math.round(plotRows.bottom + share * (plotRows.top - plotRows.bottom));
  }
}

function drawAxes(scales, brokenName) {
  const level = (y, text) => {
    return [line('grid', plotLeft, y, scales.right, y), label('end', plotLeft - 8, y + 4, text)];
  };
  const powers = ticks(scales.low, scales.high, 6);
  const places = ticks(1, ops.length, (scales.right - plotLeft) / 80);
  return [
    level(plotRows.broken, brokenName),
    level(plotRows.zero, '0'),
    ...powers.map(power => level(scales.yOfPower(power), powerOfTen(power))),
    label('end', plotLeft - 8, plotRows.axis, 'op'),
    ...places.map(place => label('middle', scales.x(place - 1), plotRows.axis, grouped(place))),
  ];
}

// Where ops share a column of pixels, the greatest value stands for them. The line breaks at a
// null, and passes over an op that has no such value.
function drawCurve(scales, {kind, values}) {
  const columns = new Map();
  values.forEach((value, place) => {
    const x = scales.x(place);
    const known = columns.has(x) ? columns.get(x) : null;
    if (value !== undefined) columns.set(x, value === null ? known : Math.max(value, known));
  });
  const points = [...columns].map(([x, value]) => value === null ? '' : `${x},${scales.y(value)}`);
  const joined = points.map((point, at) => point && `${points[at - 1] ? 'L' : 'M'}${point}`);
  const dotted = points.filter((point, at) => {
    return point && (points.length <= 150 || (!points[at - 1] && !points[at + 1]));
  });
  return [
    drawn('path', {class: `curve ${kind}`, d: joined.join('')}),
    drawn('path', {class: `curve dots ${kind}`, d: dotted.map(point => `M${point}h0`).join('')}),
  ];
}

function drawCrosses(scales, crossed) {
  const columns = new Set(crossed.map(op => scales.x(op.place)));
  const d = [...columns].map(x => `M${x - 3},${plotRows.broken - 3}l6,6m0,-6l-6,6`).join('');
  return drawn('path', {class: 'broken', d});
}

function drawLimits(scales, limits) {
  let taken = -Infinity;
  return limits.map(({value, name}) => {
    const y = scales.y(value);
    // They come from the top down, and one that is too near the last is named below its line.
    taken = y - 5 < taken + 13 ? y + 13 : y - 5;
    return [
      line('limit', plotLeft, y, scales.right, y),
      label('of-limit haloed', plotLeft + 4, taken, `${name} ${figure(value)}`),
    ];
  });
}

function drawMarks(scales) {
  const columns = new Map();
  for (const op of ops.filter(op => op.marks.length > 0 && op !== culpritOp)) {
    const column = Math.round(scales.x(op.place) / 8);
    if (!columns.has(column) || op.marks[0].isBad) columns.set(column, op);
  }
  const marks = [...columns.values(), ...(culpritOp ? [culpritOp] : [])].map(op => {
    const kind = op.marks[0].isBad ? 'mark haloed bad' : 'mark';
    return label(kind, scales.x(op.place), plotRows.marks, op.marks[0].sign);
  });
  if (!culpritOp) return marks;
  const x = scales.x(culpritOp.place);
  return [line('pointer', x, plotRows.marks + 2, x, plotRows.zero), ...marks];
}

function addCursor(svg, scales, readout, describe) {
  const cursor = svg.appendChild(line('cursor', 0, 0, 0, 0));
  let current = culpritOp || ops[0];
  const moveTo = place => {
    current = ops[Math.max(0, Math.min(ops.length - 1, place))];
    const x = scales.x(current.place);
    Object.entries({x1: x, x2: x, y1: plotRows.broken, y2: plotRows.zero})
        .forEach(([name, value]) => cursor.setAttribute(name, value));
    const marks = current.marks.map(mark => `; ${mark.text}`).join('');
    readout.textContent =
        `Op ${current.place + 1}, ${current.name} (${current.type}): ${describe(current)}${marks}`;
  };
  const leap = Math.ceil(ops.length / 20);
  const steps = new Map([
    ['ArrowLeft', -1], ['ArrowRight', 1], ['PageUp', -leap], ['PageDown', leap],
    ['Home', -ops.length], ['End', ops.length]
  ]);
  svg.addEventListener('focus', () => moveTo(current.place));
  svg.addEventListener('pointermove', event => {
    moveTo(scales.placeAt(event.clientX - svg.getBoundingClientRect().left));
  });
  svg.addEventListener('click', () => follow(addressOf(current)));
  svg.addEventListener('keydown', event => {
    if (event.key === 'Enter') follow(addressOf(current));
    if (!steps.has(event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    moveTo(current.place + steps.get(event.key));
  });
}

function drawPlot(id, {series, limits, extent, brokenName, crossed, about, describe}) {
  const holder = document.getElementById(id);
  const caption = holder.firstElementChild;
  const scales = new Scales(holder.clientWidth, series, limits, extent);
  const ends = `${powerOfTen(scales.low)} to ${powerOfTen(scales.high)}`;
  const key = scales.isCut ? `${about} What lies beyond ${ends} is drawn at the edge.` : about;
  const svg = picture(
      holder.clientWidth, plotRows.height, caption.textContent, drawAxes(scales, brokenName),
      series.map(curve => drawCurve(scales, curve)), drawCrosses(scales, crossed),
      drawLimits(scales, limits), drawMarks(scales));
  svg.setAttribute('tabindex', 0);
  const readout = element('p', {class: 'readout', 'aria-live': 'polite'}, key);
  addCursor(svg, scales, readout, describe);
  svg.addEventListener('pointerleave', () => readout.replaceChildren(key));
  holder.replaceChildren(caption, svg, readout);
}

function driftPlot() {
  return {
    series: [{kind: 'target', values: ops.map(driftOf)}],
    limits: tolerances.filter(value => value > 0).slice(0, 1).map(value => {
      return {value, name: 'tolerance'};
    }),
    extent: [1e-10, 1e4],
    brokenName: 'inf',
    crossed: [],
    about: 'The drift is infinite where the sides differ in inf, NaN or shape.',
    describe: op => `drift ${figure(driftOf(op))}`,
  };
}

function magnitudePlot() {
  const magnitude = (op, side) => {
    return op.precision ? greatest(op, tensor => tensor[side] && tensor[side].magnitude) :
                          undefined;
  };
  const nonFinite = op => greatest(op, ({target}) => target && target.inf + target.nan);
  return {
    series:
        ['reference', 'target'].map(kind => ({kind, values: ops.map(op => magnitude(op, kind))})),
    limits: [
      {value: narrowest.largest, name: `${narrowest.name} largest`},
      {value: narrowest.normal, name: 'smallest normal'},
      {value: narrowest.smallest, name: 'smallest'},
    ],
    // A mask's constant of 1e38 would flatten all else.
    extent: [narrowest.smallest / 1e4, narrowest.largest * 1e4],
    brokenName: 'inf, NaN',
    crossed: ops.filter(nonFinite),
    about: `Thick line: reference. Thin line: ${targetName}. ×: it holds inf or NaN.`,
    describe: op => `reference ${figure(magnitude(op, 'reference'))}, ` +
        `${targetName} ${figure(magnitude(op, 'target'))}` +
        (nonFinite(op) ? `, ${grouped(nonFinite(op))} inf or NaN` : ''),
  };
}

export function showPlots() {
  const section = reveal('plots');
  const plots = [['drift', driftPlot()], ['magnitudes', magnitudePlot()]];
  let width = 0;
  const draw = () => {
    if (section.clientWidth === width) return;
    width = section.clientWidth;
    for (const [id, plot] of plots) drawPlot(id, plot);
  };
  draw();
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(section);
}
