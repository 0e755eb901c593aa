import base64
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib.style
import pytest
from playwright.sync_api import sync_playwright
from reports import MARKUP_LABELS, create_markup_report, fit_and_check, simulate_frame

import tailcheck as tc

CONTINUOUS_FAMILIES = ["gamma", "inverse_gaussian", "lognormal", "gaussian"]
RESULTS = {
    "misfit": lambda: fit_and_check(
        simulate_frame("lognormal", 2000), "gamma", validation=simulate_frame("lognormal", 2000, seed=1)
    ),
    "six rows": lambda: fit_and_check(simulate_frame("gamma", 6), "gamma", "y ~ 1"),
    "mostly zeros": lambda: fit_and_check(simulate_frame("tweedie", 2000, dispersion=75), "tweedie"),
    "a call to paste": lambda: fit_and_check(
        simulate_frame("gamma", 600).eval("y = y ** (1 + 1 * (g == 'a'))"), "gamma"
    ),
    "hostile": create_markup_report,
    "comparison": lambda: tc.compare(
        "y ~ x",
        simulate_frame("gamma", 300).eval("y = 1e5 * y"),
        families=CONTINUOUS_FAMILIES,
        thresholds=[tc.Quantile(0.9)],
        replicates=19,
    ),
}
FIND_CLIPPED_ELEMENTS = """() => [...document.body.querySelectorAll('*')].filter(element => {
    const box = element.getBoundingClientRect();
    const spills = element.clientWidth && element.scrollWidth > element.clientWidth + 1;
    return box.left < 0 || box.right > innerWidth || spills;
}).map(element => element.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if "TAILCHECK_REQUIRE_BROWSER" in os.environ else pytest.skip)("There is no chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def extract_plot_texts(html):
    """The text of each plot."""
    sources = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', html)
    return ["".join(ElementTree.fromstring(base64.b64decode(source)).itertext()) for source in sources]


@pytest.mark.parametrize("name", RESULTS)
def test_the_page_is_whole_and_silent_in_a_browser(browser, tmp_path, name):
    result, path = RESULTS[name](), tmp_path / "report.html"
    assert result.to_html(path) is None
    page, events = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda seen: events.append(seen))
    page.on("request", lambda request: events.append(request.url))
    page.goto(path.as_uri())
    for width in (400, 1200):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(FIND_CLIPPED_ELEMENTS) == []
    assert page.evaluate("document.images.length > 1 && [...document.images].every(image => image.naturalWidth)")
    assert page.inner_text(".headline") == result.headline and events == [path.as_uri()]
    if name == "hostile":
        typed = [*MARKUP_LABELS[::2], "$y$ <i>", "<img src=x>$c$", "$\\bad<u>$", result.extremes.index[0]]
        assert all(value in page.inner_text("body") for value in typed)
    page.close()


def test_users_text_stays_text_in_the_page_its_plots_and_a_notebook():
    report = create_markup_report()
    html = report.to_html()
    assert not re.search("<script|<b>|<i>|<u>|<img src=x", html + report._repr_html_())
    assert "&lt;img src=x&gt;$c$" in html and "&lt;img src=x&gt;$c$" in report._repr_html_()
    assert any(report.extremes.index[0] in plot_text for plot_text in extract_plot_texts(html))


def test_the_page_leads_with_the_verdict_and_ends_with_what_repeats_it():
    report = fit_and_check(simulate_frame("lognormal", 500), "gamma", rng=4711, by="z")
    html = report.to_html()
    parts = [
        "Misfit: ",
        "What it costs",
        "Next: ",
        "Exceedances",
        "<figure>",
        "<dd>y ~ x + g",
        "<dd>z</dd>",
        "4711",
        tc.__version__,
    ]
    offsets = [html.index(part, html.index("<body>")) for part in parts]
    assert offsets == sorted(offsets) and len(extract_plot_texts(html)) == 9
    with matplotlib.style.context("dark_background"):
        assert report.to_html() == html


def test_a_binary_response_gets_no_plot_of_a_shape():
    shown = extract_plot_texts(fit_and_check(simulate_frame("bernoulli", 300), "bernoulli").to_html())
    assert len(shown) == 4 and not any("Tail" in plot_text or "QQ" in plot_text for plot_text in shown)


def test_a_million_rows_make_a_page_under_3_mb():
    data = simulate_frame("lognormal", 1_000_000)
    report = tc.check_predictions(data.y, tc.LogNormal(data.eta.rpow(2.7), 0.5), by=data.z, replicates=19)
    assert len(report.to_html().encode()) < 3_000_000


def test_printing_loads_neither_matplotlib_nor_jinja():
    script = (
        "import sys, tailcheck as tc;"
        "result = tc.compare('y ~ 1', {'y': [1.5, 2.5, 4.5, 3.2, 9.1]}, families=['gamma'], replicates=19);"
        "str(result), str(result.reports['gamma']), result.to_json();"
        "print(sorted({'matplotlib', 'jinja2'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
