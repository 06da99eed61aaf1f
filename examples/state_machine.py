"""`async def` writes a state machine. Here is one, and the same machine written out by hand."""

import wakeloop as wl


class Step(wl.Future[str]):
    """Pending at its first poll, and ready with its name at the second."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.polled = False

    def poll(self, cx: wl.Context) -> wl.Poll[str]:
        if self.polled:
            return wl.Ready(self.name)
        self.polled = True
        cx.waker.wake_by_ref()
        return wl.PENDING


async def a_then_b() -> str:
    a = await Step("A")
    b = await Step("B")
    return a + b


class AThenB(wl.Future[str]):
    """Each `await` has become a state, and each variable that outlives one a field."""

    def __init__(self) -> None:
        self.state = "Start"

    def poll(self, cx: wl.Context) -> wl.Poll[str]:
        if self.state == "Start":
            self.state, self.step = "waiting on A", Step("A")
        if self.state == "waiting on A":
            if not isinstance(a := self.step.poll(cx), wl.Ready):
                return wl.PENDING
            self.a = a.value
            self.state, self.step = "waiting on B", Step("B")
        if self.state == "waiting on B":
            if not isinstance(b := self.step.poll(cx), wl.Ready):
                return wl.PENDING
            self.state = "Done"
            return wl.Ready(self.a + b.value)
        raise RuntimeError("AThenB was polled after it had finished")


def main() -> None:
    coroutine, by_hand = wl.into_future(a_then_b()), AThenB()
    cx = wl.Context(wl.Waker.noop())

    def show_states() -> None:
        step = coroutine.waiting_on
        state = (
            f"waiting on {step.name}" if isinstance(step, Step) else coroutine.state.name.title()
        )
        print(f"{state:<16}{by_hand.state}")

    print(f"{'async def':<16}by hand")
    show_states()
    while coroutine.state is not wl.CoroutineState.DONE:
        answers = coroutine.poll(cx), by_hand.poll(cx)
        show_states()
    print(f"{answers[0]!r:<16}{answers[1]!r}")


if __name__ == "__main__":
    main()
