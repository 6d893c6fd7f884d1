"""The model's key in Secrets Manager."""

import uuid

import pytest

from sinan_core.testing import AwsError


@pytest.fixture
def stack(make_sinan, catalog_of):
    stack = make_sinan(catalog_of(desk={}), model_secret=uuid.uuid4().hex)
    stack.model.rule = lambda request: request.headers["authorization"]
    return stack


def store(stack, key, operation="create_secret", name="Name"):
    secrets = stack.stack.resources.client("secretsmanager")
    getattr(secrets, operation)(SecretString=key, **{name: stack.stack.settings.model_secret})


def throttle(times):
    left = iter(range(times, 0, -1))

    def interceptor(made, proceed):
        if made.service == "secretsmanager" and next(left, 0):
            raise AwsError("ThrottlingException")
        return proceed()

    return interceptor


def test_the_key_follows_a_rotation(stack):
    assert stack.run("desk", "hi").error_kind == "provider_auth"
    store(stack, "first\r\n")
    assert stack.run("desk", "hi").response == "Bearer first"

    store(stack, "second", "put_secret_value", "SecretId")
    stack.clock.skip(300)

    assert stack.run("desk", "hi").response == "Bearer second"


@pytest.mark.parametrize("times", [2, 8])
def test_a_job_outlasts_throttling(stack, times):
    store(stack, "key")

    with stack.emulator.intercept(throttle(times)):
        assert stack.job("desk", "hi").response == "Bearer key"


def test_the_last_good_key_is_used_while_the_service_is_down(stack):
    store(stack, "key")
    stack.run("desk", "hi")
    stack.clock.skip(300)

    with stack.emulator.intercept(throttle(1000)):
        assert stack.run("desk", "hi").response == "Bearer key"
