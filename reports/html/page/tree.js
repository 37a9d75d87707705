// The modules as rows that fold. Only those that are open are in the document.

import {culpritOp, tolerances} from './data.js';
import {element, reveal} from './dom.js';
import {addressOf} from './links.js';
import {measures, searchWord, wholeModel, worstOp} from './modules.js';
import {figure, grouped} from './numbers.js';

const modulesAtOnce = 100;
const scantHeadroom = 4;

function figureCell(module, measure, isBad, unit = '') {
  const op = worstOp(module.ops, measure);
  if (!op) return element('td', {}, '–');
  const value = measure.of(op);
  const link = {href: addressOf(op), title: op.name, class: isBad(value) ? 'bad' : null};
  return element('td', {}, element('a', link, figure(value) + unit));
}

function marksCell(module) {
  const counts = new Map();
  for (const mark of module.ops.flatMap(op => op.marks)) {
    if (!counts.has(mark.text)) counts.set(mark.text, {...mark, count: 0});
    ++counts.get(mark.text).count;
  }
  const marks = [...counts.values()].sort((a, b) => b.isBad - a.isBad);
  return element('td', {class: 'words marks'}, marks.map(({sign, text, count, isBad}) => {
    const times = count > 1 ? ` (${grouped(count)})` : '';
    return element('span', {class: isBad ? 'bad' : 'quiet'}, `${sign} ${text}${times}`);
  }));
}

class Branch {
  // A module that only wraps another shares its row.
  constructor(module, parent) {
    const start = module.path.length - module.name.length;
    const wrapped = x => x.children.size === 1 && [...x.children.values()][0];
    while (parent && wrapped(module) && wrapped(module).ops.length === module.ops.length) {
      module = wrapped(module);
    }
    Object.assign(this, {module, parent, depth: parent ? parent.depth + 1 : 0, branches: []});
    this.button = element(
        'button', {type: 'button', tabindex: -1}, module.path.slice(start) || 'the whole model');
    if (module.children.size > 0) this.button.ariaExpanded = false;
    this.button.addEventListener('click', () => this.setOpen(!this.isOpen));
    this.button.addEventListener('keydown', event => this.press(event));
    const find = new URLSearchParams({find: parent ? searchWord(module) : ''});
    this.row = element(
        'tr', {},
        element('th', {scope: 'row', style: `padding-left: ${this.depth * 1.2}rem`}, this.button),
        element('td', {}, element('a', {href: `#${find}`}, grouped(module.ops.length))),
        figureCell(module, measures.drift, x => x > tolerances[0]),
        figureCell(module, measures.headroom, x => x < scantHeadroom, '×'), marksCell(module));
    // The tree is one stop for the Tab key, and its links follow the row that has the focus.
    this.row.addEventListener('focusin', () => this.takeTabStop());
    this.stops().forEach(stop => stop.tabIndex = -1);
  }

  get isOpen() {
    return this.button.ariaExpanded === 'true';
  }

  stops() {
    return this.row.querySelectorAll('a, button');
  }

  takeTabStop() {
    this.row.parentNode.querySelectorAll('[tabindex="0"]').forEach(stop => stop.tabIndex = -1);
    this.stops().forEach(stop => stop.tabIndex = 0);
  }

  rowsBelow() {
    const rows = this.branches.flatMap(branch => [branch.row, ...branch.rowsBelow()]);
    return this.more ? [...rows, this.more] : rows;
  }

  // Among many, the module with the culprit must not wait behind a button.
  show(count) {
    this.rowsBelow().forEach(row => row.remove());
    const all = [...this.module.children.values()];
    const matters = module => module.ops.some(op => op === culpritOp);
    const shown = all.filter((module, at) => at < count || (count > 0 && matters(module)));
    this.branches = shown.map(module => new Branch(module, this));
    this.more = null;
    if (count > 0 && shown.length < all.length) {
      const button = element(
          'button', {type: 'button', tabindex: -1},
          `Show more; ${grouped(all.length - shown.length)} are left`);
      button.addEventListener('click', () => {
        this.show(count * 3);
        this.branches[count].button.focus();
      });
      button.addEventListener('keydown', event => moveFocus(event, this.more));
      this.more = element('tr', {}, element('td', {colspan: 5, class: 'words'}, button));
    }
    this.row.after(...this.rowsBelow());
  }

  setOpen(opens) {
    if (this.module.children.size === 0) return;
    this.button.ariaExpanded = opens;
    this.show(opens ? modulesAtOnce : 0);
  }

  openTowards(op) {
    this.setOpen(true);
    const next = this.branches.find(branch => branch.module.ops.includes(op));
    if (next) next.openTowards(op);
  }

  press(event) {
    if (event.key === 'ArrowRight' && !this.isOpen) this.setOpen(true);
    if (event.key === 'ArrowLeft' && this.isOpen) {
      this.setOpen(false);
    } else if (event.key === 'ArrowLeft' && this.parent) {
      this.parent.button.focus();
    }
    moveFocus(event, this.row);
  }
}

function moveFocus(event, row) {
  const rows = {
    ArrowDown: row.nextElementSibling,
    ArrowUp: row.previousElementSibling,
    Home: row.parentNode.firstElementChild,
    End: row.parentNode.lastElementChild,
  };
  if (!(event.key in rows)) return;
  event.preventDefault();
  if (rows[event.key]) rows[event.key].querySelector('button').focus();
}

export function showTree() {
  const top = new Branch(wholeModel, null);
  reveal('modules').querySelector('tbody').append(top.row);
  top.takeTabStop();
  const all = wholeModel.ops;
  top.openTowards(culpritOp || worstOp(all, measures.headroom) || worstOp(all, measures.drift));
}
