import ast
import subprocess
import sys
import tomllib
from pathlib import Path

import fedmdmn

PACKAGE = Path(fedmdmn.__file__).parent
LAYERS = [
    {"__init__", "__main__", "cli", "api", "apps"},
    *({name} for name in ("studies", "reports", "runs", "forecast", "engines", "server")),
    *({name} for name in ("clients", "protocol", "methods", "diagnostics", "training", "core")),
    {"models", "predictions"},
    *({name} for name in ("data", "tasks", "results", "privacy", "scenario")),
    {
        "checks",
        "confinement",
        "errors",
        "files",
        "folders",
        "memory",
        "moments",
        "stamp",
        "names",
        "plugins",
        "quiet",
        "seeds",
        "terminal",
        "values",
    },
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}


def imported(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


def test_imports_point_one_way():
    upward = [
        (str(file), name[1])
        for file in PACKAGE.rglob("*.py")
        for name in imported(file)
        if name[0] == "fedmdmn"
        and DEPTH[name[1]] < DEPTH[file.relative_to(PACKAGE).with_suffix("").parts[0]]
    ]
    assert upward == []


def test_check_on_pictures_needs_no_torch_and_opens_only_some(tmp_path):
    for number in range(400):
        folder = tmp_path / "at"[number % 2] / str(number % 4 // 2)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.pgm").write_bytes(b"P5 1 1 255 x")
    code = f"""
import sys
sys.modules.update(flwr=None, ray=None, torch=None)
from PIL import Image
import fedmdmn, fedmdmn.cli.run
real, opened = Image.open, set()
Image.open = lambda file, **keys: opened.add(file) or real(file, **keys)
found = fedmdmn.check(dict(data=dict(kind="images", path={str(tmp_path)!r}), targets=["t"],
    method="auto"))
assert found["sites"]["a"]["classes"] == {{"0": 100, "1": 100}} and 0 < len(opened) < 100
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_command_starts_without_torch_and_a_run_needs_no_flower_and_a_site_no_ray(tmp_path):
    code = """
import importlib, pkgutil, sys
sys.modules.update(flwr=None, ray=None)  # importing either now fails
import fedmdmn.cli
assert "torch" not in sys.modules
scenario = {"data": {"kind": "hospitals", "sites": 3, "rows": 60}, "targets": ["h01"], "rounds": 1}
scenario |= {"method": "blend"}
fedmdmn.run(scenario, sys.argv[1], report=False)
for package in map(importlib.import_module, ("fedmdmn.methods", "fedmdmn.models")):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
try:
    fedmdmn.run(scenario, sys.argv[1], engine="ray")
except fedmdmn.UserError as error:
    print(error)
del sys.modules["flwr"]  # a site has Flower, and no Ray
for module in pkgutil.walk_packages(fedmdmn.__path__, "fedmdmn."):
    if not module.name.startswith(("fedmdmn.engines.ray", "fedmdmn.__main__")):
        print(importlib.import_module(module.name).__name__)
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Ray is not installed here. Use --engine local" in done.stdout
    assert {"fedmdmn.methods.mdmn", "fedmdmn.clients.node"} <= set(done.stdout.split())


def test_a_site_installs_all_that_the_package_needs_but_ray():
    root = Path(__file__).parents[1]
    needed = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    lines = (root / "requirements-site.txt").read_text().splitlines()
    listed = [line for line in lines if not line.startswith("#")]
    assert listed == [each.replace("flwr[simulation]", "flwr") for each in needed]
