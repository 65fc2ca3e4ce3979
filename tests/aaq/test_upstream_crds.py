from tests.support import kubeguides


def test_the_guide_passes_with_upstreams_crds(upstream):
    result = kubeguides("run", "aaq", "--crds", upstream / "aaq")
    assert result.returncode == 0, result.stdout + result.stderr
