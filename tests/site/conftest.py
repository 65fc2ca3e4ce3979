import pytest

from tests.site.building import SUB_PATH, build
from tests.support import REPO


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The site as MkDocs builds it, in a sub-path of a server's folder."""
    folder = tmp_path_factory.mktemp("www") / SUB_PATH.strip("/")
    build("mkdocs", REPO, "--site-dir", folder)
    return folder
