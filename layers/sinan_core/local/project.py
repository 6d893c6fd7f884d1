"""Where the files of a starter project are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def project_files() -> Path:
    """The folder that holds template.yaml, config/, functions/ and infra/: in the wheel, or else the checkout."""
    packaged = PACKAGE / "_project"
    return packaged if packaged.is_dir() else PACKAGE.parents[1]
