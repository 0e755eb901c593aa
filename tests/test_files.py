"""Files as people save them read as the clean file does, or get a message that names the cause."""

import datetime
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

import tailcheck as tc
from tailcheck import InputError
from tailcheck.readers import ReadRequest, read_table

COLUMNS = ["coût", "age", "region"]
TABLE = pd.DataFrame(
    {
        "note": ["a, b", 'say "x"', "two\nlines", "", "=1+1"],
        "coût": [1234.5, 20.25, np.nan, 0.125, 3e6],
        "age": [31.0, 45, 52, 28, 60],
        "region": ["NA", "Zürich", "None", "NA", "São Tomé"],
    }
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
EUROPEAN = TABLE.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")


@pytest.fixture
def read(tmp_path):
    def read(content, columns=COLUMNS, name="rows.csv", **options):
        path = tmp_path / name
        if callable(content):
            content(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadRequest(columns, **options))

    return read


def assert_clean(frame):
    assert frame.region.tolist() == TABLE.region.tolist()
    np.testing.assert_array_equal(frame[["coût", "age"]].to_numpy(float), TABLE[["coût", "age"]])


TEXTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "thousands": EUROPEAN.replace("1234,5", "1.234,5").replace("3000000,0", "3.000.000"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "tabs and decimal commas": TABLE.to_csv(index=False, sep="\t", decimal=","),
    "byte-order mark": TABLE[COLUMNS].to_csv(index=False).encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": EUROPEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("Zürich\n", "Zürich\n\n,,,\n  \n") + ",,,\n\n",
    "title": "Costs by age; 2024\n\n" + CLEAN,
    "padded title": "age,,,\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "spaces": TABLE[COLUMNS].to_csv(index=False, quoting=2).replace(",", ", "),
    "spaces before quoted separators": "note, coût, age, region\n"
    + re.sub("(?m)^(?=.)", '"a, b", ', TABLE[COLUMNS].to_csv(index=False, header=False)).replace("NA", ' "NA"'),
    "title with more cells": "Costs,,,,,,,2024\n" + CLEAN,
    "trailing separators": re.sub("(NA|rich|None|Tomé)\n", r"\1,\n", CLEAN),
    "short rows": TABLE[[*COLUMNS, "note"]].to_csv(index=False).replace(",\n", "\n"),
    "header case": CLEAN.replace("age", " Age ", 1),
    "markers among numbers": TABLE.to_csv(index=False, na_rep="NA"),
    "invisible differences": CLEAN.replace("São Tomé", "Sa\u0303o\u00a0Tomé\u200b"),
    "row names": TABLE.to_csv(),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_variants_equal_the_clean_table(read, form):
    assert_clean(read(TEXTS[form], name="ROWS.CSV"))


def make_workbook_writer(*sheets):
    def write(path):
        with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
            for name, frame, start_row in sheets:
                if start_row:
                    pd.DataFrame([["Costs, 2024"]]).to_excel(book, sheet_name=name, header=False, index=False)
                frame.to_excel(book, sheet_name=name, index=False, startrow=start_row, startcol=min(start_row, 1))

    return write


@pytest.mark.parametrize(
    "name, write",
    [
        ("rows.parquet", TABLE.to_parquet),
        ("rows.parquet", TABLE.astype({"region": "category"}).set_index("age").to_parquet),
        ("rows.PARQUET", TABLE.convert_dtypes().to_parquet),
        ("rows.dta", lambda path: TABLE.to_stata(path, version=118, write_index=False)),
        ("rows.dta", lambda path: TABLE.astype({"region": "category"}).to_stata(path, version=118)),
        ("rows.XLSX", make_workbook_writer(("data", TABLE, 0))),
        (
            "rows.xlsx",
            make_workbook_writer(("about", TABLE[["note"]], 0), ("data", TABLE.reindex([0, 1, 9, 2, 3, 4]), 3)),
        ),
    ],
)
def test_other_formats(read, name, write):
    assert_clean(read(write, name=name).astype({"coût": float}))


def test_several_matching_sheets_require_the_sheet_option(read):
    write = make_workbook_writer(("2023", TABLE[:2], 0), ("2024", TABLE, 0))
    with pytest.raises(InputError, match="'2023', '2024'.*with sheet"):
        read(write, name="rows.xlsx")
    for sheet in ("2024", "2"):
        assert_clean(read(write, name="rows.xlsx", sheet=sheet))
    with pytest.raises(InputError, match="no sheet '2025'"):
        read(write, name="rows.xlsx", sheet="2025")


def test_one_column(read):
    assert read("cost\n1,5\n\n20,25\n", ["cost"]).cost.tolist() == [1.5, 20.25]


def test_ambiguous_decimal_mark(read):
    text = "cost;age\n1.234;30\n12.500;40\n"
    with pytest.raises(InputError, match="'1.234' at row 2.*with decimal"):
        read(text, ["cost"])
    assert read(text, ["cost"], decimal=",").cost.tolist() == [1234, 12500]
    assert read(text, ["cost"], decimal=".").cost.tolist() == [1.234, 12.5]
    assert read(text.replace("30", "30,5"), ["cost"]).cost.tolist() == [1234, 12500]


def test_categorical_codes_keep_leading_zeros(read):
    frame = read("zip,site\n01,10\n1,9.0\nX,NA\n", ["zip", "site"], categorical_columns=["zip", "site"])
    assert frame.zip.tolist() == ["01", "1", "X"]
    assert frame.site.cat.categories.tolist() == [9, 10] and frame.site.isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    "text, message",
    [
        (CLEAN.replace("45.0", "unknown"), r"'age' is 'unknown' at row 3,"),
        (CLEAN.replace("20.25", "$20.25"), r"'coût' is '\$20.25' at row 3"),
        (CLEAN.replace("20.25", '"20,25"'), "'20,25' at row 3.*decimal mark"),
        (CLEAN.replace("20.25", "20,25"), "Line 3 has more cells"),
        (CLEAN.replace("Zürich", '"Zürich').replace('"two\nlines"', "x"), "Line 3 opens a quote"),
        ('coût,age,region\n1,2,"\n3,4,a\n5,6,"\n', "Line 2 opens a quote"),
        (CLEAN.replace("=1+1", '"open'), "opens a quote"),
        (CLEAN + "Total,3001254.875,216,\n", "row of totals"),
        ("coût,age,region\n1,?,a\n2,?,a\n3,?,a\n4,30,b\n5,40,b\n", r"'age' is '\?' at row 2"),
        ("coût,age,region\n" + "".join(f"1,{k} yrs,a\n" for k in range(20)), "'0 yrs' at row 2.*unit"),
        (CLEAN + CLEAN, r"'coût' is 'coût' at row 7,"),
        (CLEAN.replace("note", "age"), "2 columns named 'age'"),
        (CLEAN.replace("region", "regoin"), "no column 'region'. Did you mean 'regoin'"),
        ("coût,age,region\n", "no rows"),
        ("", "empty"),
    ],
)
def test_invalid_text_error_names_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_word_among_the_numbers_of_a_sheet_or_stata_file(read):
    with pytest.raises(InputError, match="'age' is 'refused' at row 5"):
        read(make_workbook_writer(("data", TABLE.assign(age=[31, "refused", 52, 28, 60]), 2)), name="rows.xlsx")
    with pytest.raises(InputError, match="'age' is 'refused' at row 2"):
        read(lambda path: TABLE.to_stata(path, version=118, value_labels={"age": {45: "refused"}}), name="rows.dta")


@pytest.mark.parametrize("name", ["rows.xlsx", "rows.parquet", "rows.dta", "rows.csv"])
def test_corrupt_file(read, name):
    with pytest.raises(InputError, match=name):
        read(np.random.default_rng(0).bytes(3000), name=name)


def make_cell_writer(rows, merged=()):
    def write(path):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cell_range in merged:
            book.active.merge_cells(cell_range)
        book.save(path)

    return write


@pytest.mark.parametrize(
    "cells, options, expected",
    [
        ([1.234, 2.125, "3,5"], {}, [1.234, 2.125, 3.5]),
        ([1.234, 2.125, "1.234,5"], {}, [1.234, 2.125, 1234.5]),
        ([1.234, 950, "2.125"], {"decimal": ","}, [1.234, 950, 2125]),
        ([1.234, 2.125, 7], {"decimal": ","}, [1.234, 2.125, 7]),
        ([1 / 3, 1e-7, "#DIV/0!", 1e22, "$5"], {}, None),
        ([1 / 3, 1e-7, "#DIV/0!", 1e22], {}, [1 / 3, 1e-7, np.nan, 1e22]),
        ([950, "1.234", 12], {}, None),
        ([950, datetime.date(2024, 5, 3), 12], {}, None),
    ],
)
def test_workbook_numbers_keep_their_type(read, cells, options, expected):
    write = make_cell_writer([["x"], *([cell] for cell in cells)])
    if expected is None:
        with pytest.raises(InputError, match="'x' is .* at row [36]"):
            read(write, ["x"], "rows.xlsx", **options)
    else:
        np.testing.assert_array_equal(read(write, ["x"], "rows.xlsx", **options).x, expected)


def test_workbook_dates_keep_their_type(read):
    rows = [
        ["day", "time", "mixed"],
        [datetime.date(2024, 2, 1), datetime.time(8, 30), datetime.date(2024, 1, 2)],
        [datetime.datetime(2024, 1, 2, 15), datetime.timedelta(hours=30), "13/02/2024"],
        ["2023-12-31", "NA", datetime.date(2024, 3, 2)],
    ]
    frame = read(make_cell_writer(rows), ["day", "time"], "rows.xlsx")
    assert frame.day.tolist() == [pd.Timestamp(text) for text in ("2024-02-01", "2024-01-02 15:00", "2023-12-31")]
    np.testing.assert_array_equal(frame.time / pd.Timedelta(hours=1), [8.5, 30, np.nan])
    with pytest.raises(InputError, match="'13/02/2024' at row 3.*dates"):
        read(make_cell_writer(rows), ["mixed"], "rows.xlsx")


def test_merged_cells_apply_to_each_row(read):
    rows = [["Claims"], ["region", "year", "cost"]]
    rows += [[f"R{row // 20}", 2020 + row // 30, 100 + row % 7] for row in range(60)]
    write = make_cell_writer(rows, ["A1:C1", "A3:A22", "A23:A42", "A43:A62", "B3:B32", "B33:B62"])
    frame = read(write, rows[1], "rows.xlsx", categorical_columns=["year"])
    assert frame.to_numpy().tolist() == rows[2:]
    with pytest.raises(InputError, match=r"'year' is '2020' at row 4,.*merged"):  # it could be an amount
        read(write, rows[1], "rows.xlsx")


def test_merged_cells_exported_as_text_are_refused(read):
    text = "region,cost\n" + "".join(f"{'' if row % 20 else f'R{row}'},{row % 7}\n" for row in range(60))
    with pytest.raises(InputError, match="blank in 57 of 60 rows.*merged"):
        read(text, ["region", "cost"])
    sparse = np.random.default_rng(0).choice(["a", "b", ""], 60, p=[0.15, 0.15, 0.7])
    frame = read(pd.DataFrame({"region": ["a", *sparse], "cost": 1}).to_csv(index=False), ["region", "cost"])
    assert frame.region.isna().sum() == (sparse == "").sum()


@pytest.mark.parametrize(
    "cells, expected",
    [
        (["USD 6500.00", "USD 1,200.50", "", "USD -3.00"], [6500, 1200.5, np.nan, -3]),
        (["6500.00 CHF", "1'200.50 CHF"], [6500, 1200.5]),
        (["6.500,00 €", "-12,50\u00a0€"], [6500, -12.5]),
        (["R$ 6500,25", "R$ 12,00"], [6500.25, 12]),
        (["Rs. 6500.25", "Rs. 12.00"], [6500.25, 12]),
        (["(6500.00)", "(1,200.50)"], [-6500, -1200.5]),
        (["(6500.00)", "20.00", "7.50-", "NA"], [-6500, 20, -7.5, np.nan]),
        (["$ (6,500.00)", "($12.00)", "-$3.00", "$ -", "$5"], [-6500, -12, -3, 0, 5]),
    ],
)
def test_money_formats(read, cells, expected):
    np.testing.assert_array_equal(read(pd.DataFrame({"x": cells, "y": 1}).to_csv(index=False), ["x"]).x, expected)


@pytest.mark.parametrize(
    "cells, message",
    [
        (["USD 5.00", "USD 6.00", "EUR 7.00"], "'EUR 7.00' at row 4.*one currency"),
        ([f"XOF {amount}.50" for amount in range(20)], "symbol or unit"),
        ([f"USD {amount}" for amount in range(20)], "symbol or unit"),
        ([f"({amount})" for amount in range(20)], "symbol or unit"),
        ([f"{amount}.50 CR" for amount in range(20)], "symbol or unit"),
    ],
)
def test_ambiguous_money_is_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read("\n".join(["x", *cells]), ["x"])


@pytest.mark.parametrize(
    "cells",
    [
        ["(1)", "(2)"],
        ["USD", "EUR"],
        ["PEN 1", "PEN 2"],
        ["$0-$500", "$500-$1000", "$1000+"],
        ["#1", "#2", "#A"],
        [f"Zone {number}" for number in range(20)],
        [f"E{number}.9" for number in range(20)],
    ],
)
def test_labels_with_digits_or_symbols_stay_labels(read, cells):
    assert read("\n".join(["x", *cells]), ["x"]).x.tolist() == cells


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#VALUE!", "#NAME?", "#REF!", "#NV", "#¡DIV/0!", "Err:502"])
@pytest.mark.parametrize("categorical_columns", [[], ["region"]])
def test_spreadsheet_errors_are_missing(read, error, categorical_columns):
    text = f"cost,region\n1.5,North\n{error},South\n4,{error}\n"
    frame = read(text, ["cost", "region"], categorical_columns=categorical_columns, encoding="utf-8")
    np.testing.assert_array_equal(frame.cost, [1.5, np.nan, 4])
    assert frame.region.cat.codes.tolist() == [0, 1, -1]


@pytest.mark.parametrize(
    "rows",
    [
        '1.5,30,"North\n2.5,40,South"\n',
        '1.5,30,"North\n2.5,40,"South\n',
        '1.5,"30,North\n2.5,40,South"\n',
        '1.5,30,"North\r2.5,,South\r3.5,50,East"\r',
    ],
)
def test_stray_quotes_that_merge_rows_are_refused(read, rows):
    with pytest.raises(InputError, match="Line 3 opens a quote that takes in"):
        read(f"cost,age,region\n9,20,East\n{rows}8,25,West\n7,35,West\n", ["cost"])


@pytest.mark.parametrize("order", [["cost", "age", "note"], ["note", "cost", "age"], ["cost", "note", "age"]])
def test_multiline_cells_with_separators_are_one_cell(read, order):
    notes = ["12 Main St\nTown, State, 12345", "a, b\nc, d", "a, b, c\nd", "a, b, c\nd, e, f\ng"]
    frame = pd.DataFrame({"cost": [1.5, 2.5, 7, 3], "age": [30, 40, 50, 60], "note": notes})
    assert read(frame[order].to_csv(index=False), ["cost"]).cost.tolist() == [1.5, 2.5, 7, 3]


@pytest.mark.parametrize("code, has_missing_row", [(2147483622, False), (-9, False), (2147483622, True)])
def test_stata_labels_on_unobserved_codes_leave_a_column_numeric(read, code, has_missing_row):
    costs = [21.0, 35, 30, 52, 48, 77, 95, 120, 18, 29, 41, 44, 66, 60, 110, 150] + [999] * has_missing_row
    frame = pd.DataFrame({"cost": costs, "age": [*range(20, 100, 10)] * 2 + [77] * has_missing_row})

    def write(path):
        frame.astype({"age": "int8"}).to_stata(path, write_index=False, value_labels={"age": {code: "refused"}})
        last_row = np.float64(999).tobytes()
        path.write_bytes(path.read_bytes().replace(last_row + bytes([77]), last_row + bytes([102])))  # 102 is .a

    model = tc.fit("cost ~ age", read(write, ["cost", "age"], "costs.dta"), family="gamma")
    np.testing.assert_allclose(model.coefficients, [2.5586722057, 0.0255408134], rtol=1e-7)
