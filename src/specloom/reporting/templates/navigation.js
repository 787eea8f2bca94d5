// Links, Back and reloading. The address alone says what the page shows: a view, which is the filter (`show`),
// the `search`, the number of `rows` and the open `attempt`.
//
// Following a link adds one entry to the history, and nothing else does. The browser restores an entry's scroll
// position, so the page jumps only when an entry is new. An entry that has been shown has a state, which may hold:
//   link          the address of the link that had the focus last, and gets it again on return
//   section       or else the section that the reader jumped to, so that Tab goes on from there
//   coversList    true for an attempt that was opened from the entry before, so that closing it is going Back
const VIEW_PARTS = ["show", "search", "rows", "attempt"];

function viewOf(hash) {
  const parts = new URLSearchParams(hash.slice(1));
  const rows = Math.max(PAGE, parseInt(parts.get("rows"), 10) || 0);
  return { show: parts.get("show") ?? "", search: parts.get("search") ?? "", rows, attempt: parts.get("attempt") };
}

// The plain list has no parts to name, so it goes by a section.
function addressOf({ show, search, rows, attempt }, section = "problems") {
  const parts = Object.entries({ show, search, rows: rows > PAGE && rows, attempt }).filter(([, value]) => value);
  return `#${new URLSearchParams(parts).toString() || section}`;
}

function sectionAt(hash) {
  const element = byId(hash.slice(1));
  return element?.tagName === "SECTION" ? element : null;
}

function findLink(address) {
  return [...document.links].find((link) => link.getAttribute("href") === address);
}

function focusHeading(section) {
  const heading = section.querySelector("h2");
  heading.tabIndex = -1;
  heading.focus({ preventScroll: true });
}

// The focus goes along, so that Tab continues from there.
function jumpTo(section) {
  history.replaceState({ section: section.id }, "");
  focusHeading(section);
  section.scrollIntoView();
}

function restoreFocus({ link, section }) {
  if (findLink(link)) findLink(link).focus({ preventScroll: true });
  else if (byId(section)) focusHeading(byId(section));
}

function isScrolledTo(section) {
  const furthest = document.documentElement.scrollHeight - innerHeight;
  return Math.abs(Math.min(section.getBoundingClientRect().top, furthest - scrollY)) < 1;
}

class Navigation {
  constructor(report) {
    this.runs = report.runs;
    this.grid = new Grid(report);
    this.attempts = new Map(report.attempts.flatMap((own, run) => own.map((attempt) => [keyOf(run, attempt), { run, attempt }])));
    this.dialog = byId("attempt");
    // Going Back takes a moment, in which a second click on Close must not go further.
    this.isClosing = false;
  }

  start() {
    byId("filters").onsubmit = (event) => event.preventDefault();
    byId("filters").oninput = () => this.replaceView({ show: byId("filter").value, search: byId("search").value });
    byId("more").onclick = () => this.showMore();
    this.dialog.oncancel = (event) => {
      event.preventDefault();
      this.closeAttempt();
    };
    // A browser may close the dialog without asking.
    this.dialog.onclose = () => {
      if (!this.dialog.open && this.attempts.has(viewOf(location.hash).attempt)) this.closeAttempt();
    };
    addEventListener("click", (event) => {
      const link = event.target.closest("a[href^='#']");
      if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
      event.preventDefault();
      this.follow(link.getAttribute("href"));
    });
    addEventListener("popstate", () => this.arrive());
    this.arrive();
  }

  // Show the entry that loading, Back, Forward or a typed address has led to.
  arrive() {
    this.isClosing = false;
    this.render();
    if (!history.state) {
      history.replaceState({}, "");
      if (location.hash) jumpTo(sectionAt(location.hash) ?? byId("problems"));
    } else if (!this.dialog.open) {
      restoreFocus(history.state);
    }
  }

  // Follow a link to an attempt, a list or a section. Only a link to a list changes the list.
  follow(href) {
    const [current, wanted, section] = [viewOf(location.hash), viewOf(href), sectionAt(href)];
    history.replaceState({ link: href }, "");
    if (wanted.attempt) {
      history.pushState({ coversList: true }, "", addressOf({ ...current, attempt: wanted.attempt }));
      this.render();
      return;
    }
    const address = section ? addressOf({ ...current, attempt: null }, section.id) : href;
    const target = section ?? byId("problems");
    if (address !== location.hash || !isScrolledTo(target)) history.pushState({}, "", address);
    this.render();
    jumpTo(target);
  }

  replaceView(view) {
    history.replaceState({ section: "problems" }, "", addressOf(view));
    this.render();
  }

  showMore() {
    const view = viewOf(location.hash);
    this.replaceView({ ...view, rows: view.rows + PAGE });
    const firstNewLink = this.grid.body.rows[view.rows].querySelector("a");
    history.replaceState({ link: firstNewLink.getAttribute("href") }, "");
    firstNewLink.focus();
  }

  closeAttempt() {
    if (this.isClosing) return;
    if (history.state?.coversList) {
      this.isClosing = true;
      history.back();
      return;
    }
    // The reader came by a shared link, so Back would leave the page.
    const view = viewOf(location.hash);
    this.replaceView({ ...view, attempt: null });
    const link = findLink(addressOf({ ...view, rows: PAGE }));
    if (link) link.focus();
    else jumpTo(byId("problems"));
  }

  render() {
    const view = viewOf(location.hash);
    const show = this.grid.filters.has(view.show) ? view.show : "";
    byId("filter").value = show;
    // Setting the same text again would end a word that an input method is composing.
    if (byId("search").value !== view.search) byId("search").value = view.search;
    this.grid.list({ ...view, show });
    this.warnOfBadLink(view);
    if (this.attempts.has(view.attempt)) this.openAttempt(this.attempts.get(view.attempt));
    else this.dialog.close();
  }

  warnOfBadLink({ show, attempt }) {
    const name = location.hash.slice(1);
    const namesView = VIEW_PARTS.some((part) => new URLSearchParams(name).has(part));
    const faults = [];
    if (show && !this.grid.filters.has(show)) faults.push(`This report has no filter "${show}".`);
    if (attempt !== null && !this.attempts.has(attempt)) faults.push(`This report has no attempt "${attempt}".`);
    if (name && !namesView && !sectionAt(location.hash)) faults.push(`This report has no "${name}".`);
    const textContent = `${faults.join(" ")} The link may be cut short, or meant for another report.`;
    Object.assign(byId("bad-link"), { hidden: !faults.length, textContent });
  }

  openAttempt({ run, attempt }) {
    const title = make("h2", { id: "attempt-title" }, attempt.id, make("small", {}, `${this.runs[run]}, sample ${attempt.sample + 1}`));
    const close = make("button", { type: "button", onclick: () => this.closeAttempt() }, "Close");
    this.dialog.replaceChildren(make("div", { className: "bar" }, title, close), ...attemptView(attempt));
    if (!this.dialog.open) this.dialog.showModal();
    close.focus();
    this.dialog.scrollTop = 0;
  }
}
