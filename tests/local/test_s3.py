"""What the emulator's S3 enforces, as a browser meets it."""

import httpx2

from sinan_core.stores.files.bucket import Bucket
from tests.support.files import PNG, announce, attach, objects, send, stored


def test_a_form_stores_only_what_its_policy_allows(desk):
    resources, form = desk.stack.resources, announce(desk, 5).json()
    url, fields = Bucket(resources.bucket, resources.endpoint).upload_form("uploads/late", "image/png", 5, -1)
    refused = {
        "EntityTooLarge": send(form, b"123456"),
        "EntityTooSmall": send(form, b""),
        "failed: content-type": send(form, b"12345", **{"Content-Type": "text/html"}),
        "failed: key": send(form, b"12345", key="files/elsewhere"),
        "Extra input fields: acl": send(form, b"12345", acl="public-read"),
        "no valid policy": send(form, b"12345", policy=""),
        "Policy expired": send({"url": url, "fields": fields}, b"12345"),
    }
    assert [
        words for words, response in refused.items() if not (response.is_client_error and words in response.text)
    ] == []
    assert objects(desk, "") == []


def test_objects_are_private_and_only_the_allowed_pages_reach_them(make_sinan, catalog_of):
    stack = make_sinan(catalog_of(desk={}), cors_origins=("https://app.example.com",), poll=False)
    stack.model.script("done")
    form, resources = announce(stack, len(PNG)).json(), stack.stack.resources
    assert (send(form, PNG, {"Origin": "https://evil.example.com"}).status_code, objects(stack, "")) == (403, [])
    for origin in (stack.url, stack.url.replace("127.0.0.1", "localhost"), "https://app.example.com"):
        asked = httpx2.options(form["url"], headers={"Origin": origin, "Access-Control-Request-Method": "POST"})
        sent = send(form, PNG, {"Origin": origin})
        assert [(each.is_success, each.headers["access-control-allow-origin"]) for each in (asked, sent)] == [
            (True, origin)
        ] * 2

    attach(stack, stored(form["file_id"]))

    url, bucket = (
        stack.http.get(f"/v1/files/{form['file_id']}").json()["url"],
        Bucket(resources.bucket, resources.endpoint),
    )
    [key] = bucket.keys("")
    assert httpx2.get(url, headers={"Origin": stack.url}).content == PNG
    assert httpx2.get(url.partition("?")[0]).status_code == 403
    assert httpx2.get(url, headers={"Host": "rebound.example.com"}).status_code == 403
    assert "expired" in httpx2.get(bucket.download_url(key, "image/png", "attachment", -1)).text
    assert resources.client("s3").head_object(Bucket=resources.bucket, Key=key)["ContentLength"] == len(PNG)
