import pytest


@pytest.fixture(autouse=True)
def stock_tools(require_module):
    require_module("mlir")
