// Unpacks what data.cpp wrote.

const packed = JSON.parse(document.getElementById('data').textContent);
const words = packed.words;

function unpackNumber(text) {
  return text === null ? null : Number(text);
}

function unpackSide(side) {
  if (side === null) return null;
  const [min, max, mean, nan, inf] = side.map(Number);
  return {max, mean, nan, inf, magnitude: Math.max(-min, max)};
}

function unpackOp(
    [name, type, precision, source, remark, bound, sources, tensors, module, headroom], place) {
  return {
    place,
    name,
    type: words[type],
    precision: words[precision],
    source: words[source],
    module: words[module],
    headroom: unpackNumber(headroom),
    remark: words[remark],
    bound: unpackNumber(bound),
    sources,  // each is an op's place, or the name of an input
    marks: [],
    tensors: tensors.map(([isSuffix, text, shape, drift, reference, target]) => {
      return {
        name: (isSuffix ? name : '') + words[text],
        shape: words[shape],
        drift: unpackNumber(drift),
        reference: unpackSide(reference),
        target: unpackSide(target),
      };
    }),
  };
}

function unpackFinding([place, effect, cause, iterations, summary, closeups]) {
  return {
    op: place === null ? null : ops[place],
    effect: words[effect],
    cause: words[cause],
    sign: words[effect] === 'harmful' ? '◆' : '◇',
    iterations,
    summary: words[summary],
    closeups,
  };
}

export const ops = packed.ops.map(unpackOp);
export const findings = packed.findings.map(unpackFinding);
export const culprit = packed.culprit;
export const culpritOp = culprit && culprit.place !== null ? ops[culprit.place] : null;
export const samples =
    packed.samples.map(([drift, diverged]) => ({drift: Number(drift), diverged}));
export const narrowest = packed.format;
export const targetName = packed.side;
export const tolerances = [...new Set(packed.tolerances.map(Number))].sort((a, b) => a - b);

if (culpritOp) culpritOp.marks.push({sign: '▼', text: `culprit: ${culprit.cause}`, isBad: true});
for (const {op, sign, effect, cause} of findings) {
  if (op) op.marks.push({sign, text: `${effect} ${cause}`, isBad: effect === 'harmful'});
}

// Null if none of the op's results has one.
export function greatest(op, measure) {
  const values = op.tensors.map(measure).filter(x => x !== null && !Number.isNaN(x));
  return values.length === 0 ? null : values.reduce((a, b) => Math.max(a, b));
}

export function driftOf(op) {
  return greatest(op, tensor => tensor.drift);
}
