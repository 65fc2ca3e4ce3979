import pytest

from kubeguides.cpu import check_default
from tests.cpu.clusters import cluster, kubevirt


@pytest.mark.parametrize(
    ("default", "counts", "fix"),
    [
        ("Haswell-noTSX", {"haswell": 2, "z14": 2}, "No one name suits every node"),
        ("EPYC-Genoa", {"genoa": 2, "cascade": 2}, "such as Skylake-Server-noTSX-IBRS"),
    ],
)
def test_the_fix_for_one_pool_does_not_strand_another(default, counts, fix):
    (finding,) = check_default(cluster(kubevirt(cpuModel=default), **counts))
    assert finding.status == "fail"
    assert fix in finding.fix


def test_an_obsolete_default_that_nodes_list_is_not_said_to_be_missing():
    (finding,) = check_default(cluster(kubevirt(cpuModel="Opteron_G2"), ivy=2))
    assert finding.status == "fail"
    assert finding.message.startswith("is obsolete")
