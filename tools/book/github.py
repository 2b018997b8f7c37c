"""The repository URL in pyproject.toml, and the source, Binder and Colab URLs derived from it."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

PROJECT_ROOT = Path(__file__).resolve().parents[2]
_GITHUB_URL = re.compile(
    r"(?:(?:https?://)?(?:www\.)?github\.com/|git@github\.com:)"
    r"(?P<name>[\w-]+/[\w.-]+?)(?:\.git)?(?:/tree/(?P<ref>[\w.+/-]+?))?/?",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True)
class Repository:
    """A GitHub repository.

    Attributes:
        name: USER/REPO.
        ref: A branch or a tag.
    """

    name: str
    ref: str

    @property
    def requirement(self) -> str:
        """The requirement specifier for pip."""
        return f"git+https://github.com/{self.name}@{self.ref}"

    def get_source_url(self, path: str) -> str:
        return f"https://github.com/{self.name}/blob/{self.ref}/{path}"

    def get_binder_url(self, notebook_path: str) -> str:
        quoted_ref = quote(self.ref, safe="")
        return (
            f"https://mybinder.org/v2/gh/{self.name}/{quoted_ref}?urlpath=lab/tree/{notebook_path}"
        )

    def get_colab_url(self, notebook_path: str) -> str:
        quoted_ref = quote(self.ref, safe="")
        return f"https://colab.research.google.com/github/{self.name}/blob/{quoted_ref}/{notebook_path}"


def parse_repository_url(url: str) -> Repository | None:
    """Parse a GitHub web or clone URL. Returns None if `url` is blank."""
    if not url.strip():
        return None
    match = _GITHUB_URL.fullmatch(url.strip())
    if match is None:
        raise ValueError(
            f"repository={url!r} in pyproject.toml: write https://github.com/USER/REPO, followed "
            "by /tree/REF for a tag or a branch other than main. Colab supports only GitHub."
        )
    return Repository(name=match["name"], ref=match["ref"] or "main")


def load_repository() -> Repository | None:
    """Return the repository set in pyproject.toml, or None if the setting is empty."""
    config = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    return parse_repository_url(config["tool"]["gflowlab"]["repository"])
