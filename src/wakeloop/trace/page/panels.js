// The parts of the page that are text. Everything goes in through `textContent` or as a text node.

const MOST_ROWS = 100;

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  if (className === "text") made.title = made.textContent;
  return made;
}

function clickableRow(cells, act) {
  const row = element("tr", "", ...cells);
  row.tabIndex = 0;
  row.onclick = act;
  row.onkeydown = (key) => key.key === "Enter" && act();
  return row;
}

// Fills `parent` with the first of `items`, and says how many more there are.
function showSome(parent, items, show, note) {
  parent.replaceChildren(...items.slice(0, MOST_ROWS).map(show));
  const leftOut = items.length - MOST_ROWS;
  if (leftOut > 0) parent.append(note(`and ${grouped(leftOut)} more`));
}

const noteItem = (words) => element("li", "note", words);
const noteRow = (words) =>
  element("tr", "", Object.assign(element("td", "note", words), { colSpan: 3 }));

function showMoment(moment, goTo) {
  const event = events[moment];
  const chosen = laneOf(event.task);
  byId("position").textContent =
    `Event ${grouped(moment + 1)} of ${grouped(events.length)}, at ${instant(event.time)}`;
  byId("sentence").replaceChildren(
    element("strong", "", chosen.id ? chosen.name : "callback"),
    " ", element("em", "", event.verb), " ", event.detail,
  );
  byId("whereabouts").textContent = `thread ${event.thread}\n${event.place}`;

  const { alive, queue } = snapshotAt(moment);
  showSome(byId("queue"), queue, ({ kind, name }) => element("li", kind, name), noteItem);
  if (!queue.length) byId("queue").append(noteItem("empty"));

  // The task that the event is about must not be among those left out.
  const place = alive.findIndex(({ lane }) => lane === chosen);
  if (place >= MOST_ROWS) alive.unshift(...alive.splice(place, 1));
  const showTask = ({ lane, span }) => {
    const reason = element("small", "", span.state === "waiting" ? events[span.start].detail : "");
    const row = clickableRow(
      [
        element("td", "text", lane.name),
        element("td", "text", element("i", span.state), `${span.state} `, reason),
        element("td", "number", wakersAt(lane, moment) ?? "\u2013"),
      ],
      () => goTo(span.start),
    );
    row.classList.toggle("chosen", lane === chosen);
    return row;
  };
  showSome(byId("states"), alive, showTask, noteRow);
}

function showRanking(showPoll) {
  const worst = data.longest[0]?.[5] || 1;
  const showTask = ([name, where, start, end, polls, longest, total, queued]) => {
    const bar = element("div", "");
    bar.style.width = `${(100 * longest) / worst}%`;
    return clickableRow(
      [
        element("td", "number", duration(longest)),
        element("td", "", element("div", "meter", bar)),
        element("td", "text", text(name)),
        element("td", "text", text(where)),
        element("td", "number", grouped(polls)),
        element("td", "number", duration(total)),
        element("td", "number", queued ? duration(queued) : "\u2013"),
      ],
      () => showPoll(start, end ?? events.length - 1),
    );
  };
  showSome(byId("longest"), data.longest, showTask, noteRow);
}
