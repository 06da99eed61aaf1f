"""Find a check-then-act bug by trying schedules, and then replay it from its seed.

Two buyers want the last ticket. Each checks that one is left, awaits, and then takes it. In the
normal order one is always done before the other looks, so an ordinary test passes every time.
"""

import asyncio

import wakeloop as wl


class BoxOffice:
    def __init__(self) -> None:
        self.tickets = 1
        self.log: list[str] = []

    async def buy(self, buyer: str) -> None:
        self.log.append(f"{buyer} sees {self.tickets} left")
        if self.tickets > 0:
            await asyncio.sleep(0)  # The bug: while the card is charged, others can run.
            self.tickets -= 1
            self.log.append(f"{buyer} takes one, leaving {self.tickets}")


async def sale() -> BoxOffice:
    office = BoxOffice()

    async def regular() -> None:
        await asyncio.sleep(3600)  # The sale opens in an hour, which a virtual clock skips.
        await office.buy("the regular")

    async def newcomer() -> None:
        await asyncio.sleep(3600)
        await asyncio.sleep(0)  # Signing up puts the newcomer one step behind.
        await office.buy("the newcomer")

    await asyncio.gather(regular(), newcomer())
    return office


def main() -> None:
    print("In the normal order:", *wl.run(sale(), clock="virtual").log, sep="\n  ")

    for seed in range(100):
        if wl.run(sale(), clock="virtual", seed=seed).tickets < 0:
            print(f"Seed {seed} oversells. Replayed from that seed:", end="\n  ")
            print(*wl.run(sale(), clock="virtual", seed=seed).log, sep="\n  ")
            return
    print("No seed oversells.")


if __name__ == "__main__":
    main()
