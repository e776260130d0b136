/** The console's CSS. It is kept in a module so that the compiler ships it with the code. */
export const style: string = `
:root {
  color-scheme: light dark;
  --page: #f6f7f9; --card: #fff; --raised: #f1f3f6; --line: #e0e4ea; --edge: #c3cad4;
  --text: #19212c; --faint: #566273; --link: #2556cc; --shadow: 0 1px 2px #1018280d;
  --good: #13713f; --warn: #8f5600; --bad: #bd271e; --info: #2556cc; --plain: #566273;
  --purple: #7a45c9; --teal: #0b7583;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0f1319; --card: #171d26; --raised: #1f2733; --line: #29323f; --edge: #414d5e;
    --text: #e5e9ef; --faint: #9ba7b7; --link: #8ab2ff; --shadow: none;
    --good: #62cf92; --warn: #edb95a; --bad: #ff8f86; --info: #8ab2ff; --plain: #9ba7b7;
    --purple: #bf9cf7; --teal: #5ccfdc;
  }
}
.good { --tone: var(--good); } .warn { --tone: var(--warn); } .bad { --tone: var(--bad); }
.info { --tone: var(--info); } .plain { --tone: var(--plain); }

/* Text */
* { box-sizing: border-box; }
[hidden] { display: none !important; }
html { overflow-y: scroll; }
body { margin: 0; background: var(--page); color: var(--text); font: 14px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; line-height: 1.3; letter-spacing: -.01em; margin: 0; }
h2 { font-size: 1rem; margin: 0; }
h3 { font-size: .9rem; margin: 1rem 0 .4rem; }
b, strong, h1, h2, h3 { font-weight: 600; }
a { color: var(--link); text-decoration: none; }
a:hover, p a:not(.button) { text-decoration: underline; text-underline-offset: .15em; }
:focus-visible { outline: 2px solid var(--link); outline-offset: 2px; }
[tabindex="-1"]:focus-visible { outline: 0; }
code, pre { font: .92em/1.5 ui-monospace, "SF Mono", Menlo, Consolas, monospace; white-space: pre-wrap; unicode-bidi: isolate; }
h1 code { font-weight: 600; }
small, dt, th, .faint { color: var(--faint); }
small { display: block; font-size: .8rem; font-weight: 400; }
time, .unbroken { white-space: nowrap; }
time, td, dd { font-variant-numeric: tabular-nums; }

/* The frame: a side bar on a wide screen, and a top bar otherwise */
.skip { position: fixed; z-index: 3; top: -4rem; left: .5rem; padding: .5rem 1rem; background: var(--card); border-radius: 6px; }
.skip:focus { top: .5rem; }
header { display: flex; flex-wrap: wrap; align-items: center; gap: .6rem 1rem; padding: .65rem 1rem; background: var(--card); border-bottom: 1px solid var(--line); }
.brand { display: flex; align-items: center; gap: .55rem; color: var(--text); font-size: 1.1rem; font-weight: 700; }
header nav { display: flex; flex-wrap: wrap; gap: .15rem 0; order: 3; width: 100%; font-size: .82rem; }
header nav a { padding: .4rem .45rem; border-radius: 6px; color: var(--faint); font-weight: 500; white-space: nowrap; }
header nav a:hover { background: var(--raised); color: var(--text); }
header a:hover { text-decoration: none; }
header nav a[aria-current] { background: color-mix(in srgb, var(--link) 11%, transparent); color: var(--link); font-weight: 600; }
header form { display: flex; gap: .4rem; order: 4; width: 100%; }
header input { flex: 1; }
.live { display: flex; flex: 1; align-items: center; justify-content: flex-end; gap: .6rem; color: var(--faint); font-size: .8rem; white-space: nowrap; }
.live button { font-size: .8rem; }
#live-state[class]::before { content: ""; display: inline-block; width: .5rem; height: .5rem; margin-right: .4rem; border-radius: 50%; background: var(--tone); }
main { padding: 1.25rem 1rem 5rem; }
@media (min-width: 72rem) {
  body { padding-left: 12.5rem; }
  header { height: 3.5rem; padding: 0 2rem; }
  header nav { position: fixed; inset: 0 auto 0 0; width: 12.5rem; flex-flow: column; padding: 4rem .75rem 1rem; overflow-y: auto; background: var(--card); border-right: 1px solid var(--line); }
  header nav a { padding-inline: .65rem; font-size: 14px; }
  .brand { position: fixed; z-index: 1; top: 0; left: 1.3rem; height: 3.5rem; }
  header form { order: 0; width: 26rem; }
  main { max-width: 92rem; padding: 1.5rem 2rem 5rem; }
}
.heading, .controls { display: flex; flex-wrap: wrap; align-items: center; gap: .5rem; }
.heading { justify-content: space-between; gap: .5rem 1rem; margin-bottom: 1rem; }
.heading > * { min-width: 0; }
.heading p { margin: .2rem 0 0; }
.heading:has(h1), .heading:has(h1) .controls { align-items: flex-start; }
section { margin-top: 1.75rem; }
section > .heading { margin-bottom: .6rem; }
.columns, .charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 0 .75rem; }
.columns > *, .charts > * { min-width: 0; }

/* Controls */
input, select, button, .button { max-width: 100%; min-width: 0; padding: .35rem .75rem; border: 1px solid var(--edge); border-radius: 6px; background: var(--card); color: var(--text); font: inherit; }
button, .button { display: inline-block; flex: none; box-shadow: var(--shadow); font-weight: 500; cursor: pointer; list-style: none; }
button:hover, .button:hover { background: var(--raised); text-decoration: none; }
button.primary, .button.primary { background: var(--link); border-color: var(--link); color: var(--card); }
button.danger { border-color: var(--bad); color: var(--bad); }
summary { cursor: pointer; }
summary.button::-webkit-details-marker { display: none; }
.tabs { display: inline-flex; flex-wrap: wrap; gap: 2px; padding: 2px; border: 1px solid var(--line); border-radius: 8px; background: var(--raised); }
.tabs a { padding: .25rem .7rem; border-radius: 6px; color: var(--faint); font-weight: 500; }
.tabs a[aria-current] { background: var(--card); color: var(--text); box-shadow: 0 0 0 1px var(--line); }
.filters { display: flex; flex-wrap: wrap; align-items: flex-end; gap: .5rem; margin-bottom: 1rem; }
.filters label { display: grid; flex: 1 1 8rem; max-width: 18rem; min-width: 0; gap: .15rem; color: var(--faint); font-size: .8rem; }
.filters :is(input, select, button) { height: 2.15rem; font-size: 14px; }
.paging { display: flex; justify-content: flex-end; gap: .5rem; margin: .75rem 0 0; }
progress { width: 100%; accent-color: var(--link); }

/*
 * The second click of a double click lands on whatever has appeared under the pointer since the
 * first. A button therefore ignores the pointer for a moment after it appears or moves, and so does
 * the whole page after an action.
 */
@keyframes ignore-clicks { from, to { pointer-events: none; } }
.action, .action form, .after-action main { animation: ignore-clicks .6s; }
.action { display: inline-block; vertical-align: top; }
.action form { display: flex; flex-wrap: wrap; align-items: center; justify-content: flex-end; gap: .5rem; }
details.action { text-align: right; }
details.action[open] summary { margin-bottom: .35rem; color: var(--faint); }
.action form[aria-busy] button { opacity: .6; cursor: progress; }

/* Boxes */
.table, pre, .card, .callout, .facts > div, .chart, .empty { border: 1px solid var(--line); border-radius: 8px; background: var(--card); box-shadow: var(--shadow); }
pre, .card, .callout, .chart { margin: 0 0 .75rem; padding: .8rem 1rem; }
pre { max-height: 28rem; overflow: auto; }
.card p, .callout p { margin: .2rem 0; }
.callout { border-color: color-mix(in srgb, var(--tone) 30%, var(--card)); border-left: 4px solid var(--tone); background: color-mix(in srgb, var(--tone) 6%, var(--card)); }
.callout strong { color: var(--tone); font-size: 1rem; }
.empty { margin: 0; padding: 1.25rem 1rem; color: var(--faint); text-align: center; }
.table .empty { border: 0; box-shadow: none; }
.badge { display: inline-block; padding: .05rem .55rem; border-radius: 1rem; background: color-mix(in srgb, var(--tone) 12%, transparent); color: var(--tone); font-size: .78rem; font-weight: 600; letter-spacing: 0; white-space: nowrap; }
.badge::first-letter { text-transform: uppercase; }
h1 .badge { vertical-align: middle; }
.facts { display: flex; flex-wrap: wrap; gap: .75rem; margin: 0 0 .75rem; }
.facts > div { flex: 1 1 8.5rem; min-width: 0; padding: .65rem 1rem; }
dt, th { font-size: .8rem; font-weight: 500; }
dd { margin: 0; }
.facts dd { font-size: 1.15rem; font-weight: 600; }
.notices { position: fixed; z-index: 2; inset: auto 1rem 1rem; display: grid; justify-items: center; gap: .5rem; pointer-events: none; }
.notice { display: flex; align-items: center; gap: 1rem; max-width: 44rem; padding: .6rem 1rem; border: 1px solid var(--tone); border-left-width: 4px; border-radius: 8px; background: var(--card); box-shadow: 0 6px 24px #0003; }
.notice button { pointer-events: auto; }

/* Charts */
figcaption { font-weight: 600; }
@media (scripting: enabled) { .plot { min-height: 13.5rem; } }
.plot .uplot { font: inherit; }
.plot .u-legend { font-size: .8rem; text-align: left; }
.plot .u-legend .u-marker { width: .65em; height: .65em; border-radius: 2px; }
.plot .u-legend.u-inline tr { margin-right: .5rem; }
.plot .u-legend th { font-weight: 400; }
.plot .u-legend .u-series > * { padding: 1px 2px; }
.chart summary { color: var(--faint); font-size: .8rem; }
.chart details table { width: 100%; text-align: right; }
.chart details th[scope="row"] { text-align: left; }

/* Tables */
.table { position: relative; overflow-x: auto; }
.table table { width: 100%; border-spacing: 0; }
.table :is(th, td) { padding: .55rem 1rem; text-align: left; vertical-align: baseline; }
.table th { white-space: nowrap; }
.table td { border-top: 1px solid var(--line); }
.table tbody tr:hover { background: color-mix(in srgb, var(--raised) 55%, transparent); }
.table :is(.number, .actions) { text-align: right; }
.table td.actions :is(button, .button) { padding: .2rem .65rem; }
.table td.actions > * + * { margin-left: .4rem; }
th.actions span, .unseen { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); }
@media (min-width: 54.01rem) {
  .table :is(.number, .short, .actions) { width: 1%; white-space: nowrap; }
  .table :is(th, td):not(:first-child) { padding-left: .25rem; }
  .table .short code { white-space: pre; }
  .table td:first-child:not(.number, .short) { width: 34%; min-width: 9rem; }
}
@media (max-width: 54rem) {
  .table thead { display: none; }
  .table :is(table, tbody) { display: block; }
  .table tr { display: flex; flex-wrap: wrap; align-items: baseline; gap: .3rem 1rem; padding: .65rem 1rem; }
  .table tr + tr { border-top: 1px solid var(--line); }
  .table td { min-width: 0; padding: 0; border: 0; }
  .table td:first-child { width: 100%; }
  .table td:empty { display: none; }
  .table td:is(.number, .short)::before { content: attr(data-label) " "; color: var(--faint); }
  .table td.actions { margin-left: auto; }
  .table td.actions :is(button, .button) { padding: .4rem .8rem; }
  input, select, .filters :is(input, select) { font-size: 16px; }
}
`
