"""Runs that wait, stopped at every call that they make."""

import itertools

import pytest

from sinan_core.client import Decision
from sinan_core.testing.faults import FAULT_KINDS
from tests.support import agency
from tests.support.fault_sweep import sweep

pytestmark = pytest.mark.slow

RETRYING = {"model_retry": {"backoff": {"initial_delay": 0}}}


@pytest.mark.parametrize(("kind", "door"), list(itertools.product(FAULT_KINDS, ("sqs", "http"))))
def test_a_step_a_question_a_long_sleep_a_signal_and_a_step(make_sinan, catalog_of, effects, kind, door):
    stack = make_sinan(agency.catalog(catalog_of, desk=RETRYING), poll=False)
    stack.model.rule = agency.rule

    def check(http, run_id, city, effects):
        agency.check_booking(stack.get(run_id), city, effects)

    sweep(stack, kind, door, "desk", check, effects, "book {}", answer=lambda _: "Tue", signals={"paid": "receipt 7"})


@pytest.mark.parametrize(("kind", "door"), list(itertools.product(FAULT_KINDS, ("sqs", "http"))))
def test_a_detached_approval_with_an_edit_while_the_customer_chats(make_sinan, catalog_of, effects, kind, door):
    stack = make_sinan(agency.catalog(catalog_of, desk=RETRYING), poll=False)
    stack.model.rule = agency.rule
    customer, manager = stack.as_caller("key:web").for_user("ada", "acme"), stack.as_user("mia", "acme", ["manager"])

    def check(http, run_id, order, effects):
        agency.check_detached_refund(customer, customer.get(run_id), order, effects)
        assert list(manager.approvals()) == []

    seen = set()

    def lower(approval):
        if approval.id not in seen:  # after that, a decision may be on its way
            assert [each.id for each in manager.approvals()] == [approval.id]
            seen.add(approval.id)
        return Decision(approval.id, True, arguments={**approval.arguments, "amount": 60})

    options = {"decide": lower, "approver": manager, "meanwhile": ["hello", "again"]}
    sweep(customer, kind, door, "desk", check, effects, "repay_later {} 500", **options)
