// Elements are built node by node, so that no text is ever parsed as markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null) node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) {
    if (child !== null) node.append(child);
  }
  return node;
}

export function element(name, attributes = {}, ...children) {
  return filled(document.createElement(name), attributes, children);
}

export function drawn(name, attributes = {}, ...children) {
  return filled(document.createElementNS('http://www.w3.org/2000/svg', name), attributes, children);
}

export function picture(width, height, label, ...children) {
  const viewBox = `0 0 ${width} ${height}`;
  return drawn('svg', {width, height, viewBox, role: 'img', 'aria-label': label}, ...children);
}

export function line(kind, x1, y1, x2, y2) {
  return drawn('line', {class: kind, x1, y1, x2, y2});
}

export function box(kind, x, y, width, height) {
  return drawn('rect', {class: kind, x, y, width, height});
}

export function label(kind, x, y, text) {
  return drawn('text', {class: kind, x, y}, text);
}

// Its end, which says more than its start.
export function shortened(text, most) {
  const letters = [...text];
  return letters.length > most ? `…${letters.slice(1 - most).join('')}` : text;
}

// Shows a section, and its link.
export function reveal(id) {
  document.querySelector(`nav a[href="#${id}"]`).hidden = false;
  const section = document.getElementById(id);
  section.hidden = false;
  return section;
}
