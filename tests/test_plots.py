import io
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from reports import MARKUP_LABELS, create_markup_report, fit_and_check, simulate_frame
from scipy import stats

import tailcheck as tc
from tailcheck.diagnostics.curves import compute_binned_quantiles, compute_pit_histogram
from tailcheck.reporting.drawing import PANEL_SIZE, select_visible_points

KINDS = ["qq", "worm", "tail", "pit", "fitted", "predictor", "bootstrap"]


@pytest.fixture(scope="module")
def report():
    return fit_and_check(simulate_frame("lognormal", 2000), "gamma")


def draw_plot(result, kind, **keywords):
    figure = Figure(figsize=PANEL_SIZE, layout="constrained")
    ax = figure.add_subplot()
    assert result.plot(kind, ax, **keywords) is ax
    FigureCanvasAgg(figure).draw()
    return ax


def get_points(ax):
    return next(line for line in ax.lines if line.get_linestyle() == "None").get_xydata()


def test_the_five_residuals_of_the_text_stand_at_their_plotting_positions():
    residuals = [-1.28, -0.52, 0.13, 0.84, 2.33]
    report, positions = tc.check_predictions(residuals, tc.Gaussian(0, 1)), [-0.967, -0.431, 0, 0.431, 0.967]
    assert pytest.approx(np.array([positions, residuals]), abs=5e-4) == get_points(draw_plot(report, "qq")).T
    assert get_points(draw_plot(report, "worm"))[:, 1] == pytest.approx(np.subtract(residuals, positions), abs=5e-4)


def test_the_tail_plot_shows_observed_over_expected(report):
    periods, ratios = draw_plot(report, "tail").lines[-1].get_xydata().T
    assert ratios == pytest.approx([(report.residuals > stats.norm.isf(1 / n)).mean() * n for n in periods])


@pytest.mark.parametrize("kind", ["qq", "worm"])
@pytest.mark.parametrize("truth", ["gamma", "lognormal"])
def test_the_largest_rows_are_named_clear_of_the_points_and_of_each_other(kind, truth):
    report = fit_and_check(simulate_frame(truth, 500).rename(index="policy {}".format), "gamma", replicates=39)
    ax = draw_plot(report, kind)
    assert {name.get_text() for name in ax.texts} == set(report.extremes.index[:3])
    for name in ax.texts if kind == "qq" else ():
        assert name.xy[1] == pytest.approx(report.residuals[name.get_text()])
    boxes = [Text.get_window_extent(name) for name in ax.texts]
    assert not any(box.count_contains(ax.transData.transform(get_points(ax))) for box in boxes)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.count_contains(box.corners()) == 4 for box in boxes)


def test_plots_leave_the_global_style_alone_and_open_no_figure_for_a_given_axis(report):
    before = matplotlib.rcParams.copy()
    for kind in KINDS:
        draw_plot(report, kind)
    report.to_html()
    assert pyplot.get_fignums() == [] and dict.__eq__(matplotlib.rcParams, before)


def test_plot_gives_a_figure_and_a_kind_gives_an_axis(report):
    assert len(report.plot().axes) == 4
    assert report.plot("predictor", name="g").get_xlabel() == "g"
    assert report.plot("bootstrap", name="kurtosis").lines[0].get_xdata()[0] == report.checks["kurtosis"].value


@pytest.mark.parametrize(("kind", "name"), [("qqq", None), ("predictor", "age"), ("bootstrap", "skew")])
def test_an_unknown_name_is_refused_with_the_choices(report, kind, name):
    with pytest.raises(tc.InputError, match="Choose from"):
        report.plot(kind, name=name)
    assert pyplot.get_fignums() == []


def test_users_text_is_drawn_as_typed():
    report, shown = create_markup_report(), ""
    for kind, name in (("qq", None), ("predictor", "a$b$\\c"), ("bootstrap", "$\\bad<u>$")):
        svg = io.StringIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            draw_plot(report, kind, name=name).figure.savefig(svg, format="svg")
        shown += "".join(ElementTree.fromstring(svg.getvalue()).itertext())
    assert all(typed in shown for typed in [*MARKUP_LABELS, "a$b$\\c", "$\\bad<u>$", report.extremes.index[0]])


def test_a_statistic_that_never_varies_can_be_plotted():
    report = fit_and_check(
        simulate_frame("gaussian", 100), "gaussian", replicates=39, statistics={"zero": lambda y, distribution: 0.0}
    )
    for name in ("spread", "zero"):  # the first is 1 but for rounding
        assert draw_plot(report, "bootstrap", name=name).patches[0].get_data().values.sum() == 39


def test_a_factor_with_many_levels_shows_the_commonest():
    data = simulate_frame("gamma", 1000).assign(area=lambda d: "area " + (d.t % 50).astype(str))
    names = draw_plot(
        fit_and_check(data, "gamma", replicates=19, by="area"), "predictor", name="area"
    ).get_xticklabels()
    assert len(names) == 21 and names[-1].get_text() == "(others)"


def test_thinning_keeps_both_tails_and_every_lone_point():
    x, y = np.random.default_rng(0).normal(size=(2, 1_000_000))
    x[0], y[0] = 9, 0
    shown, order = select_visible_points(x, y), np.argsort(y)
    assert shown.size < 30_000 and np.isin([0, *order[:300], *order[-300:]], shown).all()


def test_quantile_curves_follow_a_known_line():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=150_000)
    centres, curves = compute_binned_quantiles(x, x + rng.normal(size=x.size))
    # A decile of 10,000 rows has a standard error of 0.017.
    assert curves == pytest.approx(centres + stats.norm.ppf([[0.1], [0.5], [0.9]]), abs=0.07)


def test_the_pit_band_holds_all_bars_at_once():
    samples = np.random.default_rng(0).normal(size=(400, 1000))
    histograms = (compute_pit_histogram(sample, 0.05) for sample in samples)
    coverage = np.mean([low <= bars.min() and bars.max() <= high for _, bars, (low, high) in histograms])
    assert 0.95 - 3 * np.sqrt(0.05 * 0.95 / 400) < coverage < 1


@pytest.mark.parametrize("kind", ["tail", "qq", "worm"])
def test_families_differ_by_more_than_colour(kind):
    families = ["gamma", "inverse_gaussian", "lognormal", "gaussian"]
    comparison = tc.compare("y ~ x", simulate_frame("gamma", 200), families=families, replicates=19)
    lines = draw_plot(comparison, kind).lines[-4:]
    assert [line.get_label() for line in lines] == ["gamma", "inverse Gaussian", "lognormal", "Gaussian"]
    assert len({line.get_marker() for line in lines}) == len({line.get_linestyle() for line in lines}) == 4


def test_the_reference_plot_has_each_kind_of_residual():
    model = tc.fit("y ~ x", simulate_frame("poisson", 100), family="poisson")
    reference = tc.reference_behavior(model, replicates=39)
    assert len(reference.plot().axes) == 5
    assert get_points(draw_plot(reference, "pearson"))[:, 1] == pytest.approx(np.sort(model.residuals("pearson")))
