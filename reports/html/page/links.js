import {ops} from './data.js';
import {element} from './dom.js';

// A link goes by name, so that it also works in the report of another run.
const opsByName = new Map([...ops].reverse().map(op => [op.name, op]));

export function addressOf(op) {
  const isFirst = opsByName.get(op.name) === op;
  return `#${new URLSearchParams(isFirst ? {op: op.name} : {at: op.place + 1})}`;
}

export function linkedOp(parameters) {
  return opsByName.get(parameters.get('op')) || ops[Number(parameters.get('at')) - 1];
}

export function linkTo(op) {
  return element('a', {href: addressOf(op)}, op.name);
}

// The browser would ignore an address that it already has.
export function follow(address) {
  const isThere = location.hash === address;
  location.hash = address;
  if (isThere) window.dispatchEvent(new Event('hashchange'));
}
