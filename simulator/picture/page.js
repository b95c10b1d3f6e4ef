"use strict";
// Users' text reaches the page through textContent only. Only what is in view is drawn.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const viewport = byId("viewport");

const MARGIN = 170, TOP = 26, COLUMN = 172, ROW = 62, WIDTH = 140, HEIGHT = 38, LETTERS = 18;
const STATES = {
  done: "ended", failed: "failed", pending: "had not ended",
  awaited: "had not ended, and the rank was blocked on it",
};

const lanes = data.lanes.map((lane, row) => ({
  ...lane,
  cells: lane.cells.map(([column, call, passed, number], index) => (
    { ...data.calls[call], row, index, column, number, passed: data.arguments[passed] })),
}));
const cellAt = ([row, index]) => lanes[row].cells[index];
const endsOf = (arrow) => [cellAt(arrow), cellAt(arrow.slice(2))];
const links = [
  ...data.joins.map((spots) => ({ kind: "join", cells: spots.map(cellAt) })),
  ...data.transfers.map((arrow) => ({ kind: "transfer", cells: endsOf(arrow) })),
  ...data.waits.map((arrow) => ({ kind: "wait", cells: endsOf(arrow) })),
].map((link) => {
  const bound = (pick, key) => link.cells.reduce((a, cell) => pick(a, cell[key]), link.cells[0][key]);
  return {
    ...link, left: bound(Math.min, "column"), right: bound(Math.max, "column"),
    top: bound(Math.min, "row"), bottom: bound(Math.max, "row"),
  };
});
let selected = null;

function add(parent, tag, attributes = {}, text = null) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== null) element.textContent = text;
  return parent.appendChild(element);
}

const leftOf = (cell) => MARGIN + 24 + cell.column * COLUMN - viewport.scrollLeft;
const topOf = (cell) => TOP + cell.row * ROW - viewport.scrollTop;
const cut = (text, most) => (text.length > most ? text.slice(0, most - 1) + "\u2026" : text);
const blameOf = (cells) => (cells.every((cell) => cell.finding >= 0) ? " blamed" : "");

function shortPlace(cell) {
  if (!cell.file) return "";
  const line = ":" + cell.line;
  return cut(cell.file.split("/").pop(), LETTERS + 1 - line.length) + line;
}

// From the edge of one cell to the facing edge of another. Cells that it skips are bowed around.
function between(from, to, shift) {
  if (from.row === to.row) {
    const y = topOf(from) + HEIGHT, x1 = leftOf(from) + WIDTH / 2 + 16, x2 = leftOf(to) + WIDTH / 2 - 16;
    return `M${x1} ${y}C${x1} ${y + 24} ${x2} ${y + 24} ${x2} ${y}`;
  }
  const down = to.row > from.row;
  if (shift && from.column === to.column && Math.abs(to.row - from.row) > 1) {
    const x = leftOf(from) + (down ? 0 : WIDTH), bow = down ? -26 : 26;
    const y1 = topOf(from) + HEIGHT / 2, y2 = topOf(to) + HEIGHT / 2;
    return `M${x} ${y1}C${x + bow} ${y1} ${x + bow} ${y2} ${x} ${y2}`;
  }
  const offset = WIDTH / 2 + (down ? -shift : shift);
  return `M${leftOf(from) + offset} ${topOf(from) + (down ? HEIGHT : 0)}` +
    `L${leftOf(to) + offset} ${topOf(to) + (down ? 0 : HEIGHT)}`;
}

function drawLink(parent, { kind, cells }, view) {
  const shift = { join: 0, transfer: 16, wait: 36 }[kind];
  let path = "";
  for (let i = 1; i < cells.length; ++i) {
    const [from, to] = [cells[i - 1], cells[i]];
    if (Math.max(from.row, to.row) < view.top || Math.min(from.row, to.row) > view.bottom) continue;
    path += between(from, to, shift);
  }
  add(parent, "path", { class: kind + blameOf(cells), d: path });
}

function drawCell(parent, cell) {
  const x = leftOf(cell), y = topOf(cell);
  const group = add(parent, "g", {
    class: `cell ${cell.state}${blameOf([cell])}${cell === selected ? " selected" : ""}`,
  });
  add(group, "rect", { x, y, width: WIDTH, height: HEIGHT, rx: cell.state === "other" ? 18 : 5 });
  const centred = { x: x + WIDTH / 2, "text-anchor": "middle" };
  const title = cell.name + (cell.number ? " #" + cell.number : "");
  add(group, "text", { ...centred, y: y + (cell.file ? 16 : 23) }, cut(title, LETTERS));
  add(group, "text", { ...centred, y: y + 31, class: "faint" }, shortPlace(cell));
  group.addEventListener("click", () => select(cell));
}

function drawLabel(parent, lane, y) {
  const label = add(parent, "g", { class: "label" });
  const count = lane.ranks.reduce((sum, [first, last]) => sum + last - first + 1, 0);
  const notes = [count > 1 && `${count} ranks`, lane.forgotten > 0 && `${lane.forgotten} earlier`];
  const note = notes.filter(Boolean).join(", ");
  add(label, "text", { x: 16, y: y + (note ? 16 : 23) }, cut(lane.label, 20));
  add(label, "text", { x: 16, y: y + 31, class: "faint" }, cut(note, 23));
  add(label, "title", {}, lane.label + (lane.forgotten ? `; ${lane.forgotten} calls are not shown` : ""));
}

function draw() {
  const width = viewport.clientWidth, height = viewport.clientHeight, drawn = byId("drawn");
  byId("lanes").setAttribute("width", width);
  byId("lanes").setAttribute("height", height);
  drawn.replaceChildren();
  const left = Math.floor(viewport.scrollLeft / COLUMN) - 1, top = Math.floor(viewport.scrollTop / ROW) - 1;
  const view = { left, top, right: left + width / COLUMN + 2, bottom: top + height / ROW + 2 };
  const rows = lanes.map((lane, row) => ({ lane, row })).slice(Math.max(top, 0), view.bottom);

  if (data.divergence !== null) {
    const band = add(drawn, "g", { class: "divergence" }), x = leftOf({ column: data.divergence });
    add(band, "rect", { x: x - (COLUMN - WIDTH) / 2, width: COLUMN, height });
    const caption = { x: x + WIDTH / 2, y: 16 - viewport.scrollTop, "text-anchor": "middle" };
    add(band, "text", caption, "goes wrong here");
  }
  for (const { lane, row } of rows) {
    if (lane.cells.length === 0) continue;
    const y = topOf({ row }) + HEIGHT / 2;
    add(drawn, "path", { class: "track", d: `M0 ${y}H${Math.min(leftOf(lane.cells.at(-1)), width)}` });
  }
  for (const link of links) {
    if (link.right < view.left || link.left > view.right) continue;
    if (link.bottom >= view.top && link.top <= view.bottom) drawLink(drawn, link, view);
  }
  for (const { lane } of rows) {
    for (const cell of lane.cells) {
      if (cell.column >= view.left && cell.column <= view.right) drawCell(drawn, cell);
    }
  }
  add(drawn, "rect", { class: "margin", width: MARGIN, height });
  for (const { lane, row } of rows) drawLabel(drawn, lane, topOf({ row }));
}

function addTable(parent, name, rows, isMarked = () => false) {
  const table = add(parent, "table", { class: name });
  for (const cells of rows) {
    const row = add(table, "tr", { class: isMarked(cells) ? "here" : "" });
    for (const text of cells) add(row, "td", {}, text);
  }
}

function select(cell) {
  selected = cell;
  const details = byId("details"), lane = lanes[cell.row];
  details.replaceChildren();
  add(details, "h2", {}, `${cell.name}${cell.number ? " #" + cell.number : ""} on ${lane.label}`);
  addTable(details, "facts", [
    ["at", cell.file && `${cell.file}:${cell.line}`],
    ...cell.passed.map(([ranks, text]) => [ranks || (cell.state === "other" ? "detail" : "arguments"), text]),
    ["state", STATES[cell.state]],
    ["error", data.findings[cell.finding]?.split("\n")[0]],
  ].filter(([, text]) => text));
  addTable(details, "source", cell.source, ([number]) => number === cell.line);
  draw();
}

function goTo(cell) {
  const x = leftOf(cell), y = topOf(cell);
  if (x < MARGIN || x + WIDTH > viewport.clientWidth) {
    viewport.scrollLeft += x - Math.max(MARGIN + 24, viewport.clientWidth - 2 * COLUMN);
  }
  if (y < 0 || y + HEIGHT > viewport.clientHeight) viewport.scrollTop += y - viewport.clientHeight / 3;
  select(cell);
}

function nearest(lane, column) {
  const distance = (cell) => Math.abs(cell.column - column);
  return lane?.cells.reduce((best, cell) => (distance(cell) < distance(best) ? cell : best), lane.cells[0]);
}

function followKey(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  if (!step || !selected) return;
  event.preventDefault();
  const lane = lanes[selected.row + step[0]];
  const next = step[0] ? nearest(lane, selected.column) : lane.cells[selected.index + step[1]];
  if (next) goTo(next);
}

function findRank({ target }) {
  const rank = target.valueAsNumber;
  const lane = lanes.find(({ ranks }) => ranks.some(([first, last]) => first <= rank && rank <= last));
  target.setAttribute("aria-invalid", target.value !== "" && !lane);
  const cell = lane?.cells.find(({ finding }) => finding >= 0) ?? lane?.cells.at(-1);
  if (cell) goTo(cell);
}

// The ranks that are fewest at the first error are the likeliest to be at fault.
function culprit() {
  const size = (cell) => lanes[cell.row].ranks.reduce((sum, [first, last]) => sum + last - first + 1, 0);
  const named = lanes.flatMap((lane) => lane.cells.filter((cell) => cell.finding === 0));
  const counts = new Map(), key = (cell) => `${cell.name} ${cell.line} ${cell.passed[0][1]}`;
  for (const cell of named) counts.set(key(cell), (counts.get(key(cell)) ?? 0) + size(cell));
  return named.reduce((best, cell) => (counts.get(key(cell)) < counts.get(key(best)) ? cell : best), named[0]);
}

function start() {
  const firstLine = (data.verdict === "bug" ? data.findings[0] : data.summary).split("\n")[0];
  byId("verdict").textContent = byId("verdict").className = data.verdict;
  byId("headline").textContent = firstLine.replace(/^[^:]*: /, "");
  document.title = `${data.verdict}: ${byId("headline").textContent}`;
  for (const text of data.findings) {
    add(byId("findings"), "pre", { class: text.startsWith("error") ? "error" : "warning" }, text);
  }
  add(byId("findings"), "pre", { id: "summary" }, data.summary);
  add(byId("details"), "p", {}, "Click a call to see its arguments and source.");
  byId("extent").style.width = `${MARGIN + 40 + data.columns * COLUMN}px`;
  byId("extent").style.height = `${TOP + lanes.length * ROW}px`;
  viewport.addEventListener("scroll", draw);
  viewport.addEventListener("keydown", followKey);
  window.addEventListener("resize", draw);
  byId("find").addEventListener("input", findRank);
  draw();

  const first = culprit();
  byId("jump").hidden = !first;
  byId("jump").addEventListener("click", () => goTo(first));
  if (first) goTo(first);
  else if (data.verdict !== "clean") viewport.scrollLeft = viewport.scrollWidth;
}

start();
