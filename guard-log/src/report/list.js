// Text enters the page only through this function, as text nodes and never as markup.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// A list of any length, of which only the rows in sight exist as elements.
class List {
  items = [];
  chosen = null;

  // `draw(item)` gives a row's contents. `choose(item)` and `press(item, key)` hear the reader.
  constructor(box, { rowHeight = 22, draw, choose, press = () => {} }) {
    Object.assign(this, { box, draw, choose, fullHeight: rowHeight, rows: element("div", "") });
    box.classList.add("list");
    box.role = "listbox";
    box.tabIndex = 0;
    box.append(this.rows);
    box.addEventListener("scroll", () => this.paint());
    new ResizeObserver(() => this.paint()).observe(box);
    box.addEventListener("keydown", (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      const next = step && this.items[this.items.indexOf(this.chosen) + step];
      if (event.key.startsWith("Arrow")) event.preventDefault();
      if (next) this.pick(next);
      else if (this.chosen) press(this.chosen, event.key);
    });
  }

  // Firefox draws no element that is much taller than 17 million pixels.
  get rowHeight() {
    return Math.min(this.fullHeight, 16e6 / this.items.length);
  }

  show(items) {
    this.items = items;
    // Rows left from a longer list would hold the scroll position beyond the new end.
    this.rows.replaceChildren();
    this.rows.style.height = `${items.length * this.rowHeight}px`;
    this.paint();
  }

  pick(item) {
    this.reveal(item);
    this.choose(item);
  }

  // Marks an item, and scrolls to it if it is out of sight.
  reveal(item) {
    this.chosen = item;
    const top = this.items.indexOf(item) * this.rowHeight;
    const { scrollTop, clientHeight } = this.box;
    if (top >= 0 && (top < scrollTop || top + this.rowHeight > scrollTop + clientHeight)) {
      this.box.scrollTop = top - clientHeight / 2;
    }
    this.paint();
  }

  paint() {
    const first = Math.max(0, Math.floor(this.box.scrollTop / this.rowHeight) - 10);
    const inSight = this.items.slice(first, first + 20 + this.box.clientHeight / this.rowHeight);
    const rows = inSight.map((item, offset) => {
      const row = element("div", item === this.chosen ? "row chosen" : "row", ...this.draw(item));
      row.role = "option";
      row.ariaSelected = item === this.chosen;
      row.style.top = `${(first + offset) * this.rowHeight}px`;
      row.style.height = `${this.rowHeight}px`;
      row.addEventListener("click", () => this.pick(item));
      return row;
    });
    if (this.items.length === 0) rows.push(element("div", "empty dim", "None"));
    this.rows.replaceChildren(...rows);
  }
}

