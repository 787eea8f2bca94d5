"""Runs another grader for grader.py, under that grader's own interpreter."""

import copy
import gzip
import json
import os
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def read(path):
    with (gzip.open if path.endswith(".gz") else open)(path, "rt") as file:
        return [json.loads(line) for line in file]


def calls_file(samples):
    return Path(samples).with_name("calls.pickle")


def record(suite, samples, workers):
    """EvalPlus runs no tests, so it gets the very calls that the tests make. This isn't timed."""
    recorded = {}
    for problem in read(suite):
        names, calls = {}, []
        exec(problem["prompt"] + problem["canonical_solution"] + problem["test"], names)

        def watched(*arguments, function=names[problem["entry_point"]], calls=calls):
            calls.append((copy.deepcopy(list(arguments)), function(*arguments)))
            return calls[-1][1]

        names["check"](watched)
        recorded[problem["task_id"]] = (problem["prompt"], problem["entry_point"], calls)
    calls_file(samples).write_bytes(pickle.dumps(recorded))


def human_eval(suite, samples, workers):
    from human_eval.evaluation import evaluate_functional_correctness

    evaluate_functional_correctness(samples, k=[1], n_workers=workers, problem_file=suite)
    return sum(row["passed"] for row in read(f"{samples}_results.jsonl"))


def check_with_evalplus(completion, problem):
    from evalplus.eval import untrusted_check

    prompt, name, calls = problem
    inputs, expected = zip(*calls, strict=True)
    tolerance = 1e-4 if name == "find_zero" else 0
    arguments = ("humaneval", prompt + completion, inputs, name, expected, tolerance, [0.0] * len(calls))
    return untrusted_check(*arguments, fast_check=True)[0] == "pass"


def evalplus(suite, samples, workers):
    rows, recorded = read(samples), pickle.loads(calls_file(samples).read_bytes())
    completions, problems = [row["completion"] for row in rows], [recorded[row["task_id"]] for row in rows]
    with ProcessPoolExecutor(workers) as pool:
        return sum(pool.map(check_with_evalplus, completions, problems))


def run_in_a_fork(program):
    if not (pid := os.fork()):
        exec(program, {})
        os._exit(0)
    return os.waitpid(pid, 0)[1] == 0


def bare_fork(suite, samples, workers):
    """The floor, for correct programs only: a fork each, with no isolation and no limits."""
    problems = {problem["task_id"]: problem for problem in read(suite)}
    pairs = [(problems[row["task_id"]], row["completion"]) for row in read(samples)]
    programs = [f"{each['prompt']}{code}{each['test']}\ncheck({each['entry_point']})" for each, code in pairs]
    with ProcessPoolExecutor(workers) as pool:
        return sum(pool.map(run_in_a_fork, programs, chunksize=5))


if __name__ == "__main__":
    grader, suite, samples, workers = sys.argv[1:]
    run = {"record": record, "human-eval": human_eval, "evalplus": evalplus, "bare-fork": bare_fork}[grader]
    if (passed := run(suite, samples, int(workers))) is not None:
        print(json.dumps({"passed": int(passed)}))
