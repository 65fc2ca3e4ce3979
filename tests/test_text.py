import json

from kubeguides.lab import binaries
from kubeguides.text import table, to_yaml
from tests.support import run

AWKWARD = [
    *["on", "y", "N", "No", "true", "null", "~", "", "1", "1e3", "1.", ".5", "0o17", "017", "0x1F"],
    *["1_000", "1:30", "2024-01-01", ".inf", "a: b", "# c", "{{x}}", "*a", "two\nlines\n", " é "],
]


def test_kubectl_reads_our_yaml_back_as_the_same_text():
    binaries.install()
    data = {f"key{number}": text for number, text in enumerate(AWKWARD)} | {"y": "key"}
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data}
    command = [binaries.installed("kubectl"), "label", "--local", "-f-", "a=b", "-ojson"]
    assert json.loads(run(*command, input=to_yaml(manifest)).stdout)["data"] == data


def test_control_characters_in_a_cell_stay_text():
    assert table(["A", "B"], [["\x1b[2J\n", 1]]) == "A           B\n\\x1b[2J\\n   1"
