"""The harness's checks of special values and options, on the GPU's kernels."""

from conformance.testing import parametrize_with_checks


@parametrize_with_checks(checks=["special.*", "*.special", "temperature.*", "mask.*"])
def test_contract(check):
    assert check().ran
