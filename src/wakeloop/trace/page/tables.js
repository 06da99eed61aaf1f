// A table that shows any number of items a page at a time. Everything goes in through
// `textContent` or as a text node.

const MOST_ROWS = 100;

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Long text wraps, and is cut after a few lines.
function textCell(words, className = "") {
  const cell = element("td", `text ${className}`, element("span", "", words));
  return Object.assign(cell, { title: words });
}

// It is one stop for Tab, and the arrows move between its rows.
class Table {
  items = [];
  first = 0;
  chosen = -1;

  constructor(id, cellsOf, choose) {
    Object.assign(this, { body: byId(id), cellsOf, choose });
    this.scroller = this.body.closest(".scrolls");
    const turn = (words, by) => Object.assign(element("button", "", words), {
      onclick: () => this.turnTo(this.first + by),
    });
    this.range = element("span", "");
    this.pager = element("p", "pager", turn("Previous", -MOST_ROWS), this.range, turn("Next", MOST_ROWS));
    this.pager.hidden = true;
    this.scroller.after(this.pager);
  }

  // Shows the page that has the chosen item, or the first page.
  show(items, chosen = -1) {
    const hadFocus = this.body.contains(document.activeElement);
    Object.assign(this, { items, chosen });
    this.turnTo(chosen);
    if (hadFocus) this.focus(Math.max(chosen, 0));
  }

  turnTo(index) {
    index = clamp(index, 0, this.items.length - 1);
    this.first = index - (index % MOST_ROWS);
    const shown = this.items.slice(this.first, this.first + MOST_ROWS);
    this.body.replaceChildren(...shown.map((item, row) => this.makeRow(item, this.first + row)));
    this.pager.hidden = this.items.length <= MOST_ROWS;
    const numbers = [this.first + 1, this.first + shown.length, this.items.length].map(grouped);
    this.range.textContent = `${numbers[0]} to ${numbers[1]} of ${numbers[2]}`;
    this.scroller.scrollTop = 0;
    this.mark(this.chosen);
  }

  makeRow(item, index) {
    const row = element("tr", "", ...this.cellsOf(item));
    row.onclick = () => this.choose(item);
    row.onkeydown = (key) => {
      const move = { ArrowUp: -1, ArrowDown: 1, PageUp: -MOST_ROWS, PageDown: MOST_ROWS }[key.key];
      if (isShortcut(key) || !(move || key.key === "Enter" || key.key === " ")) return;
      key.preventDefault();
      if (move) this.focus(clamp(index + move, 0, this.items.length - 1));
      else this.choose(item);
    };
    return row;
  }

  rowAt(index) {
    return this.body.rows[index - this.first];
  }

  mark(index) {
    this.chosen = index;
    const chosen = this.rowAt(index);
    for (const row of this.body.rows) {
      row.classList.toggle("chosen", row === chosen);
      row.ariaCurrent = row === chosen;
    }
    this.makeTabStop(chosen ?? this.body.rows[0]);
    if (chosen) this.reveal(chosen);
  }

  focus(index) {
    if (!this.rowAt(index)) this.turnTo(index);
    const row = this.rowAt(index);
    if (!row) return;
    this.makeTabStop(row);
    this.reveal(row);
    row.focus();
  }

  makeTabStop(stop) {
    for (const row of this.body.rows) row.tabIndex = row === stop ? 0 : -1;
  }

  // scrollIntoView would move the whole page too.
  reveal(row) {
    const [frame, box] = [this.scroller, row].map((each) => each.getBoundingClientRect());
    const heading = this.body.parentElement.tHead?.offsetHeight ?? 0;
    this.scroller.scrollTop += Math.min(Math.max(box.bottom - frame.bottom, 0), box.top - frame.top - heading);
  }
}

const isShortcut = (key) => key.ctrlKey || key.metaKey || key.altKey;
