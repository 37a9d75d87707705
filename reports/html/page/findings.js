import {closeupView} from './closeups.js';
import {culprit, findings} from './data.js';
import {element, reveal} from './dom.js';
import {linkTo} from './links.js';
import {grouped} from './numbers.js';

const findingsAtOnce = 20;

function findingView({op, sign, effect, cause, iterations, summary, closeups}) {
  const when = iterations.length === 0 ? '' : ` in iteration ${iterations.join(', ')}`;
  const view = element(
      'details', {},
      element(
          'summary', {},
          element('strong', {class: effect === 'harmful' ? 'bad' : null}, `${sign} ${effect}`),
          ` ${cause}`, op ? [' in ', element('code', {}, op.name), ` (${op.type})`] : null, when,
          op && op.source ? element('span', {class: 'quiet'}, op.source) : null,
          element('span', {class: 'quiet'}, summary)));
  const fill = () => {
    const lacking = element('p', {}, 'The report has no closeup of this finding.');
    view.append(...(closeups.length > 0 ? closeups.map(closeupView) : [lacking]));
    if (op) view.append(element('p', {}, 'In the table: ', linkTo(op)));
  };
  view.addEventListener('toggle', fill, {once: true});
  return view;
}

export function showFindings() {
  const section = reveal('findings');
  section.firstElementChild.textContent = culprit ? 'Other findings' : 'Findings';
  const more = section.appendChild(element('button', {type: 'button'}));
  let shown = 0;
  const extend = () => {
    const views = findings.slice(shown, shown + Math.max(shown, findingsAtOnce)).map(findingView);
    more.before(...views);
    shown += views.length;
    more.textContent = `Show more; ${grouped(findings.length - shown)} are left`;
    more.hidden = shown === findings.length;
    return views[0];
  };
  more.addEventListener('click', () => extend().firstElementChild.focus());
  extend().open = true;
}
