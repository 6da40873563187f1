import pytest

from tests.support.browser import Chromium, Firefox


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    browser = Chromium(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    chromium.complaints.clear()
    yield chromium
    assert chromium.complaints == []


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    with Firefox.started(tmp_path_factory.mktemp("firefox")) as browser:
        yield browser


@pytest.fixture(params=["browser", pytest.param("firefox", marks=pytest.mark.xdist_group("firefox"))])
def each_browser(request):
    return request.getfixturevalue(request.param)
