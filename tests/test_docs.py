"""The examples in the docs work."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["README.md", "docs/extending.md"])
def test_python_examples_run(page, device, tmp_path, monkeypatch):
    monkeypatch.setattr("minigrad.cuda.is_available", lambda: device == "cuda")
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    assert "step" in runpy.run_path(str(tmp_path / "page.py"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
