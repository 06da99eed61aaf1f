"""A service obeys only a sound request, in a file that nobody else can write or read."""

import os
import signal
from pathlib import Path

import pytest
from lacks import EMULATOR, needs_file_modes

from wakeloop.attach import protocol
from wakeloop.attach.answer import write_answer
from wakeloop.attach.protocol import HEADING, PATHS, Request

SOUND = Request(9e9).encode()


@pytest.fixture
def path():
    """Where this process looks for a request."""
    path = Path(f"{PATHS[0]}{os.getpid()}")
    yield path
    path.unlink(missing_ok=True)


def answer_requests():
    protocol.answer_requests(write_answer)


def write(path, content, mode=0o600):
    path.write_bytes(content)
    path.chmod(mode)


def test_a_sound_request_is_answered_once(path):
    write(path, SOUND)
    answer_requests()
    answer_requests()
    assert path.read_bytes().count(b'{"report": ') == 1


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"print('code')\n",
        HEADING + b"\xff\n",
        HEADING + b"never 0 1\n",
        HEADING + b"9e9 0 1 more\n",
        b"9e9 0 1\n",
        Request(1).encode(),
        Request(float("nan")).encode(),
        Request(9e99, seconds=1e9).encode(),
        Request(9e99, seconds=1, limit="all").encode(),
        SOUND + bytes(2 << 20),
    ],
    ids=lambda content: repr(content[:50]),
)
def test_a_malformed_stale_or_huge_request_is_dropped(path, content):
    write(path, content)
    answer_requests()
    assert path.read_bytes() == content


@needs_file_modes
@pytest.mark.parametrize("flaw", ["writable", "readable", "owner", "symlink", "hard link"])
def test_a_file_that_another_user_could_reach_is_not_touched(path, flaw, request):
    target = path.with_name(f"{path.name}-target") if "link" in flaw else path
    request.addfinalizer(target.unlink)
    write(target, SOUND, {"writable": 0o602, "readable": 0o640}.get(flaw, 0o600))
    if flaw == "owner":
        if os.geteuid():
            pytest.skip("only root can give a file away")
        if EMULATOR:
            pytest.skip("the emulator's namespace has no second user")
        os.chown(path, 54321, -1)
    elif "link" in flaw:
        (path.symlink_to if flaw == "symlink" else path.hardlink_to)(target)
    signal.raise_signal(signal.SIGURG)  # The C handler has its own copy of the rule.
    answer_requests()
    assert target.read_bytes() == SOUND


@needs_file_modes
def test_a_pipe_in_place_of_the_file_holds_nothing_up(path):
    os.mkfifo(path, 0o600)
    pipe = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    os.write(pipe, SOUND)
    signal.raise_signal(signal.SIGURG)
    answer_requests()
    assert os.read(pipe, 4096) == SOUND
    os.close(pipe)


def test_an_error_in_answering_is_told_without_its_message(path):
    def fail(file, request):
        raise KeyError("a secret")

    write(path, SOUND)
    protocol.answer_requests(fail)
    assert path.read_bytes().endswith(b'{"error": "could not answer: KeyError"}\n')
