/** The page's CSS. It is kept in a module so that the compiler ships it with the code. */
export const style: string = `
:root {
  color-scheme: light dark;
  --page: #f5f6f8; --card: #fff; --line: #dfe3e8; --text: #1b222c; --faint: #5a6675;
  --link: #1c58c9; --good: #146c3c; --warn: #8a5300; --bad: #b3261e;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #11151b; --card: #1a2029; --line: #2d3643; --text: #e4e8ee; --faint: #9aa6b5;
    --link: #8ab4ff; --good: #6fd39a; --warn: #f0bd62; --bad: #ff958c;
  }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--text); font: 15px/1.5 system-ui, sans-serif; }
header { background: var(--card); border-bottom: 1px solid var(--line); }
header > div, main { max-width: 68rem; margin: auto; padding: .75rem 1rem; }
header > div, .bar { display: flex; flex-wrap: wrap; align-items: center; gap: .5rem 1rem; }
header form { display: flex; flex: 1 1 18rem; max-width: 30rem; gap: .5rem; margin-left: auto; }
header input { flex: 1; min-width: 0; background: var(--page); }
main { padding-bottom: 3rem; }
h1 { font-size: 1.4rem; margin: .75rem 0; }
h2 { font-size: 1.05rem; margin: 1.75rem 0 .5rem; }
.bar > :first-child { margin-right: auto; min-width: 0; }
.bar:has(h2) { align-items: baseline; }
a { color: var(--link); text-decoration: none; }
a:hover { text-decoration: underline; }
a[aria-current] { color: var(--text); font-weight: 600; }
code, pre { font: .92em/1.45 ui-monospace, monospace; white-space: pre-wrap; unicode-bidi: isolate; }
code, pre, p, dd, td { overflow-wrap: anywhere; }
small, dt, th, .faint { color: var(--faint); }
small { display: block; }
time { white-space: nowrap; }
input, button, summary { font: inherit; color: inherit; padding: .35rem .8rem; border: 1px solid var(--line); border-radius: 6px; }
button, summary { background: var(--card); cursor: pointer; white-space: nowrap; list-style: none; }
summary { display: inline-block; }
button:hover, summary:hover { border-color: var(--faint); }
button.main { background: var(--link); border-color: var(--link); color: var(--card); font-weight: 600; }
details[open] summary { color: var(--faint); margin-bottom: .35rem; }
details button { color: var(--bad); border-color: var(--bad); }
table, pre, .card, .facts > div { background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
pre, .card { margin: 0 0 .75rem; padding: .8rem 1rem; }
pre { max-height: 28rem; overflow: auto; }
.card p { margin: .25rem 0 0; }
.good { --tone: var(--good); } .warn { --tone: var(--warn); } .bad { --tone: var(--bad); }
.plain { --tone: var(--faint); }
.card:is(.good, .warn, .bad, .plain) { border-left: 5px solid var(--tone); }
.card strong { color: var(--tone); font-size: 1.15rem; }
.badge { color: var(--tone); border: 1px solid; border-radius: 1rem; padding: .05rem .55rem; font-size: .85rem; font-weight: 600; white-space: nowrap; }
.facts { display: grid; grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr)); gap: .6rem; margin: 0 0 .75rem; }
.facts > div { padding: .55rem .9rem; }
dt, th { font-size: .85rem; font-weight: 400; }
dd { margin: 0; font-weight: 600; }
dd small { font-weight: 400; }
table { width: 100%; border-spacing: 0; table-layout: fixed; }
th, td { padding: .5rem 1rem; text-align: left; vertical-align: top; }
td { border-top: 1px solid var(--line); }
th:first-child { width: 32%; }
.jobs th:nth-child(3) { width: 26%; }
.jobs td:last-child { text-align: right; }
@media (max-width: 46rem) {
  thead { display: none; }
  table, tbody { display: block; }
  tr { display: flex; flex-wrap: wrap; align-items: baseline; gap: .3rem 1rem; padding: .65rem 1rem; }
  tr + tr { border-top: 1px solid var(--line); }
  td { border: 0; padding: 0; }
  td:first-child { width: 100%; }
  td:empty { display: none; }
  td[data-label]::before { content: attr(data-label) " "; color: var(--faint); }
  .jobs td:last-child { margin-left: auto; }
  input { font-size: 16px; }
}
`
