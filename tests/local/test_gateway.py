"""What the local gateway tells the app about the caller."""

import json

import httpx2
import pytest
from starlette.datastructures import Headers
from starlette.responses import JSONResponse

from sinan_core.clock import REAL_CLOCK
from sinan_core.local.gateway import Gateway


async def echo_headers(scope, receive, send):
    await JSONResponse(dict(Headers(scope=scope)))(scope, receive, send)


async def ask(**sent):
    headers = {f"X-Sinan-{name}": text.encode() if isinstance(text, str) else text for name, text in sent.items()}
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(Gateway(echo_headers, 10, REAL_CLOCK))) as http:
        return await http.get("http://127.0.0.1/", headers=headers)


def authorizer(response):
    return json.loads(response.json()["x-amzn-request-context"])["authorizer"]


@pytest.mark.parametrize(
    ("sent", "claims"),
    [
        ({}, {"sub": "ada"}),
        ({"claims": "{}"}, {"sub": "ada"}),
        ({"claims": '{"name": "Zoë 李", "groups": ["a"]}'}, {"sub": "ada", "name": "Zoë 李", "groups": ["a"]}),
        ({"claims": '{"sub": "other"}'}, {"sub": "other"}),
    ],
)
async def test_a_token_caller_has_claims_as_one_json_string(sent, claims):
    told = authorizer(await ask(caller="jwt:ada", **sent))
    assert (told["caller"], json.loads(told["claims"])) == ("jwt:ada", claims)


async def test_other_callers_have_no_claims():
    assert [authorizer(await ask()), authorizer(await ask(caller="key:ci"))] == [
        {"caller": "local"},
        {"caller": "key:ci"},
    ]


async def test_only_the_users_header_reaches_the_app():
    passed = (await ask(caller="jwt:ada", claims="{}", user="u-1")).json()
    assert {name: text for name, text in passed.items() if name.startswith("x-sinan")} == {"x-sinan-user": "u-1"}


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        *(
            ({"caller": "jwt:ada", "claims": text}, "X-Sinan-Claims is not a JSON object")
            for text in ("", "{", "[]", "null", '"a"', '{"a": NaN}', '{"a": 1e999}', "[" * 100_000)
        ),
        ({"caller": "jwt:ada", "claims": b'{"a": "\xe9"}'}, "X-Sinan-Claims is not UTF-8."),
        ({"caller": b"\xe9"}, "X-Sinan-Caller is not UTF-8."),
        ({"caller": "key:ci", "claims": "{}"}, "send X-Sinan-Caller: jwt:NAME"),
        ({"claims": "{}"}, "send X-Sinan-Caller: jwt:NAME"),
    ],
)
async def test_a_mistake_in_the_headers_is_explained(sent, message):
    response = await ask(**sent)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "bad_request")
    assert message in response.json()["error"]["message"]


def test_a_browser_on_a_listed_origin_may_send_the_headers(make_sinan, config):
    origin, names = "http://localhost:3000", "authorization,x-sinan-caller,x-sinan-claims,x-sinan-user"
    asked = {"Origin": origin, "Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": names}

    response = make_sinan(config, cors_origins=(origin,)).http.options("/v1/agents/desk/runs", headers=asked)

    assert (response.status_code, response.headers["Access-Control-Allow-Headers"]) == (200, names)
