// One row for each result. Only a page of them is ever in the document.

import {ops, targetName, tolerances} from './data.js';
import {element, reveal} from './dom.js';
import {linkedOp, linkTo} from './links.js';
import {liesIn} from './modules.js';
import {figure, grouped} from './numbers.js';

const rowsPerPage = 50;
const statistics = ['max', 'mean', 'nan', 'inf'];

function sideColumns(side) {
  return statistics.map(title => {
    const value = row => row[side] && !Number.isNaN(row[side][title]) ? row[side][title] : null;
    const isBad = row => (title === 'nan' || title === 'inf') && value(row) > 0;
    return {key: `${side}-${title}`, title, value, isBad, isFirst: title === statistics[0]};
  });
}

const leadingColumns = [
  {key: 'place', title: '#', value: row => row.op.place + 1, rises: true},
  {key: 'name', title: 'op', value: row => row.op.name, isText: true},
  {key: 'type', title: 'type', value: row => row.op.type, isText: true},
  {key: 'precision', title: 'format', value: row => row.op.precision, isText: true},
  {key: 'shape', title: 'shape', value: row => row.shape, isText: true},
  {key: 'drift', title: 'drift', value: row => row.drift, isBad: row => row.drift > tolerances[0]},
];
if (ops.some(op => op.headroom !== null)) {
  leadingColumns.push({
    key: 'headroom',
    title: 'headroom',
    value: row => row.op.headroom,
    isBad: row => row.op.headroom !== null && row.op.headroom <= 1,
    startsLow: true
  });
}
if (ops.some(op => op.bound !== null)) {
  leadingColumns.push({
    key: 'bound',
    title: 'error ÷ bound',
    value: row => row.op.bound,
    isBad: row => row.op.bound > 1
  });
}
const columns = [...leadingColumns, ...sideColumns('reference'), ...sideColumns('target')];

const noTensor = {
  name: '',
  shape: '',
  drift: null,
  reference: null,
  target: null
};
const allRows = ops.flatMap(op => (op.tensors.length ? op.tensors : [noTensor]).map(tensor => {
  return {op, ...tensor};
}));

function matches(row, word) {
  // As text, these would be found in many names.
  if (word === 'nan' || word === 'inf') return [row.reference, row.target].some(x => x && x[word]);
  if (word.startsWith('in:')) return liesIn(row.op, word);
  if (row.text === undefined) {
    const {name, type, precision, source, remark, marks} = row.op;
    const texts = [name, row.name, type, precision, source, remark && `warning ${remark}`];
    row.text = [...texts, ...marks.map(mark => mark.text)].join('\n').toLowerCase();
  }
  return row.text.includes(word);
}

function sortedRows(rows, column, direction) {
  const order = column.isText ? new Intl.Collator('en', {numeric: true}).compare :
                                (a, b) => (a > b) - (a < b);
  const known = rows.filter(row => column.value(row) !== null);
  known.sort((a, b) => direction * order(column.value(a), column.value(b)));
  return known.concat(rows.filter(row => column.value(row) === null));
}

function nameCell({op, name}) {
  const note = (kind, text) => element('span', {class: kind}, text);
  return element(
      'th', {scope: 'row'}, linkTo(op), op.tensors.length > 1 ? note('quiet', `→ ${name}`) : null,
      op.source ? note('quiet', op.source) : null,
      op.marks.map(({sign, text, isBad}) => note(isBad ? 'bad' : null, `${sign} ${text}`)),
      op.remark ? note('incomplete', `Warning: ${op.remark}`) : null);
}

function kindsOf(column, isBad) {
  const kinds = [column.isText && 'words', column.isFirst && 'first', isBad && 'bad'];
  return kinds.filter(Boolean).join(' ') || null;
}

function rowView(row, isCurrent) {
  return element('tr', {'aria-current': isCurrent || null}, columns.map(column => {
    if (column.key === 'name') return nameCell(row);
    const value = column.value(row);
    const kind = kindsOf(column, column.isBad && column.isBad(row));
    return element('td', {class: kind}, column.isText || column.rises ? value : figure(value));
  }));
}

class OpTable {
  constructor(section) {
    this.section = section;
    this.search = section.querySelector('#search');
    this.sort = 'place';  // with a minus sign if it falls
    this.headings = columns.map(column => {
      const button = element('button', {type: 'button'}, column.title);
      button.addEventListener('click', () => this.sortBy(column));
      return element('th', {scope: 'col', class: kindsOf(column, false)}, button);
    });
    const groups = ['reference', targetName].map(name => {
      return element('th', {scope: 'colgroup', colspan: statistics.length, class: 'first'}, name);
    });
    section.querySelector('thead').append(
        element('tr', {}, element('td', {colspan: leadingColumns.length}), groups),
        element('tr', {}, this.headings));
    this.search.addEventListener('input', () => this.change());
    section.querySelector('#previous').addEventListener('click', () => this.turnTo(this.page - 1));
    section.querySelector('#next').addEventListener('click', () => this.turnTo(this.page + 1));
    this.select();
  }

  sortBy({key, isText, rises, startsLow}) {
    const [first, second] = isText || rises || startsLow ? [key, `-${key}`] : [`-${key}`, key];
    this.sort = this.sort === first ? second : first;
    this.change();
  }

  change() {
    const parameters = new URLSearchParams({find: this.search.value, sort: this.sort});
    this.select();
    history.replaceState(null, '', `#${parameters}`);
  }

  select(current = null) {
    const sorted = columns.find(({key}) => key === this.sort.replace(/^-/, '')) || columns[0];
    const falls = this.sort.startsWith('-');
    this.headings.forEach((heading, index) => {
      heading.ariaSort = columns[index] !== sorted ? null : ['ascending', 'descending'][+falls];
    });
    const wanted = this.search.value.toLowerCase().split(' ').filter(Boolean);
    const found = allRows.filter(row => wanted.every(word => matches(row, word)));
    this.rows = sortedRows(found, sorted, falls ? -1 : 1);
    this.current = current;
    this.turnTo(Math.floor(this.rows.findIndex(row => row.op === current) / rowsPerPage));
  }

  turnTo(page) {
    const last = Math.max(0, Math.ceil(this.rows.length / rowsPerPage) - 1);
    this.page = Math.max(0, Math.min(page, last));
    const start = this.page * rowsPerPage;
    const rows = this.rows.slice(start, start + rowsPerPage);
    const part = selector => this.section.querySelector(selector);
    part('tbody').replaceChildren(...rows.map(row => rowView(row, row.op === this.current)));
    part('#count').textContent = rows.length === 0 ?
        'No op matches' :
        `${grouped(start + 1)} to ${grouped(start + rows.length)} of ${grouped(this.rows.length)}`;
    // A disabled button would drop the keyboard's focus.
    part('#previous').ariaDisabled = this.page === 0;
    part('#next').ariaDisabled = this.page === last;
  }

  followAddress() {
    const parameters = new URLSearchParams(location.hash.slice(1));
    if (!['op', 'at', 'find', 'sort'].some(name => parameters.has(name))) return;
    const op = linkedOp(parameters);
    const isListed = op && this.rows.some(row => row.op === op);
    // An op that this run lacks is searched for, which says so.
    const missing = op ? null : parameters.get('op');
    if (!isListed) this.search.value = parameters.get('find') || missing || '';
    this.sort = parameters.get('sort') || this.sort;
    this.select(op);
    if (!op) return this.section.scrollIntoView();
    const link = this.section.querySelector('[aria-current] a');
    link.scrollIntoView({block: 'center'});
    link.focus({preventScroll: true});
  }
}

export function showTable() {
  const table = new OpTable(reveal('ops'));
  table.followAddress();
  window.addEventListener('hashchange', () => table.followAddress());
  document.addEventListener('keydown', event => {
    if (event.key !== '/' || event.target === table.search) return;
    event.preventDefault();
    table.section.scrollIntoView();
    table.search.focus();
  });
}
