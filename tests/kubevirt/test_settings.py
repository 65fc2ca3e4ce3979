import pytest

from kubeguides.kube import read_files
from kubeguides.kubevirt.settings import FIELD_PATHS, dig, nest, setting
from kubeguides.lab.crds import CRD


@pytest.mark.parametrize("version", FIELD_PATHS["default_cpu_model"])
def test_a_patch_sets_what_setting_reads(version):
    owner = {"apiVersion": version, **nest(FIELD_PATHS["default_cpu_model"][version], "EPYC")}
    assert setting(owner, "default_cpu_model") == "EPYC"
    assert setting(owner | {"spec": None}, "default_cpu_model") is None


def test_every_hyperconverged_path_is_in_upstreams_schema(upstream):
    (crd,) = read_files(upstream / "aaq/hco.kubevirt.io_hyperconvergeds.yaml").raw(CRD)
    paths = [
        (version["schema"]["openAPIV3Schema"], path)
        for version in crd["spec"]["versions"]
        for places in FIELD_PATHS.values()
        if (path := places.get(f"hco.kubevirt.io/{version['name']}"))
    ]
    assert len(paths) == 10
    for schema, path in paths:
        assert dig(schema, "properties." + path.replace(".", ".properties.")), path
