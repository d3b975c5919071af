"""Generated code must never read or write outside its arrays, whatever it is given."""

import platform

import pytest
from hypothesis import given, settings

import unisoftmax
from conformance import run
from tests.fresh import forget_calls
from tests.random_calls import Call, guard_results, recipes
from unisoftmax._kernels import cpu
from unisoftmax._kernels.cpu import plan, target

HOST = target.host()
BUILDS = {
    "host": HOST,
    # Wider vectors than the processor has, which LLVM splits: AVX-512's loops on any machine.
    "512 bits": HOST._replace(vector_bits=512),
    **{name: target.BUILDS[name] for name in target.runnable_builds() if name != "avx512"},
}


@pytest.fixture(params=BUILDS)
def build(request, monkeypatch):
    monkeypatch.setattr(target, "host", lambda: BUILDS[request.param])
    guard_results(monkeypatch)
    forget_calls()
    yield
    forget_calls()


@pytest.mark.usefixtures("build")
def test_fused_and_portable_meet_the_oracle(request, monkeypatch):
    cases = request.config.getoption("cases") or 160
    calls_a_recipe = 4 if cases < 1000 else 125

    @settings(max_examples=cases // calls_a_recipe)
    @given(recipes)
    def check(recipe):
        for number in range(calls_a_recipe):
            # Every other call takes the kernels that are otherwise kept for large arrays.
            monkeypatch.setattr(cpu, "_FEW_SLICES", 1024 * (number % 2))
            monkeypatch.setattr(plan, "_PIPELINED_ENTRIES", 2**16 * (number % 2))
            monkeypatch.setattr(plan, "_NEAR_BYTES", 2**22 * (number % 2))
            most_entries = 3000 if number % 4 else 90_000 if number % 16 == 0 else 20_000
            with unisoftmax.portable():
                Call(recipe, number, most_entries).check(fused=False)
            Call(recipe, number, most_entries).check(fused=True)

    check()


def test_x86_runs_its_narrowest_build():
    assert ("sse2" in BUILDS) == (platform.machine() in ("x86_64", "AMD64"))


def test_the_kernels_for_large_arrays_keep_the_contract_on_small_ones(monkeypatch):
    monkeypatch.setattr(cpu, "_FEW_SLICES", 0)
    monkeypatch.setattr(plan, "_PIPELINED_ENTRIES", 0)
    forget_calls()
    checks = ["accuracy.short*", "accuracy.columns", "axes.*", "*.special", "special.*", "out.*"]
    records = [r for r in run("unisoftmax", ["numpy"], checks=checks) if r.path == "fused"]
    forget_calls()
    assert len(records) > 15
    assert [record.detail for record in records if record.failed] == []
