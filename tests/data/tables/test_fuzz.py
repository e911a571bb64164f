"""Damaged files give a table or an InputError, and the fast path never changes which."""

import gzip
import io
import random

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

import curvewise as cw
from curvewise.data.tables import storage, text

ROWS = [
    "{i},{y:.3f}",
    "{i}.5;{y:.6e};",
    "  {i:5d}  {y:9.4f}  ok",
    '"{i}","{y}","a, b"',
    "well {i}\t{y:.2f}\t{i}",
    "2024-03-{day:02d} 10:15:00,{y}",
    "{day}/3/24 9:30 {y:.1f}",
    ",{i},{y:.1f}%,",
    "{i}|{y:,.2f}",
]
HEADS = ["", "a,b\n", "# a b c\n", "Title\n\na;b\n(s);(V)\n", 'sep=,\n"a\nb",c,d\n', "a\tb\tc\n"]
PIECES = [*',;|\t "\n\r#%-+.eE0\0\x1a/:é\ufeff−', "\n\n", "NaN", "inf", "1e999", "\n# x\n", "Total"]


def damaged_text(seed, count):
    chance = random.Random(seed)
    row = chance.choice(ROWS)
    lines = (row.format(i=i, day=i % 28 + 1, y=chance.gauss(0, 900)) for i in range(count))
    body = "\n".join(lines) + "\n"
    if chance.random() < 0.2:
        body = body.replace(".", ",")
    content = chance.choice(HEADS) + body
    for _ in range(chance.choice([0, 1, 1, 2, 8])):
        start = chance.randrange(len(content) + 1)
        stop = start + chance.choice([0, 0, 1, 3, 20])
        content = content[:start] + chance.choice(["", *PIECES]) + content[stop:]
    return content.replace("\n", chance.choice(["\n", "\n", "\r\n", "\r"]))


def outcome(path, **options):
    """The description and every column, with a refusal in place of what is refused."""
    try:
        table = cw.read(path, **options)
    except cw.InputError as refusal:
        return [str(refusal)]
    found = [table.description, table.data_columns, table.where(-1)]
    for i in range(len(table.names)):
        try:
            found.append(str(table[i].tolist()))
        except cw.InputError as refusal:
            found.append(str(refusal))
    return found


def test_damaged_text_gives_a_table_or_a_refusal(saved):
    options = [{}, {}, {}, {"header": True}, {"header": False}, {"rows": 2}, {"separator": ";"}]
    outcomes = [
        outcome(saved(damaged_text(seed, 1 + seed % 9) or "\n"), **options[seed % 7])
        for seed in range(1000)
    ]
    assert 300 < sum(len(each) > 1 for each in outcomes) < 950


def test_damaged_binary_files_give_a_table_or_a_refusal(saved):
    book, sheet, columns = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in (["t", "U"], [1, 2.5], [2, 3.5]):
        book.active.append(row)
    book.save(sheet)
    parquet.write_table(pa.table({"t": [1, 2], "U": [2.5, None], "s": ["a", "b"]}), columns)
    plain = b"t,U\n1,2.5\n2,3.5\n"
    wholes = [sheet.getvalue(), columns.getvalue(), gzip.compress(plain, mtime=0), plain * 9]
    chance, refused = random.Random(0), 0
    for trial in range(400):
        content = bytearray(wholes[trial % 4])
        for _ in range(3):
            content[chance.randrange(len(content))] = chance.randrange(256)
        refused += len(outcome(saved(bytes(content)))) == 1
    assert 100 < refused < 400


@pytest.mark.parametrize("seeds", [range(100), range(100, 200), [524, 671, 866, 947, 1104]])
def test_the_fast_path_agrees_with_the_general_one(saved, monkeypatch, seeds):
    for seed in seeds:
        path = saved(damaged_text(seed, 160))
        general = outcome(path)
        with monkeypatch.context() as patch:
            patch.setattr(storage, "CHUNK_BYTES", 400)
            patch.setattr(storage, "TAIL_BYTES", 100)
            patch.setattr(text, "FAST_PATH_BYTES", 150)
            assert outcome(path) == general, seed


def test_the_fast_path_rounds_as_python_does(saved, rng):
    wide = rng.integers(0, 2**63 - 2**53, 8000).view(np.float64)
    usual = rng.normal(size=8000) * 10.0 ** rng.integers(-8, 20, 8000)
    cells = [
        form % value
        for form in ("%r", "%.18e", "%.5E")
        for value in (*wide.tolist(), *usual.tolist())
    ]
    cells += [f"{value:.{digits}f}" for digits in (0, 3, 12) for value in usual]
    # Halfway between two floats, and one unit to either side.
    for shift, scale in ((1, 0), (10, 0), (-1, 1), (-3, 3)):
        odd = [2 * n + 1 for n in rng.integers(2**52, 2**53, 500).tolist()]
        halves = [n * 10**scale * 2 ** (shift + 4) // 32 for n in odd]
        cells += [f"{half + step}e-{scale}" for half in halves for step in (-1, 0, 1)]
    cells += [
        "-0",
        "+.5",
        "5.",
        "1e22",
        "1e23",
        "0e999",
        "0.000000000000000000001234",
        "9" * 20,
    ] * 200
    table = cw.read(saved("n,value\n" + "".join(f"1,{cell}\n" for cell in ["0.5", *cells])))
    assert table["value"][1:].tobytes() == np.array(list(map(float, cells))).tobytes()
