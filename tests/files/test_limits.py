import gzip
import zipfile

import openpyxl
import pytest
from openpyxl.styles import Font

import tmlekit as tk


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.append(["a", "b"])
    book.active.append([1, 2])
    return book


@pytest.mark.parametrize("corner", ["Z1048576", "XFD1048576"])
def test_a_stray_cell_far_from_the_table_is_refused_before_the_sheet_is_read(book, corner, tmp_path):
    book.create_sheet("Other")["A1"] = "Notes"
    book["Other"][corner] = " "
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(tk.DataError, match=f"'Other' .* column {corner[:-7]} and row 1048576, but only 2 of"):
        tk.read_table(tmp_path / "t.xlsx")
    assert tk.read_table(tmp_path / "t.xlsx", sheet="Sheet").shape == (1, 2)


def test_a_far_cell_that_has_only_a_format_does_no_harm(book, tmp_path):
    book.active["Z1048576"].font = Font(bold=True)
    book.save(tmp_path / "t.xlsx")
    assert tk.read_table(tmp_path / "t.xlsx").shape == (1, 2)


def test_a_workbook_that_unpacks_past_the_limit(book, tmp_path, monkeypatch):
    monkeypatch.setattr("tmlekit.files.workbook_limits.MOST_BYTES", 1000)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(tk.DataError, match="unpacks to more than 1,000 bytes"):
        tk.read_table(tmp_path / "t.xlsx")


def test_long_compressed_text_is_measured_and_then_read_or_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("tmlekit.files.delimited.KEPT_BYTES", 100)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 1000))
    assert tk.read_table(tmp_path / "t.csv.gz").shape == (1000, 2)
    monkeypatch.setattr("tmlekit.files.delimited.MOST_BYTES", 1000)
    with pytest.raises(tk.DataError, match="more than 1,000 bytes"):
        tk.read_table(tmp_path / "t.csv.gz")


def test_a_saved_result_that_swells_is_refused_before_it_is_unpacked(tmp_path):
    with zipfile.ZipFile(tmp_path / "r.tmle", "w") as archive:
        archive.writestr("result.json", "{}")
        archive.getinfo("result.json").file_size = 3 * 10**9
    with pytest.raises(tk.FileError, match="unpacks to 3,000,000,000 bytes"):
        tk.load(tmp_path / "r.tmle")
