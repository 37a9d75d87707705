// As on the terminal: three digits, and whole numbers under 100,000 in full.
export function figure(x) {
  if (x === null || x === undefined) return '–';
  if (Number.isNaN(x)) return 'nan';
  if (!Number.isFinite(x)) return x > 0 ? 'inf' : '-inf';
  const size = Math.abs(x);
  if (size < 1e5 && (Number.isInteger(x) || size >= 100)) return x.toFixed(0);
  return withDigits(x, 3);
}

export function withDigits(x, digits) {
  if (!Number.isFinite(x) || x === 0) return figure(x);
  const rounded = Number(x.toPrecision(digits));
  const size = Math.abs(rounded);
  const isPlain = size >= 1e-4 && size < Math.max(1e5, 10 ** digits);
  return isPlain ? String(rounded) : rounded.toExponential().replace('+', '');
}

export function powerOfTen(power) {
  return Math.abs(power) <= 2 ? String(10 ** power) : `1e${power}`;
}

export function grouped(count) {
  return count.toLocaleString('en-US');
}

export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? '' : 's'}`;
}

// Multiples of a round step from `low` to `high`, no more than `most` + 1 of them.
export function ticks(low, high, most) {
  let step = 1;
  for (let turn = 0; (high - low) / step > most; ++turn) step *= [2, 2.5, 2][turn % 3];
  const all = [];
  for (let at = Math.ceil(low / step) * step; at <= high; at += step) all.push(at);
  return all;
}
