import importlib.util

import pytest
from support import ROOT, run_script

MISSING = [name for name in ("fastapi", "uvicorn", "httpx") if not importlib.util.find_spec(name)]


@pytest.mark.skipif(bool(MISSING), reason=f"the example needs {', '.join(MISSING)}")
def test_a_long_poll_times_out_or_is_woken_by_a_post():
    path = str(ROOT / "examples" / "web_app.py")
    output = run_script(f"import runpy; runpy.run_path({path!r}, run_name='__main__')")
    assert output.splitlines() == [
        'before the post: 404 {"detail":"nothing yet"}',
        'after the post: 200 "hello"',
    ]
