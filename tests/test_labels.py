"""Labels that differ only in their spelling."""

import pytest

from tailcheck.inputs.labels import find_label_variants, normalize_label


@pytest.mark.parametrize("text", [" Café  nord ", "Cafe\u0301\u00a0nord", "\ufeffCafé\tnord\u200b"])
def test_spacing_and_unicode_form_are_normalized(text):
    assert normalize_label(text) == "Café nord"


@pytest.mark.parametrize("variant", ["north east", "North East.", "NorthEast", "North East ;", "\uff2eorth East"])
def test_variants_are_grouped(variant):
    assert find_label_variants(["North East", "South", variant, "South"]) == [["North East", variant]]


def test_different_labels_are_not_variants():
    levels = ["A+", "A-", "A", "C", "C++", "C#", "<5", ">5", "1.5", "15", "1 5", "m²", "m2", ".", "...", "?", "A*"]
    assert find_label_variants(levels) == []
