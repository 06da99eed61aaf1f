// The keyboard, the pointer and the buttons, and the start of the page.

let drawIsDue = false;

function redraw() {
  if (drawIsDue) return;
  drawIsDue = true;
  requestAnimationFrame(() => {
    drawIsDue = false;
    drawChart();
  });
}

function showRange(from, length) {
  length = clamp(length, Math.min(10, axisLength()), axisLength());
  view.from = clamp(from, 0, axisLength() - length);
  view.to = view.from + length;
  redraw();
}

const fit = () => showRange(0, axisLength());
const pan = (pixels) => showRange(placeAt(plotLeft() + pixels), view.to - view.from);

function zoom(factor, around = clamp(placeOf(view.cursor) ?? 0, view.from, view.to)) {
  showRange(around - (around - view.from) / factor, (view.to - view.from) / factor);
}

function useAxis(axis) {
  const first = Math.max(momentBefore(plotLeft()), 0);
  const last = momentBefore(plotLeft() + plotWidth()) + 1;
  view.axis = axis;
  byId("squeezed").ariaPressed = axis === axes.squeezed;
  byId("true-scale").ariaPressed = axis === axes.trueScale;
  if (events.length) showRange(placeOf(first), placeOf(last) - placeOf(first));
}

// Moves the cursor, and the view as little as will show it.
function goTo(moment, lane) {
  if (!events.length) return;
  view.cursor = clamp(moment, 0, events.length - 1);
  view.lane = lane ?? laneOf(events[view.cursor].task);
  const [place, length] = [placeOf(view.cursor), view.to - view.from];
  if (place < view.from || place > view.to) showRange(place - length / 2, length);
  const top = view.lane.row * LANE;
  scroller.scrollTop = clamp(scroller.scrollTop, top + LANE + RULER - view.height, top);
  showMoment(view.cursor, view.lane);
  markEntry(view.lane);
  redraw();
}

function step(direction, withinTask) {
  if (!withinTask || !events.length) return goTo(view.cursor + direction);
  const { lane, cursor } = view;
  const index = direction > 0 ? eventIndexAt(lane, cursor) + 1 : eventIndexAt(lane, cursor - 1);
  goTo(lane.moments[index] ?? cursor, lane);
}

function stepLane(direction) {
  const choices = lanes.filter((lane) => lane.id || lane.moments.length);
  const lane = choices[choices.indexOf(view.lane) + direction];
  if (lane) goTo(view.cursor, lane);
}

function showPoll(start, end) {
  const length = placeOf(end) - placeOf(start);
  showRange(placeOf(start) - 2 * length, 5 * length);
  goTo(start);
}

// The start of the poll at a point, or else the nearest event: in that lane if it has any.
function momentNear(x, lane) {
  const before = momentBefore(x);
  const isUnder = (slack) => ({ state, start, end }) =>
    state === "running" && xOf(start) - slack <= x && x <= xOf(end) + slack;
  const poll = lane?.spans.find(isUnder(0)) ?? lane?.spans.find(isUnder(2));
  if (poll) return poll.start;
  const index = lane?.moments.length ? eventIndexAt(lane, before) : null;
  const pair = [0, 1].map((next) => (index === null ? before + next : lane.moments[index + next]));
  const distance = (moment) => (events[moment] ? Math.abs(xOf(moment) - x) : Infinity);
  return distance(pair[0]) <= distance(pair[1]) ? pair[0] : pair[1];
}

const KEYS = {
  ArrowLeft: (key) => step(-1, key.shiftKey),
  ArrowRight: (key) => step(1, key.shiftKey),
  Home: () => goTo(0),
  End: () => goTo(Infinity),
  c: () => events.length && goTo(causeOf(view.cursor)),
  t: () => useAxis(view.axis === axes.squeezed ? axes.trueScale : axes.squeezed),
  "+": () => zoom(2),
  "=": () => zoom(2),
  "-": () => zoom(1 / 2),
  0: fit,
  "/": () => { search.focus(); search.select(); },
};

addEventListener("keydown", (key) => {
  if (!Object.hasOwn(KEYS, key.key) || isShortcut(key) || key.target === search) return;
  key.preventDefault();
  KEYS[key.key](key);
});

scroller.onkeydown = (key) => {
  const direction = { ArrowUp: -1, ArrowDown: 1 }[key.key];
  if (!direction || isShortcut(key)) return;
  key.preventDefault();
  stepLane(direction);
};

byId("cause").onclick = KEYS.c;
byId("back").onclick = (click) => step(-1, click.shiftKey);
byId("forward").onclick = (click) => step(1, click.shiftKey);
byId("zoom-out").onclick = KEYS["-"];
byId("zoom-in").onclick = KEYS["+"];
byId("fit").onclick = fit;
byId("squeezed").onclick = () => useAxis(axes.squeezed);
byId("true-scale").onclick = () => useAxis(axes.trueScale);

let drag = null;

canvas.onpointerdown = (pointer) => {
  canvas.setPointerCapture(pointer.pointerId);
  drag = { x: pointer.clientX, moved: false };
};

canvas.onpointermove = (pointer) => {
  if (!drag || (!drag.moved && Math.abs(pointer.clientX - drag.x) < 4)) return;
  pan(drag.x - pointer.clientX);
  drag = { x: pointer.clientX, moved: true };
};

canvas.onpointerup = (pointer) => {
  if (drag && !drag.moved && events.length) {
    const lane = pointer.offsetY > RULER ? lanes[rowAt(pointer.offsetY)] : undefined;
    const moment = pointer.offsetX < view.names ? view.cursor : momentNear(pointer.offsetX, lane);
    goTo(moment, lane?.id || lane?.moments.length ? lane : undefined);
  }
  drag = null;
};

canvas.onpointercancel = () => { drag = null; };

canvas.addEventListener("wheel", (wheel) => {
  const { deltaX, deltaY, offsetX } = wheel;
  if (wheel.ctrlKey || wheel.metaKey) zoom(2 ** (-clamp(deltaY, -50, 50) / 80), placeAt(offsetX));
  else if (wheel.shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) pan(deltaX || deltaY);
  else return;
  wheel.preventDefault();
}, { passive: false });

scroller.onscroll = redraw;
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
new ResizeObserver(() => {
  resizeCanvas();
  drawChart();
}).observe(scroller);

function whyNoEvents() {
  const [longest] = entries;
  if (longest?.polls) return `No poll began or ended. ${longest.name} held the loop: ${longest.where}.`;
  return tasks.size ? "No poll began or ended meanwhile." : "No wakeloop executor had a task meanwhile.";
}

document.title = `${data.title} - wakeloop trace`;
byId("title").textContent = data.title;
byId("summary").textContent = data.summary;
if (!events.length) byId("sentence").textContent = whyNoEvents();
resizeCanvas();
useAxis(axes.squeezed);
fit();
goTo(0);
showEntries();
