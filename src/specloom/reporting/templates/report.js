"use strict";
// Every piece of a run reaches the page as a text node, never as markup.
const { runs, attempts } = JSON.parse(document.getElementById("data").textContent);
const PAGE = 100;
const DISAGREE = "Runs disagree";
const byId = (id) => document.getElementById(id);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const isGood = (outcome) => outcome === "passed" || outcome === "verified";
const tone = (good) => (good ? "good" : "bad");
const mark = (good) => (good ? "✓" : "✗");
const linkTo = (run, attempt) => `#attempt=${run + 1}/${encodeURIComponent(attempt.id.toWellFormed())}/${attempt.sample}`;

function textOf(text, form) {
  if (form === "prose") return make("p", { className: "prose" }, text);
  if (form === "code") return make("pre", { tabIndex: 0 }, text);
  const tones = { "+": "good", "-": "bad", "@": "soft" };
  const lines = text.split("\n").map((line) => make("span", { className: tones[line[0]] ?? "" }, `${line}\n`));
  return make("pre", { tabIndex: 0 }, ...lines);
}

function stepView(step) {
  const verdict = "passed" in step && make("span", { className: `tag ${tone(step.passed)}` }, step.passed ? "passed what it was shown" : "failed");
  return make(
    "li",
    {},
    make("h3", {}, step.title, verdict, step.cost && make("span", { className: "soft" }, step.cost)),
    step.text && textOf(step.text, step.form),
    step.failure && make("p", { className: "prose bad" }, step.failure),
    step.prompt && make("details", {}, make("summary", {}, "Prompt"), textOf(step.prompt, "code")),
  );
}

function treeView(functions) {
  const drawn = new Set();
  function branch(node) {
    const below = drawn.has(node) ? [] : functions.filter((each) => node.uses?.includes(each.name));
    drawn.add(node);
    const label = "passed" in node ? `${mark(node.passed)} ${node.name}: ${node.passed ? "passed" : "failed"}` : `· ${node.name}: not judged`;
    const className = "passed" in node ? tone(node.passed) : "";
    return make("li", {}, make("span", { className }, label), below.length && make("ul", {}, ...below.map(branch)));
  }
  const roots = functions.filter((node) => !functions.some((each) => each !== node && each.uses?.includes(node.name)));
  return make("ul", { className: "tree" }, ...roots.map(branch));
}

function attemptView(attempt) {
  const kind = attempt.kind && `Kind of error: ${attempt.kind} (${attempt.model_labelled ? "model-labelled" : "by rule"})`;
  return [
    make("p", { className: "verdict prose" }, make("b", { className: tone(isGood(attempt.outcome)) }, attempt.outcome), attempt.detail && `: ${attempt.detail}`),
    make("p", { className: "soft" }, [attempt.cost, kind].filter(Boolean).join(" · ")),
    ...(attempt.notes ?? []).map((note) => textOf(note, "prose")),
    ...(attempt.tree ? [make("h2", {}, "Functions"), treeView(attempt.tree)] : []),
    ...(attempt.code ? [make("h2", {}, "Final code"), textOf(attempt.code, "code")] : []),
    make("h2", {}, "How it went"),
    make("ol", { className: "steps" }, ...(attempt.steps ?? []).map(stepView)),
  ];
}

function setUpDialog() {
  const dialog = byId("attempt");
  const links = new Map(attempts.flatMap((own, run) => own.map((attempt) => [linkTo(run, attempt), { run, attempt }])));
  function follow() {
    const found = links.get(location.hash);
    if (!found) return dialog.close();
    const { run, attempt } = found;
    const title = make("h2", { id: "attempt-title" }, attempt.id, make("small", {}, `${runs[run]}, sample ${attempt.sample + 1}`));
    const close = make("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Close");
    dialog.replaceChildren(make("div", { className: "bar" }, title, close), ...attemptView(attempt));
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
  }
  dialog.onclose = () => !dialog.open && links.has(location.hash) && history.replaceState(null, "", "#problems");
  addEventListener("hashchange", follow);
  follow();
}

function problemsOf(attempts) {
  const problems = new Map();
  attempts.forEach((own, run) => {
    for (const attempt of own) {
      if (!problems.has(attempt.id)) problems.set(attempt.id, { id: attempt.id, cells: runs.map(() => []), tags: new Set() });
      const problem = problems.get(attempt.id);
      problem.cells[run].push(attempt);
      problem.tags.add(attempt.outcome).add(attempt.kind);
    }
  });
  for (const problem of problems.values()) {
    const shares = problem.cells.filter((cell) => cell.length).map((cell) => cell.filter((each) => isGood(each.outcome)).length / cell.length);
    if (new Set(shares).size > 1) problem.tags.add(DISAGREE);
  }
  return [...problems.values()];
}

function searchable(problem) {
  const requirements = (attempt) => (attempt.steps ?? []).filter((step) => step.title.startsWith("Requirement")).map((step) => step.text);
  problem.words ??= problem.cells.flat().flatMap((each) => [each.id, each.detail, each.code, ...requirements(each)]).join("\n").toLowerCase();
  return problem.words;
}

function rowView(problem) {
  const cells = problem.cells.map((cell, run) => {
    const links = cell.map((attempt) => {
      const good = isGood(attempt.outcome);
      const ariaLabel = `${problem.id} in ${runs[run]}, sample ${attempt.sample + 1}: ${attempt.outcome}`;
      const word = cell.length === 1 && make("span", { className: runs.length > 2 ? "wide" : "" }, ` ${attempt.outcome}`);
      return make("a", { href: linkTo(run, attempt), className: tone(good), ariaLabel }, mark(good), word);
    });
    return make("td", {}, ...links);
  });
  return make("tr", {}, make("th", { scope: "row" }, problem.id), ...cells);
}

function setUpGrid() {
  const problems = problemsOf(attempts);
  const body = byId("grid").tBodies[0];
  let matching = problems;
  function showMore() {
    const first = body.rows.length;
    body.append(...matching.slice(first, first + PAGE).map(rowView));
    byId("more").hidden = body.rows.length === matching.length;
    if (first) body.rows[first].querySelector("a").focus();
  }
  function filter() {
    const [words, tag] = [byId("search").value.trim().toLowerCase(), byId("filter").value];
    matching = problems.filter((each) => (!tag || each.tags.has(tag)) && (!words || searchable(each).includes(words)));
    byId("count").textContent = `${matching.length} of ${problems.length}`;
    body.replaceChildren();
    showMore();
  }
  const tags = [...new Set(problems.flatMap((each) => [...each.tags]))].filter(Boolean).sort();
  byId("filter").append(...tags.map((tag) => make("option", { value: tag }, tag[0].toUpperCase() + tag.slice(1))));
  Object.assign(byId("filters"), { oninput: filter, onsubmit: (event) => event.preventDefault() });
  byId("more").onclick = showMore;
  filter();
}

byId("theme").onclick = () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
};
if (byId("solve")) {
  byId("solve").append(...attemptView(attempts[0][0]));
} else {
  setUpGrid();
  setUpDialog();
}
