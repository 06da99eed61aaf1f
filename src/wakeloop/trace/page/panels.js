// The panels that follow the cursor: the event, the ready queue, each task's state, and the story
// of the chosen task.

const MOST_CHILDREN = 20;
const UNRECORDED = data.dropped ? "older events were dropped" : "the recording began later";

const states = new Table(
  "states",
  ({ lane, span }) => {
    const state = span?.state ?? "unknown";
    const reason = state === "waiting" ? events[span.start].detail : "";
    return [
      textCell(lane.name),
      element("td", "", element("i", state), `${state} `, element("small", "", reason)),
      element("td", "number", wakersAt(lane, view.cursor) ?? "\u2013"),
    ];
  },
  ({ lane, span }) => goTo(span?.start ?? view.cursor, lane),
);

const story = new Table(
  "story-events",
  (moment) => {
    const { time, verb, detail, thread } = events[moment];
    const where = hasManyThreads && (verb === "poll" || verb === "call") ? ` on ${thread}` : "";
    return [element("td", "number", instant(time)), textCell(`${verb} ${detail}${where}`)];
  },
  (moment) => goTo(moment),
);

function showMoment(moment, chosen) {
  const event = events[moment];
  const lane = laneOf(event.task);
  byId("position").textContent =
    `Event ${grouped(moment + 1)} of ${grouped(events.length)}, at ${instant(event.time)}`;
  byId("sentence").replaceChildren(
    Object.assign(element("strong", "", lane.id ? lane.name : "callback"), { title: lane.name }),
    " ", element("em", "", event.verb), " ", event.detail,
  );
  byId("whereabouts").textContent = `thread ${event.thread}\n${event.place}`;
  byId("cause").ariaDisabled = causeOf(moment) === moment;

  const { alive, queue } = snapshotAt(moment);
  showQueue(queue, moment >= queueIsKnownFrom);
  states.show(alive, alive.findIndex((task) => task.lane === chosen));
  showStory(chosen);
}

function showQueue(queue, isKnown) {
  const note = (words) => element("li", "note", words);
  const items = queue.slice(0, MOST_ROWS).map(({ kind, name }) => element("li", kind, name));
  if (queue.length > MOST_ROWS) items.push(note(`and ${grouped(queue.length - MOST_ROWS)} more`));
  if (!isKnown) items.unshift(note(`${queue.length ? "partly " : ""}unknown: ${UNRECORDED}`));
  byId("queue").replaceChildren(...(items.length ? items : [note("empty")]));
}

function showStory(lane) {
  showStoryHeading(lane.name, summarise(lane), lane);
  story.show(lane.moments, eventIndexAt(lane, view.cursor));
}

function showStoryHeading(name, summary, { parent, children }) {
  Object.assign(byId("story-name"), { textContent: name, title: name });
  byId("story-summary").textContent = summary;
  const link = (lane) => Object.assign(element("button", "", lane.name), {
    title: lane.name,
    onclick: () => {
      goTo(lane.moments[0] ?? view.cursor, lane);
      story.focus(Math.max(story.chosen, 0));
    },
  });
  const finder = (count, label, words) => (count > 0 ? [Object.assign(
    element("button", "", `${grouped(count)} ${label}`), { onclick: () => searchFor(`${words}child of ${name}`) },
  )] : []);
  const cancelled = children.filter(({ ending }) => ending === "cancelled");
  byId("story-parent").replaceChildren(...(parent ? ["Child of", link(parent)] : []));
  byId("story-children").replaceChildren(
    ...(children.length ? ["Parent of", ...children.slice(0, MOST_CHILDREN).map(link)] : []),
    ...finder(children.length - MOST_CHILDREN, "more", ""),
    ...finder(cancelled.length, "cancelled", "cancelled "),
  );
}

function summarise(lane) {
  const { running, queued, waiting } = timeSpent(lane);
  const where = lane.threads.size ? ` on ${[...lane.threads].join(", ")}` : "";
  if (!lane.id) return `${counted(lane.spans.length, "call")} took ${duration(running)}${where}.`;
  const { polls, total, inside } = lane.entry;
  if (!lane.moments.length) {
    const poll = polls ? ` One poll took ${duration(lane.entry.longest)}: ${lane.entry.where}.` : "";
    return `It was alive throughout, with no events: ${UNRECORDED}.${poll}`;
  }
  const [cancel, ending] = ["cancel", "done"].map((wanted) =>
    events[lane.moments.findLast((moment) => events[moment].verb === wanted)]);
  return [
    `${counted(polls, "poll")} of ${lane.coroutine || "it"} took ${duration(total)}${where}.`,
    inside ? `That leaves out ${duration(inside)} of children that ran inside those polls.` : "",
    `It was queued for ${duration(queued)} and waited for ${duration(waiting)}.`,
    cancel ? `It was cancelled ${cancel.detail}.` : "",
    ending ? `It ended: ${ending.detail}.` : "It had not ended.",
    lane.isOlder ? `This is not its whole life: ${UNRECORDED}.` : "",
  ].filter(Boolean).join(" ");
}
