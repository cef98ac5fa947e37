import sys

import pytest

from checkers.conformance import harness

TOURS = {}


@pytest.fixture(scope="module", autouse=True)
def _fastapi_forgets_its_apps():
    """Its caches would keep the tasks of thousands of runs, and each later `asyncio.run` goes through them all."""
    yield
    models = sys.modules.get("fastapi.dependencies.models")
    for each in vars(models).values() if models else ():
        if hasattr(each, "cache_clear"):
            each.cache_clear()


@pytest.fixture
def shared_tour(monkeypatch):
    """Plan once for participants that offer the same. Only for the spec as it is: no fault, fix or waiver."""
    plan = harness.tour

    def tour(model):
        binding = model.binding
        assert not binding.waived
        key = (
            type(binding),
            model.control,
            repr(binding.requests),
            binding.has_layout,
            *sorted(getattr(binding, "used", ())),
        )
        if key not in TOURS:
            TOURS[key] = plan(model)
        return TOURS[key]

    monkeypatch.setattr(harness, "tour", tour)
