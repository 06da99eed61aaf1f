// The keyboard, the pointer and the buttons, and the start of the page.

const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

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
function goTo(moment) {
  if (!events.length) return;
  view.cursor = clamp(moment, 0, events.length - 1);
  const [place, length] = [placeOf(view.cursor), view.to - view.from];
  if (place < view.from || place > view.to) showRange(place - length / 2, length);
  const top = laneOf(events[view.cursor].task).row * LANE;
  scroller.scrollTop = clamp(scroller.scrollTop, top + LANE + RULER - view.height, top);
  showMoment(view.cursor, goTo);
  redraw();
}

function step(direction, withinTask) {
  if (!withinTask || !events.length) return goTo(view.cursor + direction);
  const lane = laneOf(events[view.cursor].task);
  goTo(lane.moments[eventIndexAt(lane, view.cursor) + direction] ?? view.cursor);
}

function showPoll(start, end) {
  const length = placeOf(end) - placeOf(start);
  showRange(placeOf(start) - 2 * length, 5 * length);
  goTo(start);
}

// The event nearest to a point: in that lane if it has any, and else in any.
function momentNear(x, y) {
  const before = momentBefore(x);
  const lane = y > RULER ? lanes[rowAt(y)] : null;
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
};

addEventListener("keydown", (key) => {
  if (!Object.hasOwn(KEYS, key.key) || key.ctrlKey || key.metaKey || key.altKey) return;
  key.preventDefault();
  KEYS[key.key](key);
});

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
  if (drag && !drag.moved && events.length) goTo(momentNear(pointer.offsetX, pointer.offsetY));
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

document.title = `${data.title} - wakeloop trace`;
byId("title").textContent = data.title;
byId("summary").textContent = data.summary;
if (!events.length) byId("sentence").textContent = "No wakeloop executor ran meanwhile.";
resizeCanvas();
useAxis(axes.squeezed);
fit();
showRanking(showPoll);
goTo(0);
