import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tmlekit as tk

FRAME = pd.DataFrame({"std_error": [-1 / 3, np.nan], "n": [1, 2]}, pd.Index(["a", "b"], name="row"))


def everywhere(text):
    return pd.DataFrame({text: [text]}, pd.Index([text], name="row"))


def test_each_format():
    assert tk.format_table(FRAME, "csv") == "row,std_error,n\na,-0.3333333333333333,1\nb,,2\n"
    assert tk.format_table(FRAME, "markdown").splitlines() == [
        "| row | std_error | n |",
        "| --- | ---: | ---: |",
        "| a | -0.3333 | 1 |",
        "| b |  | 2 |",
    ]
    assert tk.format_table(FRAME, "latex").splitlines()[:5] == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"row & std\_error & n \\",
        r"\midrule",
        r"a & $-$0.3333 & 1 \\",
    ]
    assert (
        tk.format_table(FRAME.reset_index(drop=True), "csv", float_format="{:.1f}".format)
        == "std_error,n\n-0.3,1\n,2\n"
    )


@pytest.mark.parametrize(
    ("text", "in_csv", "in_latex", "in_markdown"),
    [
        ("=1+1", "'=1+1", "=1+1", "=1+1"),
        ("a$b_c$", "a$b_c$", r"a\$b\_c\$", "a&#36;b_c&#36;"),
        ("dose (mg/kg)",) * 4,
        ("<script>", "<script>", r"\textless{}script\textgreater{}", "&#60;script&#62;"),
        ("[a]|\\b 5%", "[a]|\\b 5%", r"{[}a{]}\textbar{}\textbackslash{}b 5\%", r"\[a\]\|\\b 5%"),
    ],
)
def test_text_stays_text(text, in_csv, in_latex, in_markdown):
    assert tk.format_table(everywhere(text), "csv").splitlines() == [f"row,{in_csv}", f"{in_csv},{in_csv}"]
    assert tk.format_table(everywhere(text), "latex").splitlines()[4] == rf"{in_latex} & {in_latex} \\"
    assert tk.format_table(everywhere(text), "markdown").splitlines()[2] == f"| {in_markdown} | {in_markdown} |"


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text('=+-@a ,"\t\n', min_size=1, max_size=5))
def test_no_csv_cell_is_a_formula_and_none_is_lost(text):
    header, row = csv.reader(io.StringIO(tk.format_table(everywhere(text), "csv")))
    for cell in (header[1], *row):
        assert not cell.lstrip().startswith(tuple("=+-@"))
        assert cell.removeprefix("'") == text


def test_an_unknown_format():
    with pytest.raises(tk.OptionError, match="Did you mean 'latex'"):
        tk.format_table(FRAME, "tex")
