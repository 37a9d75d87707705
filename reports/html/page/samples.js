// The samples' drifts in their order of size, which shows their spread and any that stand out.

import {samples, tolerances} from './data.js';
import {drawn, label, line, picture, reveal} from './dom.js';
import {counted, figure, powerOfTen, ticks} from './numbers.js';

export function showSamples() {
  const [left, right, top, bottom] = [64, 620, 34, 150];
  const sorted = [...samples].sort((a, b) => (a.drift > b.drift) - (a.drift < b.drift));
  const powers = [...sorted.map(sample => sample.drift), tolerances[0]]
                     .filter(x => x > 0 && x < Infinity)
                     .map(Math.log10);
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b), -1));
  const high = Math.ceil(powers.reduce((a, b) => Math.max(a, b), low + 1));
  const y = drift => drift === Infinity ?
      14 :
      bottom + Math.max(0, (Math.log10(drift) - low) / (high - low)) * (top - bottom);
  const x = at => left + (at + 0.5) / sorted.length * (right - left);
  const level = (drift, text) =>
      [line('grid', left, y(drift), right, y(drift)), label('end', left - 8, y(drift) + 4, text)];
  const marks = (diverged, form) =>
      sorted.map((sample, at) => sample.diverged === diverged ? form(x(at), y(sample.drift)) : '')
          .join('');
  const worst = sorted[sorted.length - 1];
  const limit =
      tolerances.filter(value => value > 0)
          .slice(0, 1)
          .flatMap(
              value =>
                  [line('limit', left, y(value), right, y(value)),
                   label('of-limit haloed', left + 4, y(value) - 5, `tolerance ${figure(value)}`),
  ]);
  const about =
      `${counted(sorted.length, 'sample')}, from the least drift to the most. ×: it diverged.`;
  reveal('samples').querySelector('figure').append(picture(
      right + 12, bottom + 24, about,
      ticks(low, high, 5).map(power => level(10 ** power, powerOfTen(power))),
      worst.drift === Infinity ? level(Infinity, 'inf') : null, limit,
      drawn('path', {class: 'curve target dots wide', d: marks(false, (a, b) => `M${a},${b}h0`)}),
      drawn(
          'path', {class: 'broken', d: marks(true, (a, b) => `M${a - 3},${b - 3}l6,6m0,-6l-6,6`)}),
      label('', left, bottom + 20, about)));
}
