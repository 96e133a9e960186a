"""Stop an installation on a Python that LiteRT has no build for, with the cause and the remedy.

Without this hook, pip reports only that no version of ai-edge-litert was found.
"""

import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class PythonVersionHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        supported = Path(self.root, ".python-version").read_text().strip()
        major, minor = sys.version_info[:2]
        if (major, minor) > tuple(map(int, supported.split("."))):
            sys.exit(
                f"fera_dist needs Python {supported}: LiteRT, which runs its face models, has no "
                f"build for Python {major}.{minor}.\n"
                f"Install Python {supported} (for example with `uv python install {supported}`), "
                "then run in the clone:\n"
                f"  python{supported} -m venv --clear .venv && . .venv/bin/activate && "
                "pip install ."
            )
