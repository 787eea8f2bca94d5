// The grid of problems, with its filters and its search.
const PAGE = 100;
const isJudged = (attempt) => attempt.outcome !== "error";
const keyOf = (run, attempt) => `${run + 1}/${attempt.id.toWellFormed()}/${attempt.sample}`;

// Each problem has a cell for each run, which lists that run's samples.
function problemsOf({ runs, attempts }) {
  const problems = new Map();
  attempts.forEach((own, run) => {
    for (const attempt of own) {
      if (!problems.has(attempt.id)) problems.set(attempt.id, { id: attempt.id, name: attempt.problem ?? attempt.id, cells: runs.map(() => []) });
      problems.get(attempt.id).cells[run].push(attempt);
    }
  });
  return [...problems.values()];
}

// The problems that one run won from another. Where samples were left out of that, it tells which.
function winFilter({ winner, loser, problems, note }, runs) {
  const names = new Set(problems);
  const hasJudged = (cell, sample) => cell.some((attempt) => attempt.sample === sample && isJudged(attempt));
  return {
    name: `won-${winner + 1}-${loser + 1}`,
    label: `${runs[winner]} won from ${runs[loser]}`,
    accepts: (problem) => names.has(problem.name),
    note: note && `${note} Those are faded.`,
    leavesOut: ({ cells }, run, { sample }) =>
      note && [winner, loser].includes(run) && !(hasJudged(cells[winner], sample) && hasJudged(cells[loser], sample)),
  };
}

// The filters under each heading of the menu. Each has its name in the address, a label, and a test of a problem.
function filterGroups({ runs, wins, attempts }) {
  const hasFailed = (cell) => cell.some((attempt) => isJudged(attempt) && !isGood(attempt.outcome));
  function runsDisagree({ cells }) {
    const judgedCells = cells.map((cell) => cell.filter(isJudged)).filter((cell) => cell.length);
    return new Set(judgedCells.map((cell) => cell.filter((attempt) => isGood(attempt.outcome)).length / cell.length)).size > 1;
  }
  function filtersBy(key) {
    const values = [...new Set(attempts.flat().map((attempt) => attempt[key]))].filter(Boolean).sort();
    return values.map((value) => ({
      name: value,
      label: value[0].toUpperCase() + value.slice(1),
      accepts: ({ cells }) => cells.flat().some((attempt) => attempt[key] === value),
    }));
  }
  const failures = [{ name: "failed", label: runs.length > 1 ? "Failed in any run" : "Failed", accepts: ({ cells }) => cells.some(hasFailed) }];
  const betweenRuns = [];
  if (runs.length > 1) {
    failures.push(...runs.map((name, run) => ({ name: `failed-${run + 1}`, label: `Failed in ${name}`, accepts: ({ cells }) => hasFailed(cells[run]) })));
    betweenRuns.push({ name: "disagree", label: "Runs disagree", accepts: runsDisagree }, ...wins.map((win) => winFilter(win, runs)));
  }
  return { Failures: failures, "Between runs": betweenRuns, Outcomes: filtersBy("outcome"), "Kinds of error": filtersBy("kind") };
}

function searchable(problem) {
  const requirements = (attempt) => (attempt.steps ?? []).filter((step) => step.turn).map((step) => step.text);
  problem.words ??= problem.cells.flat().flatMap((attempt) => [attempt.id, attempt.detail, attempt.code, ...requirements(attempt)]).join("\n").toLowerCase();
  return problem.words;
}

class Grid {
  constructor(report) {
    const groups = filterGroups(report);
    this.runs = report.runs;
    this.problems = problemsOf(report);
    this.filters = new Map(Object.values(groups).flat().map((filter) => [filter.name, filter]));
    this.body = byId("grid").tBodies[0];
    // The filter and the search that the rows were made for, and the problems that those leave.
    this.listed = null;
    this.matching = [];
    for (const [label, filters] of Object.entries(groups)) {
      const options = filters.map((filter) => make("option", { value: filter.name }, filter.label));
      if (options.length) byId("filter").append(make("optgroup", { label }, ...options));
    }
  }

  // List the first `rows` problems that pass a filter and a search. Rows that stay keep their elements.
  list({ show, search, rows }) {
    const filter = this.filters.get(show);
    if (this.listed?.show !== show || this.listed?.search !== search) {
      const words = search.trim().toLowerCase();
      this.listed = { show, search };
      this.matching = this.problems.filter((problem) => (!filter || filter.accepts(problem)) && (!words || searchable(problem).includes(words)));
      this.body.replaceChildren();
    }
    for (const row of [...this.body.rows].slice(rows)) row.remove();
    this.body.append(...this.matching.slice(this.body.rows.length, rows).map((problem) => this.rowView(problem, filter)));
    byId("count").textContent = `${this.matching.length} of ${this.problems.length}`;
    byId("more").hidden = rows >= this.matching.length;
    Object.assign(byId("filter-note"), { hidden: !filter?.note, textContent: filter?.note ?? "" });
  }

  rowView(problem, filter) {
    const cells = problem.cells.map((cell, run) => make("td", {}, ...cell.map((attempt) => this.linkView(problem, run, attempt, filter))));
    return make("tr", {}, make("th", { scope: "row" }, problem.id), ...cells);
  }

  linkView(problem, run, attempt, filter) {
    const link = make("a", { href: addressOf({ ...this.listed, attempt: keyOf(run, attempt) }), className: "soft" }, "?");
    link.ariaLabel = `${problem.id} in ${this.runs[run]}, sample ${attempt.sample + 1}: ${attempt.outcome}`;
    if (isJudged(attempt)) {
      link.className = tone(isGood(attempt.outcome));
      link.textContent = mark(isGood(attempt.outcome));
    }
    if (problem.cells[run].length === 1) link.append(make("span", { className: this.runs.length > 2 ? "wide" : "" }, ` ${attempt.outcome}`));
    if (filter?.leavesOut?.(problem, run, attempt)) {
      link.classList.add("unpaired");
      link.ariaLabel += ", not compared";
    }
    return link;
  }
}
