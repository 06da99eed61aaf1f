// The table of every task and callback, with its search and its sorting.

const entries = data.longest.map(([task, name, where, start, end, polls, longest, total, inside, queued]) => ({
  // A task that ended among the dropped events has no lane.
  lane: task ? tasks.get(task) : start === null ? undefined : sources.callback,
  name: text(name), where: text(where), start, end, polls, longest, total, inside, queued,
}));
for (const entry of entries.filter(({ lane }) => lane?.id)) {
  entry.lane.entry = entry;
  entry.lane.wasRunning ||= entry.start === null;
}
for (const lane of tasks.values()) {
  if (lane.entry) continue;
  const figures = { polls: 0, longest: 0, total: 0, inside: 0, queued: 0 };
  lane.entry = { lane, name: lane.name, where: lane.coroutine, start: null, ...figures };
  entries.push(lane.entry);
}
for (const entry of entries) entry.waiting = entry.lane?.id ? timeSpent(entry.lane).waiting : 0;

const timeCell = (time) => element("td", "number", time ? duration(time) : "\u2013");

const ranking = new Table(
  "longest",
  ({ name, where, polls, longest, total, queued, waiting }) => {
    const bar = element("div", "");
    bar.style.width = `${(100 * longest) / (entries[0].longest || 1)}%`;
    return [
      timeCell(longest),
      element("td", "meter", bar),
      textCell(name, "name"),
      textCell(where, "where"),
      element("td", "number", grouped(polls)),
      ...[total, queued, waiting].map(timeCell),
    ];
  },
  chooseEntry,
);

function chooseEntry(entry) {
  const { lane, start, end } = entry;
  if (start !== null) showPoll(start, end ?? events.length);
  else if (lane && !events.length) showStory(lane);
  else if (lane) goTo(lane.moments[0] ?? view.cursor, lane);
  else {
    const summary =
      `None of its events was kept. Its longest poll took ${duration(entry.longest)}: ${entry.where}.`;
    showStoryHeading(entry.name, summary, { children: [] });
    story.show([]);
  }
  ranking.mark(ranking.items.indexOf(entry));
}

// The page of the table is not turned, so that the reader keeps their place in it.
const markEntry = (lane) => ranking.mark(lane.id ? ranking.items.findIndex((entry) => entry.lane === lane) : -1);

const search = byId("search");
const sorters = [...document.querySelectorAll("[data-sort]")];
const order = { key: "longest", direction: -1 };
const collator = new Intl.Collator("en", { numeric: true });
const isText = (key) => key === "name" || key === "where";

function showEntries() {
  const { key, direction } = order;
  const wanted = search.value.trim().toLowerCase();
  const [, words = wanted, parent] = wanted.match(/^(.*?) ?child of (.+)$/) ?? [];
  const matches = ({ name, lane, where }) =>
    (!parent || lane?.parent?.name.trim().toLowerCase() === parent) &&
    [name, where, lane?.coroutine, lane?.sites, lane?.ending].some((each) => each?.toLowerCase().includes(words));
  const isExact = ({ name }) => name.toLowerCase().replace(/#\d+$/, "") === wanted;
  const compare = isText(key) ? collator.compare : (a, b) => a - b;
  const found = entries.filter(matches);
  ranking.show(found.sort((a, b) => isExact(b) - isExact(a) || direction * compare(a[key], b[key])));
  byId("found").textContent = wanted ? `${grouped(found.length)} of ${grouped(entries.length)} found` : "";
  for (const { dataset, parentElement } of sorters) {
    parentElement.ariaSort = dataset.sort !== key ? null : direction > 0 ? "ascending" : "descending";
  }
}

for (const sorter of sorters) {
  sorter.onclick = () => {
    const key = sorter.dataset.sort;
    order.direction = key === order.key ? -order.direction : isText(key) ? 1 : -1;
    order.key = key;
    showEntries();
  };
}

function searchFor(words) {
  search.value = words;
  showEntries();
  ranking.focus(0);
}

search.oninput = showEntries;
search.onkeydown = (key) => {
  if (!ranking.items.length || key.isComposing || !["Enter", "ArrowDown"].includes(key.key)) return;
  key.preventDefault();
  if (key.key === "Enter") chooseEntry(ranking.items[0]);
  ranking.focus(0);
};
