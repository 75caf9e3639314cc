from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]


def test_each_mistake_has_its_one_place_in_the_source_and_its_tests():
    """Making them takes minutes, so benchmarks/mutations.py is rarely run."""
    plan = yaml.safe_load((ROOT / "benchmarks/mutations.yaml").read_text(encoding="utf-8"))
    tests = {file.name for file in ROOT.glob("tests/**/test_*.py")}
    for module, entry in plan.items():
        file = ROOT.joinpath("fedmdmn", *module.split(".")).with_suffix(".py")
        source = file.read_text(encoding="utf-8")
        stale = [each for each in entry["mutations"] if source.count(each.split(" => ")[0]) != 1]
        assert not stale, module
        assert set(entry["tests"]) <= tests
