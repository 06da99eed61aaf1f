// Draws the lanes on a canvas. Only what is in view is drawn, and of what falls on one pixel, only
// the first.

const LANE = hasManyThreads ? 34 : 28;
const RULER = 26;
const MARGIN = 16;
const MOST_ARROWS = 300;
const BAR_HEIGHTS = { waiting: 2, queued: 8, running: 16 };

const scroller = document.getElementById("lanes");
const canvas = document.getElementById("chart");
const pen = canvas.getContext("2d");

// `from` and `to` are the places on `axis` at the edges of the plot. `lane` is the chosen one.
const view = {
  axis: axes.squeezed, from: 0, to: 1, cursor: 0, lane: null, width: 0, height: 0, names: 0,
};

const axisLength = () => view.axis.at(-1) || 1;
const plotLeft = () => view.names + MARGIN;
const plotWidth = () => Math.max(view.width - MARGIN - plotLeft(), 1);
const placeOf = (moment) => view.axis[Math.min(moment, events.length)];
const placeAt = (x) => view.from + ((x - plotLeft()) / plotWidth()) * (view.to - view.from);
const momentBefore = (x) => lastAtMost(events.length, placeOf, placeAt(x));
const yOf = (lane) => RULER + (lane.row + 0.5) * LANE - scroller.scrollTop;
const rowAt = (y) => Math.floor((y - RULER + scroller.scrollTop) / LANE);

function xOf(moment) {
  const x = plotLeft() + ((placeOf(moment) - view.from) / (view.to - view.from)) * plotWidth();
  return Math.max(-1e5, Math.min(x, 1e5)); // A canvas loses its precision far from the origin.
}

let style;
const colour = (name) => style.getPropertyValue(`--${name}`);
const setFont = (size, weight = 400) => { pen.font = `${weight} ${size}px ${style.fontFamily}`; };

function fill(name, x, y, width, height) {
  pen.fillStyle = colour(name);
  pen.fillRect(x, y, width, height);
}

// Writes as much as fits, always with the last `tail` letters, and returns the width that it took.
function write(words, name, x, y, room, tail = 0) {
  let shown = words;
  if (pen.measureText(shown).width > room) {
    const letters = lettersOf(words);
    const ending = letters.slice(letters.length - tail).join("");
    const cut = (length) => `${letters.slice(0, length).join("")}\u2026${ending}`;
    const most = Math.min(letters.length, Math.ceil(room / 3));
    const length = lastAtMost(most, (each) => pen.measureText(cut(each)).width, room);
    if (length < 0 || length + tail < 4) return 0;
    shown = cut(length);
  }
  pen.fillStyle = colour(name);
  pen.fillText(shown, x, y);
  return pen.measureText(shown).width;
}

function resizeCanvas() {
  const [width, height] = [scroller.clientWidth, scroller.clientHeight];
  Object.assign(view, { width, height, names: clamp(width / 4.5, 130, 200) });
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const below = Math.max(RULER + lanes.length * LANE - height, 0);
  document.getElementById("lanes-height").style.height = `${below}px`;
}

function drawChart() {
  style = getComputedStyle(document.body);
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.textBaseline = "middle";
  fill("card", 0, 0, view.width, view.height);
  if (!events.length) return;

  const shown = lanes.slice(rowAt(RULER), rowAt(view.height) + 1);
  const chosen = view.lane;
  const [first, last] = [momentBefore(view.names), momentBefore(view.width)];
  const ticks = rulerTicks();
  fill("chosen", 0, yOf(chosen) - LANE / 2, view.width, LANE);
  for (const { x } of ticks) fill("rule", x, 0, 1, view.height);
  for (const lane of shown) drawSpans(lane, first, last);
  const drewAll = drawArrows(first, last);
  fill("ink", Math.round(xOf(view.cursor)), 0, 1, view.height);
  const y = yOf(laneOf(events[view.cursor].task));
  dot(xOf(view.cursor) + 0.5, y, 4.5, "card");
  dot(xOf(view.cursor) + 0.5, y, 3, "ink");
  drawNames(shown, chosen);
  drawRuler(ticks);
  if (!drewAll) write("Zoom in to see every wake", "wake", 12, RULER / 2, view.names - 12);
}

function dot(x, y, radius, name) {
  pen.fillStyle = colour(name);
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}

function drawSpans(lane, first, last) {
  const y = yOf(lane);
  const reached = { waiting: -Infinity, queued: -Infinity, running: -Infinity };
  const earliest = Math.max(spanIndexAt(lane, first), 0);
  setFont(10.5);
  for (const span of lane.spans.slice(earliest, spanIndexAt(lane, last) + 1)) {
    const left = Math.round(Math.max(xOf(span.start), view.names));
    const right = Math.round(Math.min(xOf(span.end), view.width));
    if (right < left || Math.max(right, left + 1) <= reached[span.state]) continue;
    const [width, height] = [Math.max(right - left, 1), BAR_HEIGHTS[span.state]];
    reached[span.state] = left + width;
    pen.fillStyle = colour(lane.id ? span.state : "callback");
    pen.beginPath();
    pen.roundRect(left, y - height / 2, width, height, span.state === "running" && width > 4 ? 2 : 0);
    pen.fill();
    if (width > 44) labelSpan(span, left, y, width);
  }
}

function labelSpan(span, left, y, width) {
  const time = duration(lengthOf(span));
  const thread = hasManyThreads && width > 120 ? ` on ${briefThread(events[span.start].thread, Math.floor((width - 80) / 7))}` : "";
  if (span.state === "running") write(time + thread, "on-bar", left + 4, y + 0.5, width - 5);
  if (span.state === "waiting" && width > 110) {
    write(`${time} ${events[span.start].detail}`, "faint", left + 6, y - 7, width - 14);
  }
}

// Too many would be a blur. Then it draws only the cursor's, and returns false.
function drawArrows(first, last) {
  const inView = arrows.filter(({ source, from, lane, to }) => {
    if (to < first || from > last) return false;
    return Math.max(yOf(source), yOf(lane)) > 0 && Math.min(yOf(source), yOf(lane)) < view.height;
  });
  const isCurrent = ({ from, span }) => from <= view.cursor && view.cursor <= span.end;
  const chosen = laneOf(events[view.cursor].task);
  const areFew = inView.length <= MOST_ARROWS;
  pen.globalAlpha = 0.5;
  if (areFew) for (const arrow of inView) drawArrow(arrow, 1);
  pen.globalAlpha = 1;
  for (const arrow of inView) if (arrow.lane === chosen && isCurrent(arrow)) drawArrow(arrow, 2);
  return areFew;
}

function drawArrow({ source, from, lane, to }, thickness) {
  const [x0, x1] = [xOf(from), xOf(to) + 1];
  const down = lane.row >= source.row ? 1 : -1;
  const edge = BAR_HEIGHTS.running / 2;
  const head = 4 + thickness;
  const y0 = yOf(source) + (source === lane ? -edge : source.id ? down * edge : 0);
  const y1 = yOf(lane) - down * edge;
  const bend = source === lane ? 8 : Math.min(Math.abs(y1 - y0) / 2, 40);
  pen.strokeStyle = colour("wake");
  pen.lineWidth = thickness;
  pen.beginPath();
  pen.moveTo(x0, y0);
  const rise = source === lane ? -bend : down * bend;
  pen.bezierCurveTo(x0, y0 + rise, x1, y1 - down * (head + bend), x1, y1 - down * head);
  pen.stroke();
  dot(x0, y0, source.id ? 1.5 : 3, "wake");
  pen.beginPath();
  pen.moveTo(x1, y1);
  pen.lineTo(x1 - head * 0.6, y1 - down * head);
  pen.lineTo(x1 + head * 0.6, y1 - down * head);
  pen.fill();
}

function drawNames(shown, chosen) {
  fill("card", 0, 0, view.names, view.height);
  fill("chosen", 0, yOf(chosen) - LANE / 2, view.names, LANE);
  fill("rule", view.names, 0, 1, view.height);
  for (const lane of shown) {
    setFont(12, lane.id ? 600 : 400);
    const room = Math.max(Math.floor((view.names - 18) / 6.5 / lane.threads.size) - 3, 3);
    const threads = hasManyThreads ? [...lane.threads].map((name) => briefThread(name, room)).join(", ") : "";
    const y = yOf(lane) - (threads ? 6 : 0);
    // Names most often differ at their ends.
    const used = write(lane.name, lane.id ? "ink" : "faint", 12, y, view.names - 18, 6);
    setFont(11);
    if (lane.id) write(lane.coroutine, "faint", used + 19, y, view.names - used - 25);
    setFont(10);
    write(threads, "faint", 12, y + 13, view.names - 18, 6);
    if (lane === sources.callback) fill("rule", 0, yOf(lane) + LANE / 2, view.width, 1);
  }
}

// On the squeezed axis no round times are evenly spaced, so each tick tells the time where it is.
function rulerTicks() {
  const ticks = [];
  for (let x = Math.round(plotLeft()); x < view.width - 60; x += 130) {
    const before = Math.max(momentBefore(x), 0);
    const gap = placeOf(before + 1) - placeOf(before);
    const share = gap ? (placeAt(x) - placeOf(before)) / gap : 0;
    ticks.push({ x, time: timeOf(before) + share * (timeOf(before + 1) - timeOf(before)) });
  }
  return ticks;
}

function drawRuler(ticks) {
  fill("card", 0, 0, view.width, RULER);
  fill("rule", 0, RULER - 1, view.width, 1);
  setFont(10.5);
  for (const { x, time } of ticks) {
    fill("rule", x, 6, 1, RULER - 6);
    write(instant(time), "faint", x + 5, RULER / 2, 120);
  }
}
