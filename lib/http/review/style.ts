/** The pages' CSS. It is escaped like any other text, so it must hold no quote, ampersand or angle bracket. */
export const STYLE = `
:root {
  color-scheme: light dark;
  --page: #fff; --panel: #f4f6f8; --line: #d3d9e0; --text: #1b2129; --muted: #56616e; --link: #0b57c2;
  --danger: #b3261e; --danger-fill: #fdecea; --caution: #7a4d00; --caution-fill: #fff3d1;
  --good: #17692f; --good-fill: #e2f6e7;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #12161c; --panel: #1c222b; --line: #39424e; --text: #e7ecf2; --muted: #a3aebb; --link: #86b7ff;
    --danger: #ffa39b; --danger-fill: #45201e; --caution: #f3c766; --caution-fill: #3b2f12;
    --good: #7fdc98; --good-fill: #173723;
  }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--text); font: 1rem/1.45 system-ui, sans-serif; }
main { max-width: 52rem; margin: auto; padding: 1.5rem 1rem; overflow-wrap: anywhere; }
h1 { margin: .5rem 0 .25rem; font-size: clamp(1.35rem, 4vw, 1.8rem); line-height: 1.2; }
h2 { margin: 1.4rem 0 .5rem; font-size: 1rem; }
p { margin: .25rem 0; }
a { color: var(--link); }
:focus-visible { outline: 3px solid var(--link); outline-offset: 2px; }
small, .muted { color: var(--muted); }
small { display: block; font-size: .875rem; }
ul { margin: 0; padding: 0; list-style: none; }
.tag {
  display: inline-block; padding: .1rem .6rem; border-radius: 1rem; font-size: .8125rem; font-weight: 600;
  background: var(--panel); color: var(--muted); white-space: nowrap;
}
.danger, del { background: var(--danger-fill); color: var(--danger); }
.caution { background: var(--caution-fill); color: var(--caution); }
.good, ins { background: var(--good-fill); color: var(--good); }
del, ins { display: inline-block; padding: 0 .25rem; border-radius: .25rem; text-decoration: none; }
.points li {
  display: grid; grid-template-columns: 10rem 1fr; gap: .15rem .75rem; place-items: baseline start; padding: .3rem 0;
}
details { border: 1px solid var(--line); border-radius: .5rem; margin: .375rem 0; }
summary { padding: .6rem .75rem; border-radius: .5rem; cursor: pointer; }
details p { margin: 0; padding: .6rem .75rem; }
.rows {
  overflow-x: auto; border-radius: 0 0 .5rem .5rem;
  background: linear-gradient(var(--page), var(--page)) right / 1rem 100% no-repeat local,
    linear-gradient(to left, var(--line), transparent) right / 1rem 100% no-repeat;
}
table { width: 100%; border-collapse: collapse; font-size: .875rem; overflow-wrap: normal; }
th, td { padding: .35rem .75rem; border-top: 1px solid var(--line); text-align: start; vertical-align: top; }
th { background: var(--panel); white-space: nowrap; }
bdi { white-space: pre-wrap; }
td bdi { display: inline-block; max-width: min(24rem, 70vw); overflow-wrap: break-word; vertical-align: top; }
td li { white-space: nowrap; }
td li ul { padding-inline-start: 1rem; }
.decision { margin-top: 1.4rem; padding: 1rem; border-radius: .5rem; background: var(--panel); }
.actions { display: flex; flex-wrap: wrap; gap: .75rem; margin-top: .75rem; }
button {
  width: 100%; min-height: 2.75rem; padding: 0 1.75rem; border: 1px solid var(--danger); border-radius: .5rem;
  background: var(--page); color: var(--danger); font: inherit; font-weight: 600; cursor: pointer;
}
button.approve { border-color: var(--good); background: var(--good); color: var(--page); }
footer { margin-top: 1rem; }
@media (max-width: 36rem) {
  .points li { grid-template-columns: 1fr; }
  .actions form { flex: 1; }
}`
  .replaceAll(/\s+/g, ' ')
  .trim();
