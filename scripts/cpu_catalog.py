"""Print the catalog of x86 CPU models, made from libvirt's `cpu_map` folder.

    python scripts/cpu_catalog.py /usr/share/libvirt/cpu_map --libvirt 12.8.0 --write

libvirt's files are not copied: the catalog keeps each model's vendor, features and x86-64 level.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

CATALOG = Path(__file__).parents[1] / "src/kubeguides/cpu/catalog.json"
LEVELS = [
    "cmov cx8 fpu fxsr mmx syscall sse sse2 lm",
    "cx16 lahf_lm popcnt pni sse4.1 sse4.2 ssse3",
    "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave",
    "avx512f avx512bw avx512cd avx512dq avx512vl",
]
# QEMU gives these families two features that libvirt's definitions leave out.
OMITTED = {"Haswell": {"abm", "f16c"}, "Broadwell": {"abm", "f16c"}}


def level(name: str, features: set[str]) -> int:
    features = features | OMITTED.get(name.partition("-")[0], set())
    met = [features.issuperset(needed.split()) for needed in LEVELS]
    return [*met, False].index(False)


def models(folder: Path) -> Iterator[tuple[str, object]]:
    """Each model's name, with its facts, or with the name that it is another spelling of."""
    for include in ElementTree.parse(folder / "index.xml").iterfind("arch[@name='x86']//include"):
        for model in ElementTree.parse(folder / include.attrib["filename"]).iterfind("model"):
            name = model.attrib["name"]
            if (original := model.find("model")) is not None:
                yield name, original.attrib["name"]
                continue
            features = {
                each.attrib["name"]
                for each in model.iterfind("feature")
                if each.get("removed") != "yes" and not each.attrib["name"].startswith("vmx-")
            }
            vendor = next((each.attrib["name"] for each in model.iterfind("vendor")), "")
            listed = " ".join(sorted(features))
            yield name, {"vendor": vendor, "level": level(name, features), "features": listed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cpu_map", type=Path, help="the folder that holds libvirt's index.xml")
    parser.add_argument("--libvirt", required=True, help="the version that the folder is from")
    parser.add_argument("--write", action="store_true", help="replace the package's catalog")
    given = parser.parse_args()
    try:
        found = dict(models(given.cpu_map))
    except (OSError, ElementTree.ParseError) as error:
        parser.error(f"{error}. Name a folder such as /usr/share/libvirt/cpu_map")
    if not found:
        parser.error(f"{given.cpu_map}/index.xml lists no x86 model")
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in found.items())
    text = f'{{"libvirt": {json.dumps(given.libvirt)}, "models": {{\n{lines}\n}}}}\n'
    if given.write:
        CATALOG.write_text(text)
    else:
        print(text, end="")


if __name__ == "__main__":
    main()
