"""Install into `.peers/` the programs that `make test-peers` and `make bench` compare against."""

import asyncio
import subprocess
from pathlib import Path

from rattler import VirtualPackage, install, solve

PREFIX = Path(__file__).parents[1] / ".peers"
CONDA_FORGE = ["actionlint", "opentofu ==1.11.5", "terraform-provider-aws ==6.46.0"]
NPM = ["@cloud-copilot/iam-simulate@0.1.173", "axe-core@4"]


async def install_from_conda_forge() -> None:
    records = await solve(["conda-forge"], CONDA_FORGE, virtual_packages=VirtualPackage.detect())
    await install(records, PREFIX, show_progress=False)


asyncio.run(install_from_conda_forge())
subprocess.run(
    ["npm", "install", "--silent", "--ignore-scripts", "--prefix", PREFIX, *NPM], check=True
)
