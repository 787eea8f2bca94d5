"use strict";
// The view of one attempt. Every piece of a run reaches the page as a text node, never as markup.
const byId = (id) => document.getElementById(id);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

const isGood = (outcome) => outcome === "passed" || outcome === "verified";
const tone = (good) => (good ? "good" : "bad");
const mark = (good) => (good ? "✓" : "✗");
const toneOf = (judged) => ("passed" in judged ? tone(judged.passed) : "plain");
// These say neither that the code is right nor that it is wrong.
const DOUBTFUL_OUTCOMES = ["unverified", "partial", "error"];
const ROW_TONES = { ok: "good", FAILED: "bad", "right?": "doubtful", untested: "doubtful", question: "doubtful" };

function copyable(text, pre) {
  const button = make("button", { type: "button" }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      getSelection().selectAllChildren(pre);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  };
  return make("div", { className: "copyable" }, pre, button);
}

function diffLines(text) {
  const tones = { "+": "good", "-": "bad", "@": "soft" };
  const lines = text.split("\n");
  const namesFiles = (index) => lines[index]?.startsWith("--- ") && lines[index + 1]?.startsWith("+++ ");
  return lines.map((line, index) => {
    const isHeader = line.startsWith("diff --git ") || namesFiles(index) || namesFiles(index - 1);
    return make("span", { className: isHeader ? "file" : (tones[line[0]] ?? "") }, `${line}\n`);
  });
}

function textOf(text, form) {
  if (form === "prose") return make("p", { className: "prose" }, text);
  // `git apply` refuses a diff whose last line has no end.
  if (form === "diff") return copyable(`${text}\n`, make("pre", { tabIndex: 0, className: "diff" }, ...diffLines(text)));
  return copyable(text, make("pre", { tabIndex: 0 }, text));
}

function stepView(step) {
  const verdict = step.verdict && make("span", { className: `tag ${toneOf(step)}` }, step.verdict);
  const kept = step.kept && make("span", { className: "tag kept" }, "kept");
  return make(
    "li",
    {},
    make("h3", {}, step.title, verdict, kept, step.cost && make("span", { className: "soft" }, step.cost)),
    step.text && textOf(step.text, step.form),
    step.failure && make("p", { className: `prose ${toneOf(step)}` }, step.failure),
    step.prompt && make("details", {}, make("summary", {}, "Prompt"), textOf(step.prompt, "code")),
  );
}

// One closed item for steps in a row that only repeat earlier tries.
function repeatsView(steps) {
  const numbers = steps.map((step) => step.number).filter(Boolean);
  const originals = [...new Set(steps.map((step) => step.repeats))];
  let subject = "A check repeats";
  if (numbers.length === 1) subject = `Try ${numbers[0]} repeats`;
  if (numbers.length > 1) subject = `Tries ${numbers[0]} to ${numbers.at(-1)} repeat`;
  const summary = `${subject} ${originals.length > 1 ? "tries" : "try"} ${new Intl.ListFormat("en").format(originals.map(String))}`;
  const list = make("ol", { className: "steps" }, ...steps.map(stepView));
  return make("li", { className: "repeats" }, make("details", {}, make("summary", {}, summary), list));
}

function stepsView(steps) {
  const isFolded = (step) => step.repeats && !step.kept;
  const groups = [];
  for (const step of steps) {
    const last = groups.at(-1);
    if (last && isFolded(last[0]) && isFolded(step)) last.push(step);
    else groups.push([step]);
  }
  return make("ol", { className: "steps" }, ...groups.map((group) => (isFolded(group[0]) ? repeatsView(group) : stepView(group[0]))));
}

function treeView(functions) {
  const drawn = new Set();
  function branch(node) {
    const below = drawn.has(node) ? [] : functions.filter((other) => node.uses?.includes(other.name));
    drawn.add(node);
    const label = "passed" in node ? `${mark(node.passed)} ${node.name}: ${node.passed ? "passed" : "failed"}` : `· ${node.name}: not judged`;
    return make(
      "li",
      {},
      make("span", { className: toneOf(node) }, label),
      node.failed_first && make("span", { className: "tag bad" }, "failed first"),
      node.detail && make("p", { className: "prose soft" }, node.detail),
      below.length && make("ul", {}, ...below.map(branch)),
    );
  }
  const roots = functions.filter((node) => !functions.some((other) => other !== node && other.uses?.includes(node.name)));
  return make("ul", { className: "tree" }, ...roots.map(branch));
}

// Each row is a label, its text, and perhaps the label's tone.
function rowsView(id, rows) {
  const cells = rows.flatMap(([label, text, className = ""]) => [make("dt", { className }, label), make("dd", {}, text)]);
  return make("dl", { id, className: "rows" }, ...cells);
}

// What `solve`, `fix` and `edit` found out about their code.
function evidenceView({ rows, counterexample, conditions }) {
  const parts = [rowsView("evidence", rows.map(([label, text]) => [label, text, ROW_TONES[label]]))];
  if (rows.some(([label]) => label === "right?")) {
    parts.push(make("p", { className: "soft" }, "Each “right?” is what the code gives on a call that nobody has confirmed."));
  }
  if (conditions) {
    const held = conditions.filter((condition) => condition.holds).length;
    const summary = make("summary", {}, `${held} of the ${conditions.length} conditions for “verified” hold`);
    const verdicts = conditions.map(({ name, holds, detail }) => [`${mark(holds)} ${name.replace("_", " ")}`, detail, tone(holds)]);
    parts.push(make("details", { open: held < conditions.length }, summary, rowsView("conditions", verdicts)));
  }
  if (counterexample) parts.push(make("h2", {}, "Counterexample"), rowsView("counterexample", Object.entries(counterexample)));
  return parts;
}

function attemptView(attempt) {
  const outcome = make("b", { className: DOUBTFUL_OUTCOMES.includes(attempt.outcome) ? "doubtful" : tone(isGood(attempt.outcome)) }, attempt.outcome);
  const parts = [make("p", { className: "verdict prose" }, outcome, attempt.detail && `: ${attempt.detail}`)];
  const kind = attempt.kind && `Kind of error: ${attempt.kind} (${attempt.model_labelled ? "model-labelled" : "by rule"})`;
  if (attempt.cost) parts.push(make("p", { className: "soft" }, [attempt.cost, kind].filter(Boolean).join(" · ")));
  parts.push(...(attempt.notes ?? []).map((note) => textOf(note, "prose")));
  if (attempt.rows) parts.push(...evidenceView(attempt));
  if (attempt.tree) parts.push(make("h2", {}, "Functions"), treeView(attempt.tree));
  if (attempt.code) parts.push(make("h2", {}, attempt.form === "diff" ? "Diff" : "Final code"), textOf(attempt.code, attempt.form));
  else if (attempt.form === "diff") parts.push(make("h2", {}, "Diff"), textOf("It changes no file.", "prose"));
  if (attempt.steps) parts.push(make("h2", {}, "How it went"), stepsView(attempt.steps));
  return parts;
}
