// The report's style sheet. The classes c0 to c6 are the coloured holders, and c7 the rest.
#pragma once

#include "src/cli/report/markup.hpp"

namespace cistern::cli {

constexpr Markup::Pattern style_sheet = R"(
:root { color-scheme: light dark; --page: #fff; --panel: #f3f5f8; --ink: #1b2230; --soft: #586274;
  --rule: #dde2ea; --requested: #2f6fd0; --held: #b8650a; --spare: #fbe6c8;
  --alarm: #c62834; --rest: #98a2b3 }
@media (prefers-color-scheme: dark) {
  :root { --page: #12161d; --panel: #1e242f; --ink: #e5e9f0; --soft: #9da8ba; --rule: #323b4a;
    --requested: #3d7bdb; --held: #efa542; --spare: #4a3719; --alarm: #ff7a80;
    --rest: #667185 }
}
.c0 { --c: #3d7bdb } .c1 { --c: #e8921e } .c2 { --c: #1fa37c } .c3 { --c: #cf68a6 }
.c4 { --c: #5cc0e6 } .c5 { --c: #8a6bdc } .c6 { --c: #b9b62c } .c7 { --c: var(--rest) }
body { margin: 0 auto; padding: 28px 20px 48px; max-width: 960px; background: var(--page);
  color: var(--ink); font: 15px/1.5 system-ui, sans-serif }
h1 { margin: 0; font-size: 26px; overflow-wrap: anywhere }
h2 { margin: 44px 0 0; padding-top: 18px; border-top: 2px solid var(--rule); font-size: 21px }
h3 { margin: 34px 0 0; font-size: 17px }
p, summary { margin: 4px 0 10px; color: var(--soft) }
summary { cursor: pointer }
a { color: inherit }
code, .address { font-family: ui-monospace, monospace; font-size: 13px }
code, bdi { overflow-wrap: anywhere; white-space: pre-wrap }
bdi { display: inline-block; max-width: 100%; overflow: hidden; vertical-align: top }
.warning { padding: 10px 14px; border-left: 4px solid var(--alarm); background: var(--panel);
  color: var(--ink) }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 10px;
  margin-top: 16px }
.figures div { padding: 10px 14px; border-radius: 8px; background: var(--panel); color: var(--soft);
  font-size: 13px }
.figures b { display: block; color: var(--ink); font-size: 23px; font-weight: 600 }
.figures .alarm b { color: var(--alarm) }
.wide { overflow-x: auto }
.wide > * { min-width: 640px }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)) }
svg { display: block; width: 100% }
svg text { fill: var(--soft); font-size: 12px }
svg .title { fill: var(--ink); font-weight: 600 }
svg .address { font-size: 10.5px }
.end { text-anchor: end }
.middle { text-anchor: middle }
.grid { stroke: var(--rule) }
.requested { --c: var(--requested); fill: var(--c) }
.layer { fill: var(--c) }
.views { display: flex; flex-wrap: wrap; gap: 6px }
.views input { position: absolute; opacity: 0 }
.views label { padding: 2px 12px; border-radius: 12px; background: var(--panel); font-size: 13px; cursor: pointer }
.views :checked + label { background: var(--ink); color: var(--page) }
.views :focus-visible + label { outline: 2px solid var(--requested) }
.views .wide { display: none; order: 1; width: 100% }
.views :checked + label + .wide { display: block }
td summary { margin: 0; font-size: 12px }
td ol { margin: 2px 0; font: 12px ui-monospace, monospace }
.advice { color: var(--ink); font-weight: 500 }
.held { --c: var(--spare); fill: var(--c); stroke: var(--held) }
.failure { --c: var(--alarm); fill: var(--c); stroke: var(--c) }
.peak { --c: var(--ink); fill: var(--c); stroke: var(--page) }
.map rect { fill: var(--c); stroke: var(--page); stroke-width: .5 }
.map .vacant { fill: var(--panel) }
.sparse { opacity: .45 }
.keys span { display: inline-block; margin-right: 16px; font-size: 13px }
.key { display: inline-block; box-sizing: border-box; width: 11px; height: 11px; margin-right: 6px;
  border-radius: 2px; background: var(--c) }
.key.held { border: 1px solid var(--held) }
.key.peak { border-radius: 50% }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 5px 0 5px 22px; border-bottom: 1px solid var(--rule); text-align: right;
  vertical-align: top; white-space: nowrap }
th { color: var(--soft); font-size: 13px; font-weight: 500 }
tr > :first-child { width: 100%; padding-left: 0; text-align: left; white-space: normal }
td > bdi { max-width: calc(100% - 20px) }
em { color: var(--soft) }
.bar { display: inline-block; width: 110px; height: 8px; margin-left: 8px; background: var(--panel) }
.bar i { display: block; height: 100%; background: var(--c) }
)";

}  // namespace cistern::cli
