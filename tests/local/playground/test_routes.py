"""What the playground serves, without a browser."""

import httpx2
import pytest
from starlette.responses import Response

from sinan_core.local.playground.markdown import MAX_CHARS


@pytest.fixture
async def http(front):
    transport = httpx2.ASGITransport(front(Response("the API")))
    async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        yield client


async def test_only_the_pages_own_files_are_served_and_only_its_own_scripts_may_run(http):
    policy = (await http.get("/")).headers["content-security-policy"].split("; ")
    assert {"default-src 'none'", "script-src 'self'", "trusted-types 'none'"} <= set(policy)
    assert "img-src 'self' blob: http://127.0.0.1:* http://localhost:*" in policy
    assert (await http.get("/_playground/app.js")).headers["content-type"].startswith("text/javascript")
    for path in ("/_playground/markdown.py", "/_playground/%2e%2e/gateway.py", "/v1/agents"):
        assert (await http.get(path)).text == "the API"


async def test_markdown_comes_as_trees_and_a_text_that_is_too_long_as_it_was_written(http):
    long = "*a* " * MAX_CHARS
    trees = (await http.post("/_playground/markdown", json=["<b>*a*", "", long])).json()
    emphasis = {"tag": "em", "attrs": {}, "children": ["a"]}
    assert trees == [
        [{"tag": "p", "attrs": {}, "children": ["<b>", emphasis]}],
        [],
        [{"tag": "p", "attrs": {}, "children": [long]}],
    ]


@pytest.mark.parametrize(
    ("body", "status_code"), [(b"{", 422), (b'"text"', 422), (b"[1]", 422), (b" " * 7_000_000, 413)], ids=range(4)
)
async def test_a_body_that_is_no_list_of_texts_is_refused(http, body, status_code):
    assert (await http.post("/_playground/markdown", content=body)).status_code == status_code
