import {targetName} from './data.js';
import {box, drawn, element, label, line, picture} from './dom.js';
import {counted, figure, grouped, powerOfTen, ticks, withDigits} from './numbers.js';

const histogramSize = {
  width: 430,
  height: 236,
  left: 44,
  right: 330,
  top: 44,
  bottom: 200
};
const mapSize = {
  width: 320,
  left: 56,
  cells: 256,
  height: 128
};

function titled(node, title) {
  node.append(drawn('title', {}, title));
  return node;
}

// The powers of two to show. FP32's range would squeeze the data, and gets in only when it is near.
function exponentRange({reference, target, format}) {
  const sides = [reference, target].filter(side => side.counts.length > 0);
  const ends = sides.flatMap(side => [side.least, side.least + side.counts.length]);
  const limits = format ? [format.smallest, format.largest].map(Math.log2) : [];
  const isNear = limit => ends.length === 0 || ends.some(end => Math.abs(end - limit) < 48);
  ends.push(...limits.filter(isNear));
  return ends.length === 0 ? [0, 1] : [Math.min(...ends) - 2, Math.max(...ends) + 2];
}

function drawRange(format, x, low, high) {
  const {left, right, top, bottom} = histogramSize;
  const [least, normal, most] = [format.smallest, format.normal, format.largest].map(Math.log2);
  const parts = [label(
      'of-limit', left, top - 8,
      `${format.name}: ${figure(format.smallest)} to ${figure(format.largest)}, normal from ` +
          figure(format.normal))];
  if (least > low) {
    parts.push(box('outside', left, top, x(Math.min(least, high)) - left, bottom - top));
  }
  if (most < high) {
    const start = x(Math.max(most, low));
    parts.push(box('outside', start, top, right - start, bottom - top));
  }
  const inside = [least, normal, most].filter(power => power > low && power < high);
  return [...parts, ...inside.map(power => line('limit', x(power), top, x(power), bottom))];
}

function drawHistogram(closeup) {
  const {width, height, left, right, top, bottom} = histogramSize;
  const [low, high] = exponentRange(closeup);
  const x = power => left + (power - low) / (high - low) * (right - left);
  const specials = ['zero', 'inf', 'nan'];
  const sides = [['reference', 'reference', 1], ['target', targetName, 0.45]];
  const tallest = Math.max(10, ...sides.flatMap(([kind]) => {
    return [...closeup[kind].counts, ...specials.map(special => closeup[kind][special])];
  }));
  // A logarithm, on which a single element still shows.
  const y = count => bottom - (bottom - top) * Math.log(3 * count) / Math.log(3 * tallest);
  const specialAt = index => right + 22 + 30 * index;
  const bars = sides.map(([kind, name, share]) => {
    const bar = (middle, room, count, what) => {
      if (count === 0) return null;
      const across = Math.max(room * share, 2.5 * share);
      const shape = box(`bar ${kind}`, middle - across / 2, y(count), across, bottom - y(count));
      return titled(shape, `${name}: ${grouped(count)} ${what}`);
    };
    const side = closeup[kind];
    return [
      ...side.counts.map((count, index) => {
        const power = side.least + index;
        const what = `from ${figure(2 ** power)} to ${figure(2 ** (power + 1))}`;
        return bar(x(power + 0.5), x(1) - x(0), count, what);
      }),
      ...specials.map((special, index) => bar(specialAt(index), 16, side[special], special)),
    ];
  });
  const decades = ticks(low * Math.log10(2), high * Math.log10(2), 6);

  return picture(
      width, height, 'Histogram of the exponents on both sides',
      ticks(0, Math.log10(tallest), 4).map(decade => {
        const level = y(10 ** decade);
        return [
          line('grid', left, level, width, level),
          label('end', left - 6, level + 4, powerOfTen(decade))
        ];
      }),
      closeup.format ? drawRange(closeup.format, x, low, high) : null, bars,
      line('cursor', left, bottom, width, bottom),
      decades.map(
          decade => label('middle', x(decade * Math.log2(10)), bottom + 16, powerOfTen(decade))),
      specials.map((special, index) => label('middle', specialAt(index), bottom + 16, special)),
      box('bar reference', left, 6, 12, 12), label('', left + 18, 16, 'reference'),
      box('bar target', left + 100, 6, 5, 12), label('', left + 112, 16, targetName),
      label('middle', (left + right) / 2, bottom + 32, 'elements by magnitude'));
}

// The first and last index in a cell.
function cellSpan(cell, cells, length) {
  return [Math.ceil(cell * length / cells), Math.ceil((cell + 1) * length / cells) - 1];
}

function spanText([first, last]) {
  return first === last ? `${first}` : `${first} to ${last}`;
}

function drawCells(rows, y, height, describe) {
  const {left, cells} = mapSize;
  const shapes = rows.map((digits, row) => [...digits].map((digit, column) => {
    if (digit === '0') return null;
    const [across, down] = [cells / digits.length, height / rows.length];
    const cell = box('cell', left + column * across, y + row * down, across, down);
    cell.setAttribute('opacity', 0.35 + 0.65 * digit / 9);
    return titled(cell, `${describe(row, column)}: ${digit === '9' ? 'all' : 'some'} wrong`);
  }));
  return [box('frame', left, y, cells, height), ...shapes.flat()];
}

function drawMap({shape, map, axes}) {
  const {width, left, cells} = mapSize;
  const size = shape.reduce((a, b) => a * b, 1);
  const longAxes = shape.map((_, axis) => axis).filter(axis => shape[axis] > 1 && axes[axis]);
  const last = longAxes[longAxes.length - 1];
  const columns = shape[last] || 1;
  const rows = size / columns;
  const height = Math.min(mapSize.height, 24 * map.length);
  const before = longAxes.slice(0, -1);
  const down = before.length === 1 ? `axis ${before[0]}` : `axes ${before.join(', ')}`;
  const across = last === undefined ? '' : `across: axis ${last}`;
  const parts = [
    label('', left, 16, before.length === 0 ? across : `down: ${down}; ${across}`),
    drawCells(
        map, 24, height,
        (row, column) => `row ${spanText(cellSpan(row, map.length, rows))}, ` +
            `column ${spanText(cellSpan(column, map[0].length, columns))}`),
    rows > 1 ? [label('end', left - 6, 34, '0'), label('end', left - 6, 24 + height, rows - 1)] :
               [],
    label('', left, 38 + height, '0'),
    label('end', left + cells, 38 + height, columns - 1),
  ];
  // With over two axes the map folds some together, and these tell them apart.
  const strips = longAxes.length > 2 ? longAxes : [];
  strips.forEach((axis, index) => {
    const y = height + 50 + 18 * index;
    const describe = (_, cell) => spanText(cellSpan(cell, axes[axis].length, shape[axis]));
    parts.push(
        label('end', left - 6, y + 11, `axis ${axis}`), drawCells([axes[axis]], y, 12, describe));
  });
  return picture(width, height + 50 + 18 * strips.length, 'Map of the wrong elements', parts);
}

function worstTable({worst}) {
  const headings = ['index', 'reference', targetName];
  const rowOf = ([index, ...values]) => element(
      'tr', {}, element('th', {scope: 'row'}, `[${index}]`),
      values.map(value => element('td', {}, withDigits(Number(value), 7))));
  return element(
      'table', {class: 'worst'},
      element('tr', {}, headings.map(text => element('th', {scope: 'col'}, text))),
      worst.map(rowOf));
}

export function closeupView(closeup) {
  const {tensor, shape, iterations, wrong, rule} = closeup;
  const panel = (caption, content) => {
    return element('figure', {}, element('figcaption', {}, caption), content);
  };
  const size = shape.reduce((a, b) => a * b, 1);
  const when = iterations.length === 0 ? '' : `, in iteration ${iterations.join(', ')}`;
  const tally = `${wrong === 0 ? 'None' : grouped(wrong)} of ${counted(size, 'element')} ${rule}.`;
  return element(
      'div', {},
      element(
          'h3', {}, closeup.isInput ? 'Its input ' : 'Its result ', element('code', {}, tensor),
          ` [${shape}]${when}`),
      element('p', {}, rule ? tally : 'The sides differ in shape.'),
      element(
          'div', {class: 'closeup'}, panel('Exponents', drawHistogram(closeup)),
          wrong > 0 && closeup.map.length > 0 ? panel('Where it is wrong', drawMap(closeup)) : null,
          closeup.worst.length > 0 ? panel('Worst elements', worstTable(closeup)) : null));
}
