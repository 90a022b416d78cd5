import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def test_the_example_tells_related_sentences_from_unrelated_ones(download, require_module, capsys):
    require_module("tokenizers")
    download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    exec(example, {})
    related, unrelated = (float(line.split()[0]) for line in capsys.readouterr().out.splitlines())
    assert related > 0.5
    assert unrelated < 0.2


def test_links_between_pages_lead_somewhere():
    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", prose):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
