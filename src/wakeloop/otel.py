"""The metrics of every executor, as OpenTelemetry instruments. It needs `wakeloop[otel]`."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Sequence

from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation, get_meter

from wakeloop.loop.all_tasks import count_tasks
from wakeloop.loop.event_loop import EventLoop
from wakeloop.observe.metrics import snapshot, unsent_bytes_of
from wakeloop.observe.probe import open_loops

Series = tuple[int, float | None]  # An executor's index, and the bound of a bucket of turns.

# A field of `Metrics`, and the name, unit and description of its instrument.
LEVELS = {
    "tasks_alive": ("tasks.alive", "{task}", "Tasks that have not finished"),
    "queued": ("queued", "{entry}", "Tasks and callbacks that are ready to run"),
    "timers": ("timers", "{timer}", "Timers that are set"),
    "descriptors": ("descriptors", "{descriptor}", "Descriptors that are being watched"),
    "blocking_queued": ("blocking.queued", "{job}", "Jobs that wait for a thread"),
    "connections": ("connections", "{connection}", "Connections that are open"),
    "write_buffer_bytes": ("write_buffer", "By", "Bytes that connections have yet to send"),
}
TOTALS = {
    "tasks_spawned": ("tasks.spawned", "{task}", "Tasks that were started"),
    "polls": ("polls", "{poll}", "Steps of tasks, and calls of callbacks"),
    "busy_seconds": ("time.busy", "s", "Time spent running"),
    "idle_seconds": ("time.idle", "s", "Time spent asleep"),
    "stall_count": ("stalls", "{stall}", "Steps that took over 0.1 s"),
    "lag": ("turns", "{turn}", "Turns, each counted once in the bucket that it falls in"),
}


def instrument(meter_provider: MeterProvider | None = None) -> None:
    """Report every executor, later ones too, whenever the provider or the global one collects."""
    meter = get_meter("wakeloop", meter_provider=meter_provider)
    numbering = Numbering()
    for fields, create in (
        (LEVELS, meter.create_observable_up_down_counter),
        (TOTALS, meter.create_observable_counter),
    ):
        for field, (name, unit, description) in fields.items():
            create(f"wakeloop.{name}", [Instrument(field, numbering).observe], unit, description)


class Numbering:
    """Gives each executor the lowest free index, so that short-lived ones make no endless series.

    An executor keeps its index while it is open, or its counters would become another's.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.indexes: dict[int, int] = {}  # By each loop's number, which is never used again.

    def open_loops(self) -> list[tuple[int, EventLoop]]:
        with self.lock:
            loops = {loop._number: loop for loop in open_loops()}
            kept = {number: index for number, index in self.indexes.items() if number in loops}
            free = itertools.filterfalse(set(kept.values()).__contains__, itertools.count())
            self.indexes = {n: kept[n] if n in kept else next(free) for n in loops}
            return [(index, loops[number]) for number, index in self.indexes.items()]


class Instrument:
    """One field of `Metrics`. A total goes on from where the index's last executor left it."""

    def __init__(self, field: str, numbering: Numbering) -> None:
        self.field, self.numbering = field, numbering
        self.lock = threading.Lock()
        self.totals: dict[Series, float] = defaultdict(int)
        self.last_read: dict[Series, tuple[int, float]] = {}  # A loop's number, and its value.

    def observe(self, _: CallbackOptions) -> list[Observation]:
        with self.lock:
            return [
                Observation(self.carry_over((index, bound), loop, value), labels(index, bound))
                for index, loop in self.numbering.open_loops()
                for bound, value in self.read(loop)
            ]

    def read(self, loop: EventLoop) -> Sequence[tuple[float | None, float]]:
        tasks = count_tasks(loop) if self.field == "tasks_alive" else 0
        needs_connections = self.field in ("connections", "write_buffer_bytes")
        numbers = snapshot(loop, tasks, unsent_bytes_of(loop) if needs_connections else [])
        if self.field == "lag":  # OpenTelemetry has no histogram that is read on demand.
            return numbers.lag.buckets
        return [(None, getattr(numbers, self.field))]

    def carry_over(self, series: Series, loop: EventLoop, value: float) -> float:
        if self.field in LEVELS:
            return value
        number, last_value = self.last_read.get(series, (0, 0))
        counted = last_value if number == loop._number else 0
        self.totals[series] += max(value - counted, 0)
        self.last_read[series] = loop._number, max(value, counted)
        return self.totals[series]


def labels(index: int, bound: float | None) -> dict[str, int | str]:
    bucket = {} if bound is None else {"wakeloop.bucket": f"{bound:g}".replace("inf", "+Inf")}
    return {"wakeloop.executor": index, **bucket}
