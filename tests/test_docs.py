"""The manual's examples run, its links lead somewhere, and it names every key."""

import json
import re
import runpy
import shlex
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

import recbole_pd
from recbole_pd.config import configure
from recbole_pd.io.yamls import read_yaml
from recbole_pd.leaderboard.plan import read_plan
from recbole_pd.leaderboard.runner import check_rows
from recbole_pd.models.registry import MODELS, defaults_of, model_class
from recbole_pd.settings import Sampling, TimeSplit, UniformSplit
from tests.support import ROOT, SHOP, command, orders, products, start

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RELEASED_PAGES = sorted(ROOT.glob("tests/stored/release-0.2.0/examples/*.md"))


def examples(page):
    """Blocks marked `console` install, start clusters or need data from elsewhere, so they are not run."""
    return re.findall(r"^```(python|sh|yaml)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def write_shop():
    """The files that the tutorial starts from."""
    rows = orders(700)
    rows[:-50].to_csv("orders.csv", index=False)
    rows[-50:].to_csv("today.csv", index=False)
    rows[["CustomerID", "StockCode"]][:1000].to_csv("current.csv", index=False)
    products().to_csv("products.csv", index=False)


def test_the_tutorials_web_service_answers_and_follows_an_update():
    write_shop()
    recbole_pd.fit("orders.csv", **SHOP, epochs=1).save("model")
    Path("serve.py").write_text(
        re.search("(?s)```python serve.py\n(.*?)```", (ROOT / "docs/shop.md").read_text("utf-8"))[1]
    )
    with start("-u", "serve.py", 0) as server:
        try:
            port = re.search(r"\d+$", next(line for line in server.stdout if "port" in line))[0]

            def ask(query):
                return json.load(build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/?{query}"))

            before = ask("user=12301")
            assert len(before) == 5 and before[0]["Description"].startswith("Thing") and len(ask("item=22301")) == 5
            with pytest.raises(HTTPError, match="400"):
                ask("item=nothing")
            command("update", "model", "today.csv")
            assert ask("user=12301") != before
        finally:
            server.terminate()


@pytest.mark.parametrize(
    "page", [*filter(examples, PAGES), *RELEASED_PAGES], ids=lambda page: f"{page.parent.name}/{page.name}"
)
def test_examples_run(page, log):
    log.to_csv("log.csv", index=False)
    write_shop()
    for language, text in examples(page):
        if language == "yaml":
            Path("plan.yaml").write_text(text)
        elif language == "python":
            Path("example.py").write_text(text)
            runpy.run_path("example.py", run_name="__main__")
        else:
            for program, *arguments in map(shlex.split, text.splitlines()):
                assert program == "recbole-pd"
                assert command(*arguments)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "datasets/README.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_model_and_key_is_documented():
    text = (ROOT / "docs/configuration.md").read_text("utf-8")
    keys = {key for name in MODELS for key in defaults_of(model_class(name))}
    sections = {"time_split": TimeSplit, "uniform_split": UniformSplit, "popularity_sampler": Sampling}
    keys |= {f"{name}.{key}" for name, section in sections.items() for key in section.model_fields}
    assert [name for name in [*MODELS, *keys] if f"`{name}`" not in text] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_example_configs_are_valid(path):
    values = read_yaml(path)
    if "models" in values:
        plan = read_plan(path, {})
        assert plan.models
        check_rows(plan, next(iter(plan.datasets)))
        check_rows(plan, next(reversed(plan.datasets)))
    else:
        assert configure(values["model"], values["dataset"], values)["time_split"]
