"""PyInstaller finds our hook through an entry point, so that a plain build needs no option."""

from pathlib import Path


def hook_folders() -> list[str]:
    return [str(Path(__file__).parent)]
