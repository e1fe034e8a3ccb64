"""Another seed, model or generator pays again for the same photos, after a notice."""

import pytest


@pytest.fixture
def flags(gemini, inputs):
    gemini.build(people=inputs.people / "p0.png")
    return {name: value for name, value in gemini.options.items() if name != "service"} | {
        "people": inputs.people / "p0.png"
    }


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"seed": 1}, "--seed was 0 and is 1: 1 call, about $0.14"), ({"model": "gemini-nano-banana-2.1"}, "--model was")],
)
def test_a_terminal_prompts_for_confirmation_before_the_first_call(cli, gemini, flags, monkeypatch, change, expected):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: False)
    declined = cli("build", **flags | change)
    assert expected in declined.err
    assert declined.status == 1
    assert len(gemini.bills) == 1
    assert expected in cli("build", "--dry-run", **flags | change).out
    assert cli("build", "--yes", **flags | change).status == 0
    assert len(gemini.bills) == 2


def test_without_a_terminal_the_notice_is_logged_and_the_build_continues(gemini, flags, caplog):
    result = gemini.build(seed=1, people=flags["people"])
    assert "pays again" in caplog.text
    assert result.calls == 1
    assert gemini.build(seed=1, scenes_per_person=1, people=flags["people"]).notice is None
