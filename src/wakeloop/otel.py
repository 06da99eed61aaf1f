"""The metrics of every executor, as OpenTelemetry instruments. It needs `wakeloop[otel]`."""

import asyncio
import itertools
from collections.abc import Callable, Iterator

from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation, get_meter

from wakeloop.observe.metrics import Metrics, snapshot
from wakeloop.observe.probe import open_loops

# A field of `Metrics`, and the name, unit and description of its instrument.
LEVELS = {
    "tasks_alive": ("tasks.alive", "{task}", "Tasks that have not finished"),
    "queued": ("queued", "{entry}", "Tasks and callbacks that are ready to run"),
    "timers": ("timers", "{timer}", "Timers that are set"),
    "descriptors": ("descriptors", "{descriptor}", "Descriptors that are being watched"),
    "blocking_queued": ("blocking.queued", "{job}", "Jobs that wait for a thread"),
}
TOTALS = {
    "tasks_spawned": ("tasks.spawned", "{task}", "Tasks that were started"),
    "polls": ("polls", "{poll}", "Steps of tasks, and calls of callbacks"),
    "busy_seconds": ("time.busy", "s", "Time spent running"),
    "idle_seconds": ("time.idle", "s", "Time spent asleep"),
    "stall_count": ("stalls", "{stall}", "Steps that took over 0.1 s"),
    "lag": ("turns", "{turn}", "Turns that took no more seconds than the attribute le"),
}


def instrument(meter_provider: MeterProvider | None = None) -> None:
    """Report every executor, later ones too, whenever the provider or the global one collects."""
    meter = get_meter("wakeloop", meter_provider=meter_provider)
    for fields, create in (
        (LEVELS, meter.create_observable_up_down_counter),
        (TOTALS, meter.create_observable_counter),
    ):
        for field, (name, unit, description) in fields.items():
            create(f"wakeloop.{name}", [observer(field)], unit, description)


def observer(field: str) -> Callable[[CallbackOptions], Iterator[Observation]]:
    def observe(_: CallbackOptions) -> Iterator[Observation]:
        # Numbered among those that are open, so that short-lived ones make no endless series.
        for index, loop in enumerate(open_loops()):
            tasks = len(asyncio.all_tasks(loop)) if field == "tasks_alive" else 0
            yield from observations(snapshot(loop, tasks), field, {"wakeloop.executor": index})

    return observe


def observations(numbers: Metrics, field: str, labels: dict[str, int]) -> Iterator[Observation]:
    if field != "lag":
        yield Observation(getattr(numbers, field), labels)
        return
    # OpenTelemetry has no histogram that is read on demand, so this is Prometheus's form of one.
    bounds, counts = zip(*numbers.lag.buckets, strict=True)
    for bound, total in zip(bounds, itertools.accumulate(counts), strict=True):
        yield Observation(total, {**labels, "le": f"{bound:g}".replace("inf", "+Inf")})
