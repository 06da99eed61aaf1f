"""A few seconds of wakeloop against asyncio. `make bench` runs the whole comparison."""

import time

import task_jobs as jobs
from runtimes import NATIVE, running


def nanoseconds(runtime, job, api):
    figures = []
    with running(runtime) as run:
        for _ in range(3):
            start = time.perf_counter()
            operations = run(lambda: job(api))
            figures.append((time.perf_counter() - start) / operations * 1e9)
    return min(figures)


print(f"{'ns each':8}{'asyncio':>10}{'same code on wakeloop':>26}{'wakeloop API':>20}")
for job in (jobs.switch, jobs.spawn, jobs.sleep):
    stock = nanoseconds("asyncio", job, jobs.ASYNCIO)
    same_code = nanoseconds("wakeloop", job, jobs.ASYNCIO)
    native = nanoseconds(NATIVE, job, jobs.WAKELOOP)
    print(
        f"{job.__name__:8}{stock:10.0f}{same_code:18.0f} {stock / same_code:6.1f}x"
        f"{native:12.0f} {stock / native:6.1f}x"
    )
