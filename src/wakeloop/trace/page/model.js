// The recording, and what can be asked of it. A moment is the index of an event, and the state
// "at" a moment is that just after the event. Times are in nanoseconds.

const data = JSON.parse(document.getElementById("data").textContent);
const text = (index) => data.strings[index];

const events = data.events.map(([time, task, verb, detail, thread, place, wakers, ...by]) => ({
  time, task, wakers,
  verb: text(verb), detail: text(detail), thread: text(thread), place: text(place),
  by: by.length ? { kind: text(by[0]), task: by[1], moment: by[2] } : null,
}));

// The moment after the last is the end of the recording.
const timeOf = (moment) => events[moment]?.time ?? data.end;

const newLane = (name, more) => ({
  name, spans: [], moments: [], children: [], threads: new Set(), ...more,
});

const tasks = new Map(
  data.tasks.map(([id, name, coroutine, sites, isGone, wasRunning]) => [
    id, newLane(text(name), { id, coroutine: text(coroutine), sites: text(sites), isGone, wasRunning }),
  ]),
);

// Wakes that no task made come from lanes of their own.
const sources = {
  timer: newLane("timers"),
  descriptor: newLane("I/O"),
  thread: newLane("threads"),
  callback: newLane("callbacks"),
};

const laneOf = (task) => tasks.get(task) ?? sources.callback;
const arrows = [];

events.forEach(({ task, verb, by }, moment) => {
  const lane = laneOf(task);
  lane.moments.push(moment);
  if (verb === "spawn" && by?.task) {
    lane.parent = laneOf(by.task);
    lane.parent.children.push(lane);
  }
});
for (const [task, state, start, end, cause] of data.spans) {
  const lane = laneOf(task);
  const span = { state: text(state), start, end: end ?? Infinity, cause };
  lane.spans.push(span);
  if (span.state === "running") lane.threads.add(events[start].thread);
  const by = cause === null ? null : events[cause].by;
  if (by) {
    const source = by.task ? laneOf(by.task) : sources[by.kind];
    source.isSource = true;
    arrows.push({ source, from: by.moment, lane, to: start, span });
  }
}

for (const lane of tasks.values()) {
  lane.isOlder = !lane.moments.some((moment) => events[moment].verb === "spawn");
  const end = lane.moments.find((moment) => events[moment].verb === "done");
  lane.ending = events[end]?.detail ?? "";
  lane.unknownUntil = lane.isOlder && !lane.isGone ? lane.spans[0]?.start ?? end ?? Infinity : 0;
}

// The queue may hold things that joined it before the first event. It is first in, first out, so
// they have left once something that joined later has run.
const queueIsKnownFrom = (() => {
  const older = [...tasks.values()].filter((lane) => lane.isOlder);
  if (!data.dropped && !older.length) return 0;
  const firstRun = Math.min(
    arrows[0]?.to ?? Infinity, data.callbacks.find(([, , end]) => end !== null)?.[2] ?? Infinity,
  );
  return older.reduce(
    (last, { spans: [span] }) => (span?.state === "running" ? Math.max(last, span.start) : last),
    firstRun,
  );
})();

const hasManyThreads = events.some(({ thread }) => thread !== events[0].thread);

// A cut must not fall inside an emoji, or between a letter and its accent.
const segmenter = new Intl.Segmenter();
const lettersOf = (words) => Array.from(segmenter.segment(words), ({ segment }) => segment);

// For each thread, its name's letters and where they first differ from the most similar name's.
const threadNames = new Map(
  [...new Set(events.map(({ thread }) => thread))].sort().map((name, index, sorted) => {
    const letters = lettersOf(name);
    const differsAt = [sorted[index - 1], sorted[index + 1]].map((other) => {
      const others = lettersOf(other ?? "");
      return [...letters, null].findIndex((letter, at) => letter !== others[at]);
    });
    return [name, { letters, differsAt: Math.max(...differsAt) }];
  }),
);

// The part of a thread's name that tells it from the others, in about `room` letters.
function briefThread(name, room) {
  const { letters, differsAt } = threadNames.get(name);
  const end = clamp(differsAt + 3, room, letters.length);
  const start = Math.max(Math.min(end, letters.length) - room, 0);
  return `${start ? "\u2026" : ""}${letters.slice(start, end).join("")}${end < letters.length ? "\u2026" : ""}`;
}

const lanes = [
  ...Object.values(sources).filter((lane) => lane.isSource || lane.moments.length),
  ...tasks.values(),
];
lanes.forEach((lane, row) => { lane.row = row; });

// The last index below `length` whose key is at most `value`, or -1. Keys must not decrease.
function lastAtMost(length, key, value) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (key(middle) <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

const spanIndexAt = ({ spans }, moment) => lastAtMost(spans.length, (i) => spans[i].start, moment);
const eventIndexAt = ({ moments }, moment) => lastAtMost(moments.length, (i) => moments[i], moment);

function spanAt(lane, moment) {
  const span = lane.spans[spanIndexAt(lane, moment)];
  return span && moment < span.end ? span : null;
}

// Null for a stock asyncio task, which has none.
const wakersAt = (lane, moment) => events[lane.moments[eventIndexAt(lane, moment)]]?.wakers ?? null;

const lengthOf = ({ start, end }) => timeOf(end) - timeOf(start);

function timeSpent(lane) {
  const times = { running: 0, queued: 0, waiting: 0 };
  for (const span of lane.spans) times[span.state] += lengthOf(span);
  // A task whose first event is a wake, or that has none, has waited since the events began.
  const first = lane.spans[0]?.start;
  const hasWaited = !lane.moments.length || events[first]?.verb.startsWith("wake");
  if (hasWaited && lane.isOlder && !lane.isGone && !lane.wasRunning) {
    times.waiting += timeOf(first) - (data.dropped ? timeOf(0) : 0);
  }
  return times;
}

// The tasks that are alive, with no span if their state is unknown, and the queue from its front.
function snapshotAt(moment) {
  const alive = [];
  const queue = [];
  for (const lane of tasks.values()) {
    const span = spanAt(lane, moment);
    if (span || moment < lane.unknownUntil) alive.push({ lane, span });
    if (span?.state === "queued") queue.push({ kind: "task", name: lane.name, since: span.start });
  }
  for (const [name, since, end] of data.callbacks) {
    if (since > moment) break;
    if (moment < (end ?? Infinity)) queue.push({ kind: "callback", name: text(name), since });
  }
  return { alive, queue: queue.sort((a, b) => a.since - b.since) };
}

// One link back in the chain: from inside a poll to its wake or cancel, and from a wake to its origin.
function causeOf(moment) {
  const { by, task, verb, detail } = events[moment];
  if (verb === "done" && detail === "cancelled") {
    const cancel = laneOf(task).moments.findLast((each) => each < moment && events[each].verb === "cancel");
    if (cancel !== undefined) return cancel;
  }
  if (by && by.moment < moment) return by.moment;
  const lane = laneOf(by?.task || task);
  return lane.spans[spanIndexAt(lane, moment - (by || verb === "poll" ? 0 : 1))]
    ?.cause ?? moment;
}

// Where each moment lies along the axis. Polls are often a million times shorter than waits, so
// the squeezed axis gives each gap the logarithm of its length.
function positions(width) {
  const places = new Float64Array(events.length + 1);
  for (let moment = 1; moment <= events.length; moment++) {
    places[moment] = places[moment - 1] + width(timeOf(moment) - timeOf(moment - 1));
  }
  return places;
}

const axes = {
  squeezed: positions((gap) => 1 + Math.log1p(gap / 20e3) ** 1.5),
  trueScale: positions((gap) => gap),
};

function duration(time) {
  if (time >= 1e9) return `${(time / 1e9).toFixed(2)} s`;
  return time >= 1e6 ? `${(time / 1e6).toFixed(1)} ms` : `${Math.round(time / 1e3)} \u00b5s`;
}

const instant = (time) => `${(time / 1e6).toFixed(3)} ms`;
const grouped = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
