"""The HTML page, in a real browser."""

import shutil

import pytest

import wakeloop as wl
from wakeloop.trace.text import printable

playwright = pytest.importorskip("playwright.sync_api", reason="needs: pip install playwright")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def empty():
    with wl.trace.record() as recording:
        return recording


@pytest.fixture(scope="module")
def crowded():
    async def job():
        for _ in range(5):
            await wl.sleep(1)

    async def main():
        for task in [wl.spawn(job()) for _ in range(4000)]:
            await task

    with wl.trace.record() as recording:
        wl.run(main(), clock="virtual")
    return recording


# Playwright leaves a loop running on this thread, so every recording is made before it starts.
@pytest.fixture(scope="module")
def browser(relay, hostile_recording, empty, crowded):
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """Fails the test if a script fails, or if the page asks for anything but itself."""
    page, trouble = browser.new_page(viewport={"width": 1280, "height": 720}), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda said: said.type != "error" or trouble.append(said.text))
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request))
    yield page
    page.close()
    assert trouble == []


@pytest.fixture
def show(page, tmp_path):
    def show(recording):
        recording.save(tmp_path / "trace.html")
        page.goto((tmp_path / "trace.html").as_uri())

    return show


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
    page.evaluate("new Promise(requestAnimationFrame)")


def states(page):
    rows = page.locator("#states tr").all_inner_texts()
    return [(words[0], words[1], words[-1]) for words in map(str.split, rows)]


def pixels(page, colour):
    """How many of the chart's pixels have one of the page's colours."""
    return page.evaluate(
        """(name) => {
            drawChart();
            const wanted = parseInt(colour(name).slice(1), 16);
            const { data } = pen.getImageData(0, 0, canvas.width, canvas.height);
            let count = 0;
            for (let i = 0; i < data.length; i += 4)
                count += (data[i] << 16 | data[i + 1] << 8 | data[i + 2]) === wanted;
            return count;
        }""",
        colour,
    )


def test_stepping_shows_the_queue_the_states_and_the_wakers(page, show, relay):
    show(relay)
    press(page, "ArrowRight")
    assert page.locator("#queue li").all_inner_texts() == ["first", "second"]
    press(page, "ArrowRight", "ArrowRight")
    assert page.inner_text("#sentence") == "first clone by itself (1 waker out)"
    assert states(page) == [("first", "running", "1"), ("second", "queued", "0")]
    press(page, "ArrowRight")
    assert states(page)[0] == ("first", "waiting", "1")
    press(page, "Shift+ArrowRight")
    assert page.inner_text("#sentence") == "first wake by a timer (0 wakers out)"
    assert states(page) == [("first", "queued", "0"), ("second", "waiting", "0")]
    press(page, "ArrowLeft")
    assert page.inner_text("#queue") == "empty"


def test_the_cause_key_walks_back_from_wake_to_wake(page, show, relay):
    show(relay)
    press(page, "End", "c")
    assert page.inner_text("#sentence") == "second wake_by_ref by task first"
    press(page, "c")
    assert page.inner_text("#sentence").startswith("first wake by a timer")


def test_polls_queues_waits_and_arrows_are_drawn(page, show, relay):
    show(relay)
    assert all(pixels(page, colour) for colour in ("running", "queued", "waiting", "wake"))
    assert page.evaluate("arrows.map(({ source, lane }) => [source.name, lane.name])")[2:] == [
        ["timers", "first"],
        ["first", "second"],
    ]


def test_the_table_puts_the_longest_poll_first_and_leads_to_it(page, show, relay):
    show(relay)
    row = page.locator("#longest tr").first
    assert row.locator("td").nth(2).inner_text() == "first"
    row.click()
    assert page.inner_text("#sentence").startswith("first poll")


def test_a_click_on_a_lane_chooses_an_event_of_that_task(page, show, relay):
    show(relay)
    x, y = page.evaluate("[view.width - 5, yOf(lanes.find((lane) => lane.name === 'second'))]")
    page.click("#chart", position={"x": x, "y": y})
    assert page.inner_text("#sentence") == "second done Ready"


def test_names_stay_text(page, show, hostile_recording, hostile_names):
    show(hostile_recording)
    shown = page.locator("#longest td:nth-child(3)").all_text_contents()
    assert set(shown) >= set(map(printable, hostile_names))
    page.evaluate("events.forEach((_, moment) => { goTo(moment); drawChart(); })")
    assert page.text_content("#title") == hostile_names[0]
    assert (page.evaluate("window.hacked"), page.locator("img").count()) == (None, 0)
    assert page.evaluate("document.body.scrollWidth <= innerWidth")


def test_a_notebook_shows_it_in_a_frame(page, hostile_recording, hostile_names):
    page.set_content(f"<p>Out[1]:</p>{hostile_recording._repr_html_()}")
    assert page.frame_locator("iframe").locator("#title").text_content() == hostile_names[0]
    assert page.evaluate("window.hacked") is None


def test_a_hundred_thousand_events_make_no_more_elements_than_a_few(page, show, crowded):
    show(crowded)
    assert "100,000 events" in page.inner_text("#summary")
    assert "dropped" in page.inner_text("#summary")
    page.evaluate("goTo(50000)")
    press(page, "ArrowRight", "+", "+", "t", "-", "0")
    assert page.inner_text("#position").startswith("Event 50,002 of 100,000")
    assert page.locator("#states tr.chosen").count() == 1
    assert page.locator("*").count() < 3000
    assert pixels(page, "running")


def test_an_empty_recording_says_so(page, show, empty):
    show(empty)
    press(page, "ArrowRight", "Shift+ArrowLeft", "End", "c", "t", "+", "0")
    page.click("#chart")
    assert "No wakeloop executor ran" in page.inner_text("#sentence")
