"""Prints the dependencies, and those of the extras named, pinned to their lower bounds."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirements in (project["dependencies"], *(extras[name] for name in sys.argv[1:])):
    for requirement in requirements:
        if not requirement.startswith(project["name"]):  # one extra may include another
            print(requirement.replace(">=", "=="))
