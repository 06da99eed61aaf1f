"""The HTML page, in a real browser."""

import asyncio
import shutil
import threading
import time

import pytest

import wakeloop as wl
from wakeloop.observe.words import printable

playwright = pytest.importorskip("playwright.sync_api", reason="needs: pip install playwright")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

FAMILY = "\U0001f469\u200d\U0001f469\u200d\U0001f467"
LONG_NAME = FAMILY * 300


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
        for task in [wl.spawn(job(), f"job {n}") for n in range(4000)]:
            await task

    with wl.trace.record() as recording:
        wl.run(main(), clock="virtual")
    return recording


@pytest.fixture(scope="module")
def twins():
    """Two tasks of one name, each on a thread of its own."""

    async def main():
        await wl.spawn(wl.yield_now(), "twin")

    with wl.trace.record() as recording:
        for name in ("east", "west"):
            thread = threading.Thread(target=wl.run, args=[main()], name=name)
            thread.start()
            thread.join()
    return recording


@pytest.fixture(scope="module")
def latecomer():
    """It begins while "sleeper" sleeps, and has long names that differ in the middle."""

    async def list_orders():
        await wl.yield_now()

    async def serve():
        await list_orders()

    async def main():
        await wl.spawn(serve(), LONG_NAME)

    with wl.Executor() as executor:
        woken = asyncio.Event()
        sleeper = executor.spawn(woken.wait(), "sleeper")
        executor.tick()
        with wl.trace.record() as recording:
            time.sleep(0.1)
            woken.set()
            executor.block_on(sleeper)
            for number in (1, 2):
                name = f"the-orders-service-worker-{number} (run_event_loop_for_ever)"
                thread = threading.Thread(target=wl.run, args=[main()], name=name)
                thread.start()
                thread.join()
    return recording


@pytest.fixture(scope="module")
def blocked():
    """It begins and ends within one poll of "blocker", while "idler" waits."""

    async def block():
        with wl.trace.record() as recording:
            time.sleep(0.2)
        return recording

    async def main():
        _idler = wl.spawn(wl.pending(), "idler")
        return await wl.spawn(block(), "blocker")

    return wl.run(main())


@pytest.fixture(scope="module")
def idle():
    with wl.Executor() as executor:
        executor.spawn(wl.pending(), "idler")
        executor.tick()
        with wl.trace.record() as recording:
            time.sleep(0.05)
    return recording


@pytest.fixture(scope="module")
def family():
    """The parent has a child that blocks inside its poll, 30 more, and one with no name."""

    async def query():
        await wl.sleep(1)

    async def list_invoices():
        await query()

    async def serve():
        await list_invoices()

    async def block():
        time.sleep(0.05)

    async def parent():
        await wl.timeout(60, block())
        children = [wl.spawn(serve(), f"child {n}") for n in range(30)]
        nameless = wl.spawn(wl.sleep(1))
        nameless.set_name("")
        await wl.yield_now()
        for child in children[-3:]:
            child.cancel()
        await asyncio.wait([*children, nameless])

    with wl.Executor(clock="virtual") as executor, wl.trace.record(title="family") as recording:
        executor.block_on(executor.spawn(parent(), "parent"))
    return recording


RECORDINGS = """relay hostile_recording empty crowded wrapped twins latecomer cancellation blocked
    idle family"""


# Playwright leaves a loop running on this thread, so every recording is made before it starts.
@pytest.fixture(scope="module")
def browser(request):
    for name in RECORDINGS.split():
        request.getfixturevalue(name)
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


def names(page):
    return page.locator("#longest .name").all_inner_texts()


def is_in_view(row):
    return row.evaluate("""(row) => {
        const [box, frame] = [row, row.closest(".scrolls")].map((e) => e.getBoundingClientRect());
        return box.top >= frame.top && box.bottom <= frame.bottom + 1;
    }""")


def labels(page):
    return page.evaluate("""() => {
        const written = [];
        pen.fillText = (words) => written.push(words);
        drawChart();
        return written;
    }""")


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
    assert "No wakeloop executor had a task" in page.inner_text("#sentence")


def test_one_task_among_thousands_is_found_and_read_by_keyboard(page, show, crowded):
    show(crowded)
    press(page, "/")
    page.keyboard.type("job 300")  # Outside the box, 0 is a command.
    assert (names(page)[0], len(names(page))) == ("job 300", 11)
    press(page, "Enter")
    assert page.inner_text("#story-name") == "job 300"
    assert "waited for" in page.inner_text("#story-summary")
    assert "done Ready" in page.locator("#story-events tr").last.inner_text()
    assert page.inner_text("#states tr.chosen").startswith("job 300")
    assert is_in_view(page.locator("#states tr.chosen"))
    press(page, "ArrowDown", "Enter")
    assert page.inner_text("#story-name") == names(page)[1]


def test_every_column_sorts_both_ways_over_every_page(page, show, crowded):
    show(crowded)
    for key in ("polls", "total", "queued", "waiting", "longest"):
        for descending in (True, False):
            page.press(f"[data-sort={key}]", "Enter")
            values = page.evaluate("(key) => ranking.items.map((entry) => entry[key])", key)
            assert values == sorted(values, reverse=descending) != values[::-1]
    page.fill("#search", "job ")
    page.click("[data-sort=name]")
    page.click("#ranking >> text=Next")
    assert names(page)[:2] == ["job 100", "job 101"]
    page.locator("#longest tr").first.press("ArrowUp")
    assert "job 99" in page.inner_text(":focus")


def test_tab_passes_through_every_part_and_rows_swallow_no_keys(page, show, relay):
    show(relay)
    visited = []
    for _ in range(21):
        press(page, "Tab")
        visited.append(page.evaluate("document.activeElement.closest('[id]')?.id"))
    assert {"cause", "lanes", "states", "search", "longest", "story-events"} <= set(visited)
    assert page.evaluate("""byId("longest").rows[0].dispatchEvent(new KeyboardEvent(
        "keydown", { key: "f", ctrlKey: true, bubbles: true, cancelable: true }))""")
    page.locator("#states tr").first.press("Enter")
    assert page.locator("#states tr:focus").count() == 1
    page.press("#lanes", "ArrowDown")
    assert page.inner_text("#story-name") == "second"


@pytest.mark.parametrize("size", [(400, 800), (640, 360), (960, 540)])
def test_names_and_lines_are_whole_on_a_small_screen(page, show, relay, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    show(relay)
    assert page.evaluate("""[...document.querySelectorAll("html, .scrolls, td.text span")].every(
        (each) => each.scrollWidth <= each.clientWidth)""")
    assert page.locator("#longest .name").first.bounding_box()["width"] > 100
    assert page.locator("#longest .where").first.bounding_box()["width"] > 180


def test_a_wrapped_recording_says_what_it_does_not_know(page, show, wrapped):
    show(wrapped)
    assert "unknown" in page.inner_text("#queue")
    assert "--limit" in page.inner_text("#summary")
    assert {name for name, *_ in states(page)} == {"a", "b", "c", "idler"}
    press(page, "End")
    assert page.inner_text("#queue") == "empty"
    assert [state[:2] for state in states(page)] == [("idler", "unknown")]
    page.locator("#longest tr").first.click()
    assert page.inner_text("#story-name") == "blocker"
    page.click("#longest >> text=idler")
    assert "alive throughout" in page.inner_text("#story-summary")


def test_lanes_show_the_thread_and_equal_names_differ(page, show, twins):
    show(twins)
    written = labels(page)
    assert {"east", "west"} <= set(written)
    for shown in (written, names(page)):
        assert len({name for name in shown if name.startswith("twin#")}) == 2


def test_a_click_on_a_poll_picks_the_poll_and_a_button_goes_to_its_cause(page, show, relay):
    show(relay)
    x, y = page.evaluate("""[
        xOf(events.findIndex(({ verb }) => verb === "clone")),
        yOf(lanes.find((lane) => lane.name === "first")),
    ]""")
    page.click("#chart", position={"x": x, "y": y})
    assert page.inner_text("#sentence").startswith("first poll")
    page.click("#cause")
    assert page.inner_text("#sentence").startswith("first spawn")


def test_a_task_that_slept_from_before_the_recording_has_that_wait(page, show, latecomer):
    show(latecomer)
    assert page.evaluate("entries.find(({ name }) => name === 'sleeper').waiting") >= 0.1e9


def test_labels_keep_emoji_whole_and_threads_apart(page, show, latecomer):
    show(latecomer)
    written = labels(page)
    cut = [label for label in written if label.startswith(FAMILY)]
    assert cut and all(
        label.replace(FAMILY, "").isascii() for label in (c.replace("…", "") for c in cut)
    )
    assert all(any(f"worker-{number}" in label for label in written) for number in (1, 2))


@pytest.mark.parametrize("wanted", ["list_orders", "test_page.py"])
def test_a_task_is_found_by_its_handler_or_its_file(page, show, latecomer, wanted):
    show(latecomer)
    page.fill("#search", wanted)
    assert sum(name.startswith(FAMILY) for name in names(page)) == 2
    assert "sleeper" not in names(page)


@pytest.mark.parametrize("width", [400, 760, 1280])
def test_a_story_links_its_family_and_a_long_name_hides_nothing(page, show, latecomer, width):
    page.set_viewport_size({"width": width, "height": 720})
    show(latecomer)
    page.fill("#search", "list_orders")
    page.press("#search", "Enter")
    assert " on the-orders-service-worker-" in page.locator("#story-events tr").nth(1).inner_text()
    assert page.evaluate("""["event", "story-heading"].map(byId).every((each) =>
        each.scrollHeight <= each.clientHeight && each.scrollWidth <= each.clientWidth)""")
    page.click("#story-parent button")
    assert page.inner_text("#story-name").startswith("Task-")
    page.click("#story-children button")
    assert page.inner_text("#story-name").startswith(LONG_NAME)


def test_a_cancelled_tasks_cause_is_its_canceller_and_not_what_woke_it(page, show, cancellation):
    show(cancellation)
    page.fill("#search", "victim")
    page.press("#search", "Enter")
    assert "It was cancelled by task killer." in page.inner_text("#story-summary")
    for row in ("text=done cancelled", "text=/^poll/ >> nth=-1"):
        page.click(f"#story-events >> {row}")
        page.click("#cause")
        assert page.inner_text("#sentence") == "victim cancel by task killer"
    page.click("#story-parent button")
    assert page.locator("#story-children button").all_inner_texts() == [
        "victim",
        "killer",
        "1 cancelled",
    ]
    story = page.inner_text("#story-events")
    assert "Timeout (in time, branch 1)" in story and "Timeout (timed out" in story
    assert "cancel (timed out) by a timer" in story


@pytest.fixture(params=[400, 1280])
def any_width(page, request):
    page.set_viewport_size({"width": request.param, "height": 800})
    yield
    assert page.evaluate("document.body.scrollWidth <= innerWidth")


def choose(page, name):
    page.fill("#search", name)
    page.press("#search", "Enter")


@pytest.mark.usefixtures("any_width")
def test_a_task_is_found_by_a_function_in_the_middle_of_its_stack(page, show, family):
    show(family)
    page.fill("#search", "list_invoices")
    assert sorted(names(page)) == sorted(f"child {n}" for n in range(30))


@pytest.mark.usefixtures("any_width")
def test_a_blocked_loop_is_said_to_be_and_its_poll_is_no_wait(page, show, blocked):
    show(blocked)
    assert "blocker held the loop: busy at test_page.py:" in page.inner_text("#sentence")
    assert "3 tasks" in page.inner_text("#summary")
    waits = dict(page.evaluate("entries.map(({ name, waiting }) => [name, waiting])"))
    assert waits["blocker"] == 0 and waits["idler"] >= 0.2e9
    page.locator("#longest tr").first.click()
    assert "One poll took " in page.inner_text("#story-summary")


@pytest.mark.usefixtures("any_width")
def test_an_idle_loop_shows_its_tasks(page, show, idle):
    show(idle)
    assert page.inner_text("#sentence") == "No poll began or ended meanwhile."
    assert "1 task," in page.inner_text("#summary") and names(page) == ["idler"]


@pytest.mark.usefixtures("any_width")
def test_the_story_has_the_tables_total_and_says_what_that_leaves_out(page, show, family):
    show(family)
    choose(page, "parent")
    total = page.locator("#longest tr").first.locator("td").nth(5).inner_text()
    story = page.inner_text("#story-summary")
    assert f"took {total} on " in story and "of children that ran inside those polls" in story


@pytest.mark.usefixtures("any_width")
def test_every_child_and_the_cancelled_ones_are_a_click_or_a_key_away(page, show, family):
    show(family)
    choose(page, "parent")
    page.click("#story-children >> text=12 more")
    assert len(names(page)) == 32 and all(name.strip() for name in names(page))
    assert any(name.startswith("(no name)#") for name in names(page))
    page.press("#story-children >> text=3 cancelled", "Enter")
    assert sorted(names(page)) == ["child 27", "child 28", "child 29"]
    assert page.locator("#longest tr:focus").count() == 1
