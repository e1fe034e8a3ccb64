"""Licence metadata of the package's dependencies and of the dataset card."""

import tomllib
from pathlib import Path

import pytest
from huggingface_hub import DatasetCard
from packaging.requirements import Requirement

import inshuman


@pytest.mark.parametrize(
    ("name", "busl_version"), [("lakefs", "0.17.0"), ("lakefs", "1.0"), ("lakefs-sdk", "1.87.0"), ("lakefs-sdk", "2.0")]
)
def test_the_declared_requirements_exclude_busl_releases(name, busl_version):
    project = tomllib.loads(Path(inshuman.__file__).with_name("pyproject.toml").read_text())["project"]
    specifiers = {requirement.name: requirement.specifier for requirement in map(Requirement, project["dependencies"])}
    assert busl_version not in specifiers[name]


def test_the_cards_license_link_is_within_the_hubs_specification(inputs, tmp_path):
    """The field is optional; its value is a URL, or LICENSE or LICENSE.md in the repository."""
    inshuman.export(tmp_path, store=inputs.store)
    link = DatasetCard.load(tmp_path / "README.md").data.get("license_link")
    assert link in (None, *(path.name for path in tmp_path.glob("LICENSE*"))) or link.startswith("https://")
