"""How a build handles each documented service error."""

import itertools
import socket

import pytest
from support.services import KEY

from inshuman.schemas.errors import PartialResultError


@pytest.fixture
def server(request, inputs):
    server = request.getfixturevalue(request.param)
    server.options["people"] = inputs.people / "p0.png"
    return server


def list_cases(**by_service):
    return [(name, *case) for name, service_cases in by_service.items() for case in service_cases]


@pytest.mark.parametrize(
    ("server", "fault", "wait"),
    list_cases(
        gemini=[("per minute", 0.4), ("500", 0), ("504", 0), ("malformed error", 0)],
        openai=[("per minute", 0.4), ("retry after", 1), ("500", 0)],
    ),
    indirect=["server"],
)
def test_a_transient_failure_is_retried_after_the_requested_delay_and_costs_nothing(server, fault, wait):
    result = server.build(fault)
    (_, failed_at), (_, retried_at) = server.events
    assert retried_at - failed_at >= wait
    assert result.accepted["forward"] == 1
    assert result.calls == 1
    assert result.spent_usd == pytest.approx(server.usd)


@pytest.mark.parametrize("server", ["gemini"], indirect=True)
@pytest.mark.parametrize("fault", ["time-out", "dropped"])
def test_a_call_whose_outcome_is_unknown_counts_as_spent(server, fault):
    result = server.build(fault, service={"timeout_seconds": 2})
    assert result.accepted["forward"] == 1
    assert result.calls == 2
    assert len(server.bills) == 2
    assert result.spent_usd > server.billed


@pytest.mark.parametrize(
    ("server", "fault", "expected_text"),
    list_cases(
        gemini=[("blocked", "PROHIBITED_CONTENT"), ("IMAGE_SAFETY", "IMAGE_SAFETY")],
        openai=[("blocked", "moderation_blocked"), ("blocked with 200", "moderation_blocked")],
    ),
    indirect=["server"],
)
def test_a_refusal_is_recorded_and_never_retried(server, fault, expected_text):
    for result in (server.build(fault, attempts=3), server.build(attempts=3)):
        (lost,) = result.lost
        assert expected_text in lost.reason
        assert lost.person == "p0.png"
        assert len(server.events) == 1
    assert result.store_spent_usd >= server.billed


@pytest.mark.parametrize(
    ("server", "fault", "expected_text"),
    list_cases(
        gemini=[
            *(("NO_IMAGE", "NO_IMAGE"), ("SOMETHING_NEW", "SOMETHING_NEW"), ("text only", "no image")),
            *(("drafts only", "no image"), ("undecodable", "undecodable"), ("truncated json", "unreadable")),
            ("one pixel", "no photograph"),
        ],
        openai=[("NO_IMAGE", "no image")],
    ),
    indirect=["server"],
)
def test_a_paid_reply_without_an_image_consumes_one_attempt(server, fault, expected_text):
    result = server.build(fault)
    assert expected_text in result.lost[0].reason
    assert result.spent_usd >= server.billed - 1e-9
    assert server.build().calls == 0
    assert server.build("blocked", attempts=2).calls == 1


@pytest.mark.parametrize(
    ("name", "fault", "expected_text"),
    list_cases(
        gemini=[
            *(("no credit", "credit is spent"), ("no billing", "billing"), ("forbidden", "suspended")),
            ("PUP_LIMITED_DISABLED", "restricted"),
        ],
        openai=[("no credit", "credit is spent")],
    ),
)
def test_an_account_error_stops_the_build_immediately_and_publishes_its_pairs(request, name, fault, expected_text):
    server = request.getfixturevalue(name)
    with pytest.raises(PartialResultError, match=expected_text) as raised:
        server.build("ok", fault, concurrency=1)
    assert KEY not in str(raised.value)
    assert len(server.events) == 2
    assert raised.value.result.version == "v1"
    assert raised.value.result.remaining_calls >= 2


@pytest.mark.parametrize("name", ["gemini", "openai"])
def test_an_invalid_key_is_reported_by_its_variable_and_never_by_its_value(request, name, monkeypatch):
    server = request.getfixturevalue(name)
    monkeypatch.setenv(f"{name.upper()}_API_KEY", "wrong-secret")
    with pytest.raises(PartialResultError, match=f"{name.upper()}_API_KEY") as raised:
        server.build(concurrency=1)
    assert "wrong-secret" not in str(raised.value) + raised.value.result.model_dump_json()
    assert len(server.paths) == 1
    assert raised.value.result.spent_usd == 0


@pytest.mark.parametrize(
    ("name", "fault", "expected_text"),
    list_cases(
        gemini=[("free tier", "free tier"), ("zero limit", "free tier"), ("monthly cap", "monthly spending cap")],
        openai=[("zero limit", "free tier"), ("monthly cap", "monthly cap")],
    ),
)
def test_a_quota_that_waiting_does_not_clear_fails_the_build_and_is_named(request, inputs, name, fault, expected_text):
    server = request.getfixturevalue(name)
    with pytest.raises(PartialResultError, match=expected_text):
        server.build(fault, people=inputs.people / "p0.png")
    assert len(server.events) == 1


@pytest.mark.parametrize("server", ["openai"], indirect=True)
def test_one_400_that_mentions_the_model_does_not_stop_the_build(server):
    result = server.build("bad request", "NO_IMAGE", scenes_per_person=2, concurrency=1)
    assert result.stopped is None
    assert len(server.events) == 2


def test_the_daily_quota_ends_the_run_without_failing_it(gemini):
    result = gemini.build("ok", "per day", concurrency=1)
    assert "midnight Pacific" in result.stopped
    assert len(gemini.events) == 2
    assert result.remaining_calls == 3


@pytest.mark.parametrize("server", ["gemini"], indirect=True)
@pytest.mark.parametrize("fault", ["503", "bad request"])
def test_a_job_that_failed_unbilled_is_retried_by_the_next_run(server, fault):
    server.script = itertools.repeat(fault)
    with pytest.raises(PartialResultError, match="No call was answered") as raised:
        server.build()
    assert len(server.events) == (5 if fault == "503" else 1)
    assert raised.value.result.spent_usd == 0
    assert server.build("ok").accepted["forward"] == 1


def test_a_server_that_is_down_stops_the_build_and_costs_nothing(gemini):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(PartialResultError, match="in a row failed") as raised:
            gemini.build(endpoint=f"http://127.0.0.1:{closed.getsockname()[1]}", scenes_per_person=3)
    assert raised.value.result.store_spent_usd == 0


def test_with_many_faults_the_build_completes_and_each_lost_pair_has_its_reason(gemini):
    faults = ["per minute", "NO_IMAGE", "503", "undecodable", "dropped"]
    result = gemini.build(*itertools.chain(*((fault, "ok") for fault in faults)), scenes_per_person=2)
    assert result.accepted["forward"] == 6
    assert len(result.lost) == 2
    assert result.remaining_calls == 0
    assert all(lost.reason for lost in result.lost)
    assert result.spent_usd >= gemini.billed


def test_concurrency_is_reached_and_is_reduced_after_a_429(gemini):
    gemini.latency = 1
    no_images = ["NO_IMAGE"] * 12
    gemini.build(*no_images, scenes_per_person=3, concurrency=8)  # one call for each photo, then the other eight
    assert gemini.peak == 8
    gemini.bills.clear()
    gemini.build(*["per minute"] * 8, *no_images, scenes_per_person=2, concurrency=8, seed=1)
    first = min(bill.ended for bill in gemini.bills)
    assert len(gemini.bills) == 8
    assert sum(bill.started < first for bill in gemini.bills) <= 4
