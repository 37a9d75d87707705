import {closeupView} from './closeups.js';
import {culprit, findings, ops, samples} from './data.js';
import {element, reveal} from './dom.js';
import {showFindings} from './findings.js';
import {showGraph} from './graph.js';
import {showLayers} from './layers.js';
import {follow} from './links.js';
import {wholeModel} from './modules.js';
import {showPlots} from './plots.js';
import {showSamples} from './samples.js';
import {showTable} from './table.js';
import {showTree} from './tree.js';

function offerTheme() {
  const button = document.getElementById('theme');
  let isDark = matchMedia('(prefers-color-scheme: dark)').matches;
  const name = () => button.replaceChildren(isDark ? 'Light' : 'Dark');
  button.addEventListener('click', () => {
    isDark = !isDark;
    document.documentElement.style.colorScheme = isDark ? 'dark' : 'light';
    name();
  });
  name();
  button.hidden = false;
}

// Where the clipboard is closed to the page, the command is left selected.
function offerCopy(code) {
  const button = element('button', {type: 'button'}, 'Copy');
  button.addEventListener('click', async () => {
    getSelection().selectAllChildren(code);
    const copied = navigator.clipboard &&
        await navigator.clipboard.writeText(code.textContent).then(() => true, () => false);
    button.textContent = copied ? 'Copied' : 'Selected';
  });
  code.after(button);
}

offerTheme();
document.querySelectorAll('.command code').forEach(offerCopy);
if (samples.length > 1) showSamples();
if (wholeModel.children.size > 0) showTree();
showLayers();
if (ops.length > 0) showPlots();
if (culprit) showGraph();
if (culprit && culprit.closeups.length > 0) {
  reveal('culprit').append(...culprit.closeups.map(closeupView));
}
if (findings.length > 0) showFindings();
if (ops.length > 0) showTable();
document.addEventListener('click', event => {
  const link = event.target.closest('main a');
  if (link && link.getAttribute('href') === location.hash) follow(location.hash);
});
