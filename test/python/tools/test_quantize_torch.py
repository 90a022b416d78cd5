"""From PyTorch to int8: the manual's guide, and a dense block through both exporters."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import qnn
from support.float_networks import Inspector, distance, float_products_in_qnn

GUIDE = Path(__file__).resolve().parents[3] / "docs/quantizing.md"


def test_the_guide(tmp_path, monkeypatch, require_module):
    require_module("torch")
    require_module("onnxscript")
    monkeypatch.chdir(tmp_path)
    scope = {}
    exec(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1], scope)
    assert scope["logits"].shape == (5, 10)
    assert distance(scope["logits"], scope["expected"]) < 0.02
    assert float_products_in_qnn("int8.onnx") == []


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_a_dense_block(tmp_path, require_module, dynamo):
    torch = require_module("torch")
    require_module("onnxscript")
    nn = torch.nn

    class DenseLayer(nn.Sequential):
        def __init__(self, width):
            squeeze = [nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, 32, 1, bias=False)]
            grow = [nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 8, 3, padding=1, bias=False)]
            super().__init__(*squeeze, *grow)

        def forward(self, x):
            return torch.cat([x, super().forward(x)], 1)

    torch.manual_seed(0)
    block, images = nn.Sequential(DenseLayer(16), DenseLayer(24)), torch.randn(9, 16, 8, 8)
    block(images * 2 + 1)  # gives the batch norms statistics
    path = tmp_path / "block.onnx"
    torch.onnx.export(block.eval(), (images[:1],), path, input_names=["x"], dynamo=dynamo)

    model = qnn.quantize(path, images[:8])
    onnx.checker.check_model(model, full_check=True)
    graph = Inspector(model)
    assert graph.types.count("Conv") == 4 and graph.types.count("BatchNormalization") == 2
    assert graph.float_products() == [] and float_products_in_qnn(model) == []
    (output,) = qnn.compile(model).run({"x": images[8:].numpy()}).values()
    expected = block(images[8:]).detach().numpy()
    assert distance(output, expected) < 0.02
    step = graph.coding(next(n for n in graph.nodes.values() if n.op_type == "Concat").name)[1]
    assert np.abs(output - expected)[:, 16:].max() < step
