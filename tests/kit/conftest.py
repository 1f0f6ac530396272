import contextlib
import os
import subprocess
import sys

import pytest
from hatchling.build import build_wheel


@pytest.fixture(scope="session")
def install():
    """Installs projects in a folder of their own, and gives a function that runs Python with it on the path."""

    def install(projects, folder):
        wheels = []
        for project in projects:
            with contextlib.chdir(project):
                wheels.append(project / "dist" / build_wheel("dist"))
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index", "--no-compile"]
        subprocess.run([*pip, "--target", folder, *wheels], check=True, capture_output=True)

        def python(*arguments):
            environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
            command = [sys.executable, *map(str, arguments)]
            return subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)

        return python

    return install
