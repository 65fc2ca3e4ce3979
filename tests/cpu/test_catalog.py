import json
import sys

import pytest

from kubeguides.cpu.models import describe
from tests.support import REPO, run

SCRIPT = [sys.executable, REPO / "scripts/cpu_catalog.py", "--libvirt", "1.0"]
V1 = "cmov cx8 fpu fxsr lm mmx sse sse2 syscall"


@pytest.mark.parametrize(
    ("level", "names"),
    [
        (1, "Penryn Opteron_G3"),
        (2, "Nehalem IvyBridge Opteron_G5 Denverton Snowridge"),
        (3, "Haswell-v4 Broadwell Skylake-Client EPYC EPYC-Milan Dhyana"),
        (4, "Skylake-Server Cascadelake-Server GraniteRapids EPYC-Genoa"),
    ],
)
def test_levels_agree_with_qemus_table(level, names):
    """QEMU's docs/system/cpu-models-x86-abi.csv."""
    assert {describe(name).level for name in names.split()} == {level}


def test_the_script_reads_a_cpu_map(tmp_path):
    features = "".join(f"<feature name='{name}'/>" for name in [*V1.split(), "vmx-ept"])
    files = {
        "index": "<arch name='x86'><include filename='a.xml'/><group><include filename='b.xml'/>"
        "</group></arch><arch name='arm'><include filename='absent.xml'/></arch>",
        "a": f"<model name='A'><vendor name='AMD'/>{features}"
        "<feature name='mpx' removed='yes'/></model>",
        "b": "<model name='A-v1'><model name='A'/></model>",
    }
    for name, content in files.items():
        (tmp_path / f"{name}.xml").write_text(f"<cpus>{content}</cpus>")
    assert json.loads(run(*SCRIPT, tmp_path).stdout) == {
        "libvirt": "1.0",
        "models": {"A": {"vendor": "AMD", "level": 1, "features": V1}, "A-v1": "A"},
    }


def test_the_script_refuses_another_folder(tmp_path):
    result = run(*SCRIPT, tmp_path)
    assert (result.returncode, "Name a folder such as" in result.stderr) == (2, True)
