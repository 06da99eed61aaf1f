"""A FastAPI app whose handler awaits a hand-written Future: a long poll for the next message.

Run this file to see it answer, or serve it:

    uvicorn --app-dir examples --loop wakeloop:new_event_loop web_app:app
"""

import asyncio
import socket
import threading

import httpx
import uvicorn
from fastapi import FastAPI, HTTPException

import wakeloop as wl


class Board:
    """Messages in order. Any thread may post."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.messages: list[str] = []
        self.wakers: dict[Message, wl.Waker] = {}

    def post(self, text: str) -> int:
        with self.lock:
            self.messages.append(text)
            number = len(self.messages) - 1
            wakers, self.wakers = self.wakers, {}
        for waker in wakers.values():
            waker.wake()
        return number


class Message(wl.Future[str]):
    """Ready once the board has a message with this number."""

    def __init__(self, board: Board, number: int) -> None:
        self.board, self.number = board, number

    def poll(self, cx: wl.Context) -> wl.Poll[str]:
        with self.board.lock:
            if 0 <= self.number < len(self.board.messages):
                return wl.Ready(self.board.messages[self.number])
            self.board.wakers[self] = cx.waker
            return wl.PENDING

    def close(self) -> None:
        # The handler gave up, so leave nothing behind.
        with self.board.lock:
            self.board.wakers.pop(self, None)


app = FastAPI()
board = Board()


@app.get("/messages/{number}")
async def read(number: int, patience: float = 30) -> str:
    try:
        async with asyncio.timeout(patience):
            return await Message(board, number)
    except TimeoutError:
        raise HTTPException(404, "nothing yet") from None


@app.post("/messages")
def post(text: str) -> int:
    """FastAPI runs a plain function on a thread, so this wake comes from outside the loop."""
    return board.post(text)


async def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        serving = wl.spawn(server.serve([listener]))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with httpx.AsyncClient(base_url=url, trust_env=False) as client:
            patient = wl.spawn(client.get("/messages/0"))
            hasty = await client.get("/messages/0", params={"patience": 0.05})
            print("before the post:", hasty.status_code, hasty.text)
            await client.post("/messages", params={"text": "hello"})
            answer = await patient
            print("after the post:", answer.status_code, answer.text)
        server.should_exit = True
        await serving


if __name__ == "__main__":
    wl.run(main())
