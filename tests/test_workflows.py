import pytest

from tests.support import REPO, run


@pytest.mark.peer
def test_actionlint_accepts_the_workflows(program):
    workflows = list(REPO.glob(".github/workflows/*.yml"))
    assert workflows
    done = run(program("actionlint"), *workflows, cwd=REPO)
    assert (done.returncode, done.stdout) == (0, "")
