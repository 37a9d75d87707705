"""The HTML report, in headless Chromium."""

import shutil

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from support import (
    CAPSULES,
    DEMO,
    HOSTILE,
    HOSTILE_AS_SHOWN,
    ROOT,
    RUNS,
    fp16_case,
    node,
    opdiff,
    overflow_case,
)


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1280,860"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    yield driver
    driver.quit()


class Page:
    def __init__(self, browser, path):
        self.browser = browser
        self.path = path

    def open(self, run, address=""):
        opdiff("run", *run, "--html", self.path)
        self.load(address)

    def load(self, address=""):
        self.browser.get("about:blank")
        self.browser.get(self.path.as_uri() + address)

    def one(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map(x => {expression})"
        return self.browser.execute_script(script, selector)

    def texts(self, selector):
        return self.each(selector, "x.textContent")

    def listed_ops(self):
        return self.texts("#ops tbody a")

    def wait_for_current_op(self, name):
        WebDriverWait(self.browser, 30).until(lambda _: self.texts("[aria-current] a") == [name])

    def press(self, *keys):
        self.browser.switch_to.active_element.send_keys(*keys)


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path / "report.html")
    # A script's error, or anything that the page tried to fetch, would be here.
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_every_kind_of_run_renders_with_no_other_file(page, run):
    page.open(run)
    assert page.one("#theme").is_displayed()
    assert page.browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert not [text for text in page.texts("main") if "undefined" in text or "null" in text]


def test_the_first_screen_has_the_verdict_the_numbers_and_the_next_command(page):
    page.browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    page.open(DEMO)
    page.browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    assert not page.one("#theme").is_displayed()
    assert "DIVERGED" in page.one(".verdict").text
    assert page.one("h1").text == "overflow in node_pow_2 (Pow)"
    assert "11 of 512 results become infinite" in page.one(".lead").text
    assert "7.3e5" in page.texts("#summary td")
    assert "--keep-fp32 node_pow_2" in page.one("#summary .command").text
    assert page.each("#summary", "x.getBoundingClientRect().bottom < innerHeight") == [True]


def test_the_plots_put_the_culprit_over_the_limit(page, tmp_path):
    page.open(overflow_case(tmp_path))
    assert page.texts("#plots .mark") == ["▼", "▼"]
    assert "FP16 largest 65504" in page.texts("#magnitudes .of-limit")
    curve = page.one("#magnitudes .curve.reference").get_attribute("d")
    before, square, _ = ([int(n) for n in point.split(",")] for point in curve[1:].split("L"))
    assert square[0] == int(page.one("#magnitudes .pointer").get_attribute("x1"))
    assert square[1] < int(page.one("#magnitudes .limit").get_attribute("y1")) < before[1]


def test_the_graph_leads_from_the_culprit_to_the_failing_output(page, tmp_path):
    page.open(overflow_case(tmp_path))
    assert page.texts("#graph .node title") == ["x", "negated", "square", "y", "y"]
    assert page.texts("#graph .blamed title") == ["square"]
    assert "failing output" in page.texts("#graph .on-path.node")[-1]
    assert (len(page.texts("#graph .edge")), len(page.texts("#graph .edge.on-path"))) == (4, 2)
    page.one("#graph a").click()
    page.wait_for_current_op("negated")


def test_the_closeup_has_both_histograms_the_map_and_the_worst_elements(page, tmp_path):
    page.open(overflow_case(tmp_path))
    assert "reference: 1 from 65536 to 1.31e5" in page.texts("#culprit .bar.reference")
    assert "target: 2 inf" in page.texts("#culprit .bar.target")
    assert page.texts("#culprit .cell") == [
        "row 0, column 1: all wrong",
        "row 1, column 0: all wrong",
    ]
    assert page.texts("#culprit .worst tr")[1:] == ["[1,0]160000inf", "[0,1]90000inf"]


def test_the_map_of_a_recording_shows_the_stale_tail(page):
    page.open(CAPSULES)
    # Product 65,535 of 92,160 lies in the 23rd of 32 rows.
    cells = [text for text in page.texts("#culprit .cell") if text.startswith("row")]
    assert cells[0] == "row 63360 to 66239, column 0: some wrong"
    assert len(cells) == 2 * 10
    assert all(text.endswith("all wrong") for text in cells[2:])


def test_a_finding_has_its_closeups(page):
    page.open(RUNS["loss scale"])
    assert "underflow in gradients/dense2_grad/MatMul_1" in page.one("#findings summary").text
    WebDriverWait(page.browser, 30).until(lambda _: page.texts("#findings h3"))
    assert "target: 1,024 zero" in page.texts("#findings .bar.target")


def test_the_table_is_searched_sorted_and_linked_to_by_keyboard(page, tmp_path):
    page.open(overflow_case(tmp_path))
    # The mean of the squares is 250083.25 / 6, and that of the finite ones 83.25 / 4.
    assert page.texts("#ops tbody tr:nth-child(2) td")[-8:] == [
        *("1.6e5", "41681", "0", "0"),
        *("49", "20.8", "0", "2"),
    ]
    page.one("body").send_keys("/")
    page.press("inf")
    assert page.listed_ops() == ["square", "y"]
    page.press(Keys.TAB * 3, Keys.ENTER)
    assert page.listed_ops() == ["y", "square"]
    page.load("#" + page.browser.current_url.split("#")[1])
    assert page.listed_ops() == ["y", "square"]
    page.load("#sort=-reference-max")
    assert page.listed_ops() == ["square", "y", "negated"]
    page.load("#find=culprit")
    assert page.listed_ops() == ["square"]
    page.load("#op=gone")
    assert page.one("#count").text == "No op matches"


def test_a_plot_is_read_by_keyboard(page, tmp_path):
    page.open(overflow_case(tmp_path))
    page.one("#magnitudes svg").send_keys(Keys.ARROW_LEFT)
    assert page.one("#magnitudes .readout").text == "Op 1, negated (Neg): reference 400, target 400"
    page.press(Keys.END, Keys.ENTER)
    page.wait_for_current_op("y")
    assert page.browser.switch_to.active_element.text == "y"


def layers_case(folder, stem="layer", part="mlp"):
    """Four layers, each of which negates and then squares: 3, 9, 81, 6561 and 4.3e7."""
    nodes, read = [], "x"
    for at in range(4):
        flip, square = f"net/{stem}_{at}/sign/flip", f"net/{stem}_{at}/{part}/square"
        nodes += [node(flip, "Neg", read), node(square, "Square", flip)]
        read = square
    return fp16_case(folder, nodes, [3, 1])


def test_the_tree_opens_at_the_culprit_and_folds_by_keyboard(page, tmp_path):
    page.open(layers_case(tmp_path))
    layers = ["the whole model", "net", *(f"layer_{at}" for at in range(4))]
    assert page.texts("#modules tbody th") == [*layers, "sign", "mlp"]
    assert page.texts("#modules tbody tr:nth-child(4) td") == ["2", "0", "809\u00d7", ""]
    assert page.texts("#modules tbody tr:last-child td")[1:] == [
        "inf",
        "0.00152\u00d7",
        "▼ culprit: overflow",
    ]
    page.one("#modules tbody button").send_keys(Keys.END, Keys.ARROW_LEFT, Keys.ARROW_LEFT)
    assert page.texts("#modules tbody th") == layers
    page.press(Keys.ARROW_UP)
    page.press(Keys.ARROW_RIGHT)
    assert page.texts("#modules tbody th")[-4:] == ["layer_2", "sign", "mlp", "layer_3"]
    page.press(Keys.TAB, Keys.ENTER)
    WebDriverWait(page.browser, 30).until(lambda _: len(page.listed_ops()) == 2)
    assert page.listed_ops() == ["net/layer_2/sign/flip", "net/layer_2/mlp/square"]


def test_the_heat_map_has_a_cell_for_each_part_of_each_layer(page, tmp_path):
    page.open(layers_case(tmp_path))
    assert (len(page.texts("#maps .heat")), len(page.texts("#maps .heat.over"))) == (8, 1)
    page.one("#layers input").send_keys(Keys.ARROW_RIGHT)
    shades = page.each("#maps .heat", "Number(x.getAttribute('fill-opacity'))")
    assert shades[4] <= shades[5] < shades[6] < shades[7]
    page.press(Keys.TAB, Keys.ARROW_DOWN, Keys.ARROW_RIGHT)
    assert page.one("#maps .readout").text.startswith("net/layer_1/mlp: headroom 809 in")
    page.press(Keys.ENTER)
    page.wait_for_current_op("net/layer_1/mlp/square")


def test_the_names_of_modules_are_text(page, tmp_path):
    hostile = HOSTILE.replace("/", "")
    page.open(layers_case(tmp_path))
    elements = page.each("*", "x.tagName")
    page.open(layers_case(tmp_path, "__proto__", hostile))
    assert page.each("*", "x.tagName") == elements
    assert page.texts("#modules tbody th")[-1] == HOSTILE_AS_SHOWN.replace("/", "")
    page.load(page.each("#modules tbody tr:last-child a", "x.hash")[0])
    assert len(page.listed_ops()) == 1


def test_the_source_is_read_only_if_it_is_the_line_that_the_model_quotes(
    page, tmp_path, monkeypatch
):
    line = (ROOT / "samples/rms_norm/model.py").read_text().splitlines()[19]
    monkeypatch.chdir(tmp_path)
    source = tmp_path / "samples/rms_norm/model.py"
    source.parent.mkdir(parents=True)
    source.write_text("secret\n" * 30)
    page.open(DEMO)
    assert [x.split("| ")[1] for x in page.texts(".listing > *")] == [line.strip()]
    source.write_text("\n" * 18 + f"# <b>{{{{data}}}}\n{line}\n")
    page.open(DEMO)
    assert page.texts(".listing > *")[-2:] == ["    19 | # <b>{{data}}", f"▸   20 | {line}"]
    page.open([*DEMO, "--no-source"])
    assert line.strip() not in page.path.read_text()


def test_samples_show_their_spread_and_the_worst_first(page, tmp_path):
    run = overflow_case(tmp_path)
    for size in (1.1, 2.3, 300, 4.7, 5.9, 6.1):
        np.savez(tmp_path / f"{size}.npz", x=np.float32([[size]]))
        run += ["--inputs", tmp_path / f"{size}.npz"]
    page.open(run)
    assert page.one("#samples .broken").get_attribute("d").count("M") == 2
    assert page.one("#samples .dots").get_attribute("d").count("M") == 5
    assert page.texts("#samples > div td:nth-child(2)") == ["diverged"] * 2 + ["agree"] * 3
    assert page.browser.title == "DIVERGED: graph.pbtxt - opdiff"


def luminance(colour):
    channels = [int(part) / 255 for part in colour[4:-1].split(",")]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_themes_have_the_contrast_that_wcag_asks_for(page, scheme):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    page.open(DEMO)

    def paper():
        return luminance(page.each("body", "getComputedStyle(x).backgroundColor")[0])

    assert (paper() < 0.5) == (scheme == "dark")
    inks = page.each("main *", "getComputedStyle(x)[x.tagName === 'text' ? 'fill' : 'color']")
    for ink in set(inks):
        darker, lighter = sorted([luminance(ink), paper()])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, ink
    page.one("#theme").send_keys(Keys.ENTER)
    assert (paper() < 0.5) == (scheme == "light")


def test_names_are_text(page, tmp_path):
    page.open(overflow_case(tmp_path, "a/plain", "a/plainy"))
    elements = page.each("*", "x.tagName")
    page.open(overflow_case(tmp_path, HOSTILE, HOSTILE + "y"))
    assert page.each("*", "x.tagName") == elements
    assert page.texts("h1") == [f"overflow in {HOSTILE_AS_SHOWN} (Square)"]
    assert page.texts("#graph .blamed title") == [HOSTILE_AS_SHOWN]
    page.load(page.each("#ops tbody a", "x.hash")[1])
    page.wait_for_current_op(HOSTILE_AS_SHOWN)


def test_twenty_thousand_ops_make_a_small_file_and_a_small_document(page, tmp_path):
    names = [
        f"model/encoder/layer_{at}/attention/self/query/projection/Neg" for at in range(19_999)
    ]
    nodes = [node(name, "Neg", read) for name, read in zip(names, ["x", *names], strict=False)]
    page.open(fp16_case(tmp_path, [*nodes, node("y", "Square", names[-1])], [0.123, 321.7]))
    assert page.path.stat().st_size < 10_000_000
    assert len(page.each("*", "0")) < 3500
    assert len(page.texts("#maps .heat")) == 100
    assert page.texts("#modules td button") == []
    page.one("#modules tr:nth-child(2) button").click()
    assert page.texts("#modules td button") == ["Show more; 19,899 are left"]
    assert page.one("#count").text == "1 to 50 of 20,000"
    page.one("#next").click()
    assert page.listed_ops()[0] == names[50]
    page.one("#search").send_keys("LAYER_12345/")
    assert page.listed_ops() == [names[12345]]
    page.load("#op=y")
    assert page.one("#count").text == "19,951 to 20,000 of 20,000"
