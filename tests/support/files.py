"""Files to attach, tools that read and return them, and a look at what is stored."""

import base64

import httpx2

from sinan_core.stores.files.bucket import Bucket
from sinan_core.testing import call
from tests.support.chatting import say

PNG, PDF = b"\x89PNG\r\n\x1a\n" + bytes(range(256)), b"%PDF-1.7\nan invoice"
TOOLS = ["measure", "inventory", "export", "lookup", "refund"]
PYTHON = """
@sinan.register_tool(idempotent=True)
async def measure(file_id: str):
    file = await sinan.current_run().read_file(file_id)
    return f"{file.name} has {len(file.data)} bytes"

@sinan.register_tool(idempotent=True)
def inventory():
    run = sinan.current_run()
    return ", ".join(f"{each.name}={len(run.read_file_sync(each.file_id).data)}" for each in run.files_sync())

@sinan.register_tool(idempotent=True)
async def export(text: str, name: str = "report.csv"):
    return ["Exported.", sinan.File(text.encode(), name=name)]
"""


def text(words):
    return {"type": "text", "text": words}


def inline(data=PNG, media_type="image/png", name="cat.png"):
    return {"type": "file", "media_type": media_type, "data": base64.b64encode(data).decode(), "name": name}


def stored(file_id):
    return {"type": "file", "file_id": file_id}


def announce(stack, size, media_type="image/png", name="cat.png"):
    return stack.http.post("/v1/files", json={"media_type": media_type, "size": size, "name": name})


def send(form, data, headers=None, **fields):
    return httpx2.post(form["url"], data=form["fields"] | fields, files={"file": data}, headers=headers)


def upload(stack, data=PNG, media_type="image/png", name="cat.png"):
    form = announce(stack, len(data), media_type, name).raise_for_status().json()
    assert send(form, data).status_code == 204
    return stored(form["file_id"])


def download(stack, file_id):
    return httpx2.get(stack.http.get(f"/v1/files/{file_id}").raise_for_status().json()["url"])


def attach(stack, *parts, session="s", **body):
    """The ids of the message's files, once its turn has ended."""
    say(stack, list(parts), session_id=session, **body)
    return [file["file_id"] for file in turns(stack, session)[-1]["files"]]


def turns(stack, session="s"):
    return stack.http.get(f"/v1/sessions/{session}/turns").json()["turns"]


def objects(stack, prefix="files/"):
    """For each object, whether it is there to stay, and not for a lifecycle rule to remove within a day."""
    resources = stack.stack.resources
    s3, keys = resources.client("s3"), Bucket(resources.bucket, resources.endpoint).keys(prefix)
    return sorted(not s3.get_object_tagging(Bucket=resources.bucket, Key=key)["TagSet"] for key in keys)


def rule(request):
    """Measures the message's files, and exports what it has found."""
    results = [result.output for result in request.tool_results]
    if not results:
        return [call("measure", file_id=each) for each in request.attached_files]
    if len(results) == len(request.attached_files):
        return [call("export", text="\n".join(results)), call("refund", order="1")]
    return f"saw {[len(each.data) for each in request.attachments]}"
