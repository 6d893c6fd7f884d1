import base64
import csv
import hashlib
import re
import tomllib
import zipfile

import pytest

from sinan_core.cli import init, main
from tests.support.cloudformation import ROOT


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stack_name(project):
    return tomllib.loads((project / "samconfig.toml").read_text())["default"]["global"]["parameters"]["stack_name"]


def test_a_project_holds_the_files_of_this_repository(tmp_path):
    assert main(["init", str(tmp_path / "new" / "shop")]) == 0
    files = contents(tmp_path / "new" / "shop")
    for name in ("template.yaml", "config/agents.yaml", "functions/api/run.sh", "infra/build.py", ".gitignore"):
        assert files[name] == (ROOT / name).read_bytes()
    assert files["tests/test_agents.py"] == (ROOT / "infra/starter/tests/test_agents.py").read_bytes()
    assert [name for name in files if "__pycache__" in name or "starter" in name] == []


def test_the_project_carries_a_sound_wheel_of_the_package(tmp_path):
    init.run(tmp_path)
    path = tmp_path / (tmp_path / "requirements.txt").read_text().split("[")[0]
    with zipfile.ZipFile(path) as wheel:
        files = {name: wheel.read(name) for name in wheel.namelist()}
    [record] = [name for name in files if name.endswith("/RECORD")]
    rows = csv.reader(files.pop(record).decode().splitlines())
    assert {name: base64.urlsafe_b64decode(digest[7:] + "=") for name, digest, _ in rows if digest} == {
        name: hashlib.sha256(content).digest() for name, content in files.items()
    }
    assert files["sinan_core/settings.py"] == (ROOT / "layers/sinan_core/settings.py").read_bytes()


@pytest.mark.parametrize("obstacle", ["template.yaml", "config/agents.yaml", "infra"])
def test_nothing_is_written_when_anything_is_in_the_way(tmp_path, capsys, obstacle):
    (tmp_path / obstacle).parent.mkdir(exist_ok=True)
    (tmp_path / obstacle).write_text("mine")
    assert main(["init", str(tmp_path)]) == 1
    assert f"would overwrite {tmp_path / obstacle}." in capsys.readouterr().err
    assert contents(tmp_path) == {obstacle: b"mine"}


def test_other_files_in_the_folder_are_kept(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert init.run(tmp_path) == 0
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_each_folder_name_gives_its_own_valid_stack_name(tmp_path):
    folders = ["help-desk", 'Help "Desk"', "客服", "支持", "7eleven", "x" * 90]
    for folder in folders:
        init.run(tmp_path / folder)
    names = [stack_name(tmp_path / folder) for folder in folders]
    assert names[0] == "help-desk"
    assert len(set(names)) == len(folders)
    assert [name for name in names if not re.fullmatch("[a-z][a-z0-9-]{0,45}", name)] == []
