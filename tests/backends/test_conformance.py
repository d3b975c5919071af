"""The whole contract, on each back end and path."""

from conformance.testing import parametrize_with_checks


def pytest_generate_tests(metafunc):
    metafunc.parametrize(*parametrize_with_checks(backends=metafunc.config.backends).args)


def test_contract(check):
    assert check().ran
