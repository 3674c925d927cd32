"""Packages that only an environment of .ci/environments.sh has."""

import importlib
import os

import pytest


def package(name, group="routes"):
    """Skips without it, except in the environment of its group, a file of .ci/groups."""
    if os.environ.get("EXPECT_GROUP") == group:
        return importlib.import_module(name)
    if os.environ.get("EXPECT_GROUP"):
        pytest.skip("runs in another environment")
    return pytest.importorskip(name, reason=f"needs the {group} group, which .ci/environments.sh installs")
