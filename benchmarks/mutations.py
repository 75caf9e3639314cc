"""Break the methods' mathematics, one mistake at a time, and see that some test fails.

    python benchmarks/mutations.py [MODULE...]      such as kd3a; by default all of mutations.yaml

The tests of tests/release do not count: they would notice any change, right or wrong.
No file is edited. Each mistake is made in a fork of this process.
"""

import importlib
import inspect
import os
import sys
from functools import reduce
from pathlib import Path
from types import CodeType

import pytest
import yaml
from _pytest.runner import runtestprotocol
from common import save

ROOT = Path(__file__).parents[1]
PLAN = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())


def functions(code):
    """A module's functions and methods, by name."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and not inner.co_name.startswith("<"):
            is_class = not inner.co_flags & inspect.CO_NEWLOCALS
            yield from functions(inner) if is_class else [(inner.co_qualname, inner)]


def changes(name, mutation):
    """The live functions that "right => wrong" changes, each with its new code."""
    module, (right, wrong) = importlib.import_module(f"fedmdmn.{name}"), mutation.split(" => ")
    source = inspect.getsource(module)
    if source.count(right) != 1:
        sys.exit(f"{name}: {right!r} occurs {source.count(right)} times. Mend mutations.yaml.")
    before, after = (
        dict(functions(compile(text, module.__file__, "exec")))
        for text in (source, source.replace(right, wrong))
    )
    changed = (key for key in before if before[key] != after[key])
    return [(reduce(getattr, key.split("."), module), after[key]) for key in changed]


def first_failure(tests):
    """The first test that fails, if any does, and its kind of error."""
    for test in tests:
        if failed := [report for report in runtestprotocol(test, log=False) if report.failed]:
            return f"{test.name}: {failed[0].longrepr.reprcrash.message.split()[0].strip(':')}"
    return None


def first_failure_with(changed, tests):
    reading, writing = os.pipe()
    if not (fork := os.fork()):
        for function, code in changed:
            inspect.unwrap(getattr(function, "fget", function)).__code__ = code
        os.write(writing, (first_failure(tests) or "").encode())
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as answer:
        if os.waitpid(fork, 0)[1]:
            sys.exit("a fork crashed")
        return answer.read() or None


class Mutate:
    def __init__(self, plan):
        self.plan, self.survivors = plan, []

    def pytest_runtestloop(self, session):
        made = {n: {m: changes(n, m) for m in e["mutations"]} for n, e in self.plan.items()}
        if failing := first_failure(session.items):  # not in a fork, so that imports are shared
            sys.exit(f"{failing} fails with no mutation")
        for name, entry in self.plan.items():
            tests = [t for file in entry["tests"] for t in session.items if t.path.name == file]
            found = {m: first_failure_with(changed, tests) for m, changed in made[name].items()}
            save("mutations", name, found)
            survivors = [f"{name}: {mutation}" for mutation in found if not found[mutation]]
            print(f"{name}: {len(found) - len(survivors)} of {len(found)}", *survivors, sep="\n  ")
            self.survivors += survivors
        return True


def main(*wanted):
    called = {name: {name, name.split(".")[-1]} for name in PLAN}
    if unknown := set(wanted).difference(*called.values()):
        sys.exit(f"No mutations of {', '.join(sorted(unknown))}. Modules: {', '.join(PLAN)}.")
    plan = {name: e for name, e in PLAN.items() if not wanted or called[name] & set(wanted)}
    names = {file for entry in plan.values() for file in entry["tests"]}
    files = [str(file) for file in ROOT.glob("tests/**/test_*.py") if file.name in names]
    files = [file for file in files if Path(file).parent.name != "release"]
    # Whole runs are left out. They are slow, and a mistake can still beat fedavg.
    exact = ["-k", "not beats and not sites_learn and not draws_the_target and not wasserstein"]
    status = pytest.main(["-qqs", "--tb=no", *exact, *files], [mutate := Mutate(plan)])
    sys.exit(status or len(mutate.survivors) > 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
