"""Uploads and downloads, through both Python clients."""

import json

import pytest

from sinan_core.client import ApiError, ClientError
from sinan_core.testing import call
from tests.support.files import PDF, PNG, PYTHON, inline


def test_files_go_to_the_model_and_come_back_from_a_tool(connect, make_sinan, catalog_of, tmp_path):
    sinan = make_sinan(catalog_of(python=PYTHON, desk={"tools": ["export"]}))
    sinan.model.script(call("export", text="a,b"), "Here.")
    client, path = connect(sinan.url), tmp_path / 'my "résumé".pdf'
    path.write_bytes(PDF)
    parts = [client.upload(path), client.upload(PNG, media_type="image/png"), inline(PNG + b"!")]
    run = client.run("desk", ["Look", *parts])
    assert [each.data for each in sinan.model.requests[0].attachments] == [PDF, PNG, PNG + b"!"]
    described = client.file(parts[0]["file_id"])
    assert (described.name, described.media_type, described.size) == (path.name, "application/pdf", len(PDF))
    assert (client.download(described.file_id), client.download(run.files[0].file_id)) == (PDF, b"a,b")
    with pytest.raises(ApiError) as raised:
        client.upload(b"MZ", name="setup.exe")
    assert raised.value.status == 415


def at_the_bucket(proxy, url, *fates):
    """The API names this address for every file. If it is the proxy's, it answers with each of `fates` in turn."""
    file = {"file_id": "f", "media_type": "image/png", "name": "a.png", "size": 3, "fields": {"policy": "p"}}
    described, left = json.dumps({**file, "url": url, "expires_at": 0}).encode(), iter(fates)
    proxy.alter = lambda request, *_: (*next(left), True) if "/bucket" in request.path else (200, described, True)


@pytest.mark.parametrize("sign_in", [{"token": "secret"}, {"region": "eu-west-1"}], ids=["token", "SigV4"])
def test_the_bucket_gets_no_credentials_and_is_tried_again(connect, proxy, sign_in):
    at_the_bucket(proxy, f"{proxy.url}/bucket?signature=a%2Fb", (503, b""), (204, b""), (200, b"PNG"))
    client = connect(proxy.url, headers={"X-Api-Key": "secret"}, **sign_in).for_user("ada")
    assert (client.upload(PNG, name="a.png"), client.download("f")) == ({"type": "file", "file_id": "f"}, b"PNG")
    to_api, first, second, _, download = proxy.seen
    assert {"authorization", "x-api-key", "x-sinan-user"} <= set(map(str.lower, to_api.headers))
    assert (set(second.headers), set(download.headers)) == ({"Host", "Content-Type", "Content-Length"}, {"Host"})
    assert (first.body, download.path) == (second.body, "/live/bucket?signature=a%2Fb")
    assert second.body.index(b'name="policy"') < second.body.index(PNG)


def test_the_buckets_refusal_is_told_without_its_address(client, proxy):
    refusal = b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code><Message>Request has expired</Message></Error>'
    at_the_bucket(proxy, f"{proxy.url}/bucket?signature=secret", (403, refusal))
    with pytest.raises(ApiError, match=r"^Request has expired \(403 AccessDenied\)$"):
        client.download("f")


def test_a_file_is_not_sent_unencrypted(client, proxy, monkeypatch):
    monkeypatch.setattr("sinan_core.client.signing.is_local", lambda url: False)  # so the proxy stands for a far host
    at_the_bucket(proxy, f"{proxy.url}/bucket")
    with pytest.raises(ClientError, match="never go unencrypted"):
        client.upload(PNG, name="a.png")
    assert len(proxy.seen) == 1
