import pytest

from tests.support.browser import Browser


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    chromium.complaints.clear()
    yield chromium
    assert chromium.complaints == []
