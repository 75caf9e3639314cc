"""The rest is in pyproject.toml, which cannot add a package to those that it finds."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["fedmdmn*"]), "fedmdmn.bundled"],
    package_dir={"fedmdmn": "fedmdmn", "fedmdmn.bundled": "scenarios"},
)
