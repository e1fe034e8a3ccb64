import pytest

from inshuman.schemas.config import load_settings
from inshuman.schemas.errors import UsageError

CANONICAL_CONFIG = "preset: lite\ntest_fraction: 0.1\ngates:\n  identity: 0.6\n"


@pytest.fixture
def load_config(tmp_path):
    def load_text(text, **options):
        (tmp_path / "c.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_settings(tmp_path / "c.yaml", **options)

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CANONICAL_CONFIG.replace("\n", "\r\n"),
        CANONICAL_CONFIG.encode("utf-16"),
        CANONICAL_CONFIG.replace("  ", "\t"),
        CANONICAL_CONFIG.replace("preset: lite", "Preset: Lite").replace("test_fraction", "test-fraction"),
        CANONICAL_CONFIG.replace("0.1", "'1e-1'") + "ingest:\nbudget:\n",
    ],
)
def test_formatting_variants_parse_like_the_canonical_config(load_config, text):
    assert load_config(text) == load_config(CANONICAL_CONFIG)


def test_options_override_the_file_key_by_key(load_config):
    settings = load_config(CANONICAL_CONFIG, preset=None, test_fraction=0, gates={"erasure": 0.7})
    assert settings.preset == "lite"
    assert settings.test_fraction == 0
    assert settings.gates.identity == 0.6
    assert settings.gates.erasure == 0.7


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("budgte: 5", "did you mean budget"),
        ("gates:\n  identiy: 1", "did you mean gates.identity"),
        ("budget: 5\nBudget: 500", "line 2: budget is set twice"),
        ("budget: yes", "budget cannot be True"),
        ("budget: .nan", "budget cannot be"),
        ("budget: 1,000", "budget cannot be '1,000'"),
        ("budget: 1:30", "budget cannot be '1:30'"),
        ("budget:5", "a space after each colon"),
        ("gates: 0.5", "gates is a section"),
        ("a: [1", "line 1"),
    ],
)
def test_an_invalid_config_error_names_the_cause(load_config, text, expected):
    with pytest.raises(UsageError, match=expected):
        load_config(text)


def test_a_leading_zero_does_not_make_a_number_octal(load_config):
    assert load_config("budget: 010").budget == 10


def test_anchors_and_merge_keys_are_expanded(load_config):
    settings = load_config("sampling: &shared {steps: &count 7}\ntraining: {<<: *shared, rank: *count}")
    assert settings.sampling.steps == 7
    assert settings.training.steps == 7
    assert settings.training.rank == 7


def create_alias_chain(template, length):
    lines = (f"a{index + 1}: &a{index + 1} {template.replace('@', f'*a{index}')}" for index in range(length))
    return "\n".join(["a0: &a0 {key: value}", *lines])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(
            "budget: " + "\n".join(f"\n{' ' * depth}a:" for depth in range(1, 600)), "nested more than 20", id="deep"
        ),
        pytest.param("budget: " + "[" * 21 + "]" * 21, "nested more than 20", id="just too deep"),
        pytest.param("gates: &self {identity: *self}", "nested more than 20", id="cycle"),
        pytest.param(create_alias_chain("{key: @}", 30), "nested more than 20", id="deep through aliases"),
        pytest.param(create_alias_chain("[@, @, @, @, @, @, @, @, @]", 9), "aliases expand", id="lists"),
        pytest.param(create_alias_chain("{<<: [@, @, @, @, @, @]}", 7), "aliases expand", id="merge keys"),
        pytest.param(f"model: &a {'x' * 10**4}\nbudget: [{'*a,' * 100}]", "aliases expand", id="long scalar"),
        pytest.param("#" * (2**18 + 1), r"limit of 0\.25 MB", id="large"),
        ("? [a]\n: 1", "line 1: a key must be"),
        ("batch: !!bool maybe", "not a YAML file"),
        ('model: "\\UFFFFFFFF"', "c.yaml"),
        ("gates: !!map [a]", "expected a mapping"),
    ],
)
def test_a_config_past_a_limit_or_malformed_is_refused(load_config, text, expected):
    with pytest.raises(UsageError, match=expected):
        load_config(text)
