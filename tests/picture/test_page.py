"""The HTML report, in headless Chromium."""

import shutil
import subprocess
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

CHECKOUT = Path(__file__).parents[2]
NEXT_FRAME = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"


@pytest.fixture(scope="session")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "no-sandbox", "window-size=1300,900", "disable-background-networking"]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


class Page:
    def __init__(self, browser):
        self.browser = browser

    def all(self, selector):
        self.browser.execute_async_script(NEXT_FRAME)
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        (element,) = self.all(selector)
        return element

    def texts(self, selector):
        return [element.get_attribute("textContent") for element in self.all(selector)]


@pytest.fixture
def show(browser, tmp_path):
    def open_scene(*arguments):
        command = [CHECKOUT / "build/bin/tests/draw_scene", *map(str, arguments)]
        with open(tmp_path / "page.html", "wb") as page:
            subprocess.run(command, stdout=page, cwd=CHECKOUT, check=True)
        browser.get((tmp_path / "page.html").as_uri())
        return Page(browser)

    yield open_scene
    assert browser.get_log("browser") == []  # no script error, and no attempt to load anything


def test_it_opens_at_the_odd_rank_of_the_first_error(show):
    page = show("short_batch", 1024)
    assert page.texts(".label title") == ["ranks 0-1022", "rank 1023"]
    assert page.one("#details h2").text == "all_reduce #31 on rank 1023"
    assert "5 x float32" in page.one("#details .facts").text
    band = page.one(".divergence rect").rect
    for cell in page.all(".cell.blamed rect"):
        assert band["x"] < cell.rect["x"] < band["x"] + band["width"] < 1300
    assert len(page.all(".cell.blamed")) == 2
    assert len(page.all("#lanes .join.blamed")) == 1


def test_a_click_shows_arguments_and_source(show):
    page = show("short_batch", 4)
    page.all(".cell.blamed")[0].click()
    assert page.one("#details h2").text == "all_reduce #31 on ranks 0-2"
    assert "8 x float32, sum" in page.one("#details .facts").text
    assert "// sums the loss" in page.one("#details .here").text


def test_the_arrow_keys_move_and_the_button_returns(show):
    page = show("short_batch", 4)
    page.one("#viewport").send_keys(Keys.UP, *[Keys.LEFT] * 20)
    assert page.one("#details h2").text == "all_reduce #11 on ranks 0-2"
    assert page.all(".cell.selected") and not page.all(".cell.blamed")
    page.one("#jump").click()
    assert page.one(".cell.selected.blamed")


def test_the_wait_cycle_is_drawn(show):
    page = show("ring", 4)
    assert len(page.all("#lanes .wait.blamed")) == 4
    assert "waits for rank 1" in page.one("#details .facts").text


def test_a_folded_lane_lists_what_its_ranks_passed(show):
    page = show("ring", 1024)
    assert page.texts(".label title") == ["ranks 0-1023"]
    assert len(page.all("#lanes .wait.blamed")) == 1
    facts = page.one("#details .facts").text
    assert "to rank 2: waits for rank 2" in facts and "1016 more ranks" in facts


def test_messages_are_drawn_in_a_clean_run(show):
    page = show("pipeline", 3)
    assert page.one("#verdict").text == "clean"
    assert len(page.all("#lanes .transfer")) == 4
    assert not page.all(".divergence") and not page.one("#jump").is_displayed()


def test_1024_lanes_that_do_not_fold_stay_usable(show):
    page = show("all_different", 1024)
    assert len(page.all("#lanes *")) < 1500  # of 60,000 cells
    page.one("#find").send_keys("700")
    assert page.one("#details h2").text == "ended on rank 700"
    assert "rank 700" in page.texts(".label title")
    page.one("#find").send_keys("0")
    assert page.one("#find").get_attribute("aria-invalid") == "true"


def test_markup_and_escapes_stay_text(show, tmp_path):
    source = tmp_path / "<img src=x onerror=document.title='hacked'>.cpp"
    source.write_text("</script><script>document.title='hacked'</script>\x1b[2J<!--\n")
    page = show("hostile", 2, source)
    assert not page.all("img") and len(page.all("script")) == 2
    assert page.browser.title.startswith("bug: ranks disagree")
    assert source.name in page.one("#details .facts").text
    assert 'label "</script><img src=x' in page.one("#findings").text
    assert "<script>document.title='hacked'</script>\\x1b[2J<!--" in page.one("#details .here").text
