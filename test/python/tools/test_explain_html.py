"""The page of `qnn explain --html`, in a real browser."""

import html
import json
import re
import subprocess

import numpy as np
import onnx

import qnn
from qnn._cli import main
from support.float_networks import residual_network, samples

NAME = "</title></script><img src=x onerror=\"document.title='run'\">&amp; 层"

# Opens the page in a frame, clicks as a user would, and leaves what it saw in its own body.
DRIVER = """<meta charset="utf-8"><pre></pre><iframe src="page.html"></iframe><script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const names = () => all("tbody .name").map((cell) => cell.textContent);
  const sortedBy = (title) => {
    all("th button").find((button) => button.textContent === title).click();
    return names();
  };
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    names: names(),
    foreign: all("img, link, [src], a:not([href^='#'])").length,
    tips: all("#time title").map((tip) => tip.textContent),
    dots: all("#noise circle").map((dot) => dot.getBoundingClientRect().top),
    bars: all("#time rect").map((bar) => bar.getBBox().height),
    sorted: [sortedBy("dB alone"), sortedBy("dB alone"), sortedBy("#")],
  });
};
</script>"""


def test_the_page_plots_sorts_and_keeps_names_as_text(tmp_path, monkeypatch, require_tool):
    browser = require_tool("chromium", "chromium-browser", "google-chrome")
    monkeypatch.chdir(tmp_path)
    net = residual_network()
    net.nodes[0].name = NAME
    onnx.save(net.model(), "float.onnx")
    onnx.save(qnn.quantize(net.model(), samples()), "<b>.onnx")
    np.savez("data.npz", **samples(1)[0])
    command = "explain <b>.onnx --float float.onnx --inputs data.npz --html page.html --json r.json"
    assert main(command.split()) == 0
    report = json.loads((tmp_path / "r.json").read_text())
    (tmp_path / "driver.html").write_text(DRIVER)

    flags = "--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --dump-dom"
    flags += " --allow-file-access-from-files --disable-background-networking --no-first-run"
    flags += " --disable-component-update"
    command = [browser, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", (tmp_path / "driver.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, timeout=300, check=True).stdout.decode()
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))

    names = [layer["name"] for layer in report["layers"]]
    assert NAME in names and seen["names"] == names
    assert any(tip.startswith(NAME) for tip in seen["tips"])
    assert seen["title"] == "<b>.onnx - qnn explain" and seen["foreign"] == 0
    assert names[np.argmax(seen["dots"])] == report["ranking"][0]
    shares = [layer["time_share"] for layer in report["layers"]]
    np.testing.assert_allclose(np.divide(seen["bars"], sum(seen["bars"])), shares, atol=0.01)
    rising, falling, original = seen["sorted"]
    assert rising == report["ranking"] and falling[-1] == rising[0] and original == names
