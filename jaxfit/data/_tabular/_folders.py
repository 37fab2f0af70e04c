"""A file a sample: in a folder, in its subfolders, or matching a pattern."""

import fnmatch
import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from jaxfit._errors import InputError
from jaxfit._labelled._tensor import Tensor
from jaxfit.data._options import SHEET_OPTIONS, TEXT_OPTIONS, Options, listed, option
from jaxfit.data._tabular._cells import is_number
from jaxfit.data._tabular._layouts import sample_matrices
from jaxfit.data._tabular._matrix import Matrix
from jaxfit.data._tabular._sheets import TEXT_SUFFIXES, text_sheet
from jaxfit.data._tabular._stack import in_natural_order, left_out, samples_among, stack
from jaxfit.data._tabular._xlsx import WORKBOOK_SUFFIXES, workbook_sheets
from jaxfit.data._writing import MANIFEST

_OFTEN_PROSE = (".txt", ".dat")
_Found = list[tuple[Path, Matrix]]


def is_pattern(path: Path) -> bool:
    return not path.exists() and any(mark in str(path) for mark in "*?[")


def entries_of(source: Path) -> list[Path]:
    """What a folder holds, or what a pattern matches, without hidden and temporary files."""
    found = source.iterdir() if source.is_dir() else map(Path, _matches(source))
    return sorted(path for path in found if not path.name.startswith((".", "~$")))


def table_files(entries: Sequence[Path]) -> list[Path]:
    """The files that may be tables. Those named like prose count only if most files are."""
    files = [p for p in entries if p.suffix.lower() in TEXT_SUFFIXES + WORKBOOK_SUFFIXES]
    tables = [p for p in files if p.suffix.lower() not in _OFTEN_PROSE]
    return [p for p in (tables if 2 * len(tables) >= len(files) else files) if p.is_file()]


def files_below(source: Path) -> list[Path]:
    """The files that may be tables in a folder or pattern or, if it has none, in its subfolders."""
    entries = entries_of(source)
    return table_files(entries) or [
        f for d in _subfolders(entries) for f in table_files(entries_of(d))
    ]


def read_folder(source: Path, options: Options) -> Tensor:
    """The samples in a folder or pattern or, if it holds none itself, in its subfolders."""
    options.allow("a folder of matrices", *SHEET_OPTIONS, *TEXT_OPTIONS)
    if options.layout in ("long", "wide"):
        raise InputError(f"{source} holds a file a sample. For a table, give its file.")
    entries = entries_of(source)
    found = _matrices(entries, options)
    if len(found) < 2 and not any(matrix.has_numeric_columns for _, matrix in found):
        below = [entry for folder in _subfolders(entries) for entry in entries_of(folder)]
        if deeper := _without_spectra(_matrices(below, options)):
            found, entries = deeper, entries + below
    samples = samples_among([matrix for _, matrix in found], str(source))
    used = [(path, m) for path, m in found if any(m is sample for sample in samples)]
    _refuse_two_kinds(used, source)
    paths = [path for path, _ in used]
    root = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    placed = [replace(m, folder=_folder_name(path, root)) for path, m in used]
    placed = placed if len(set(paths)) == 1 else in_natural_order(placed)
    return left_out(stack(placed, str(source), options), _unused(entries, paths))


def _matches(pattern: Path) -> list[str]:
    if found := glob.glob(str(pattern), recursive=True):  # noqa: PTH207 (it may be absolute)
        return found
    raise InputError(f"No file matches {pattern}. Check the folder and the pattern.")


def _subfolders(entries: Sequence[Path]) -> Iterator[Path]:
    """At any depth, apart from jaxfit's own results. Links are followed at the first only."""
    for folder in (p for p in entries if p.is_dir() and not (p / MANIFEST).exists()):
        yield folder
        yield from _subfolders([p for p in entries_of(folder) if not p.is_symlink()])


def _matrices(entries: Sequence[Path], options: Options) -> _Found:
    folders = dict.fromkeys(path.parent for path in entries)
    files = [f for at in folders for f in table_files([p for p in entries if p.parent == at])]
    return [(path, matrix) for path in files for matrix in _file_matrices(path, options)]


def _file_matrices(path: Path, options: Options) -> list[Matrix]:
    if path.suffix.lower() in TEXT_SUFFIXES:
        return sample_matrices(text_sheet(path, options), options)
    sheets, notices = workbook_sheets(path, options)
    found = [m for s in sheets if (m := sample_matrices(replace(s, name=path.stem), options))]
    if len(found) > 1:
        raise InputError(
            f"{path} has matrices on several sheets. Keep one in each file of a folder, or give "
            "this workbook as the source."
        )
    return [replace(m, notices=(*m.notices, *notices)) for matrices in found for m in matrices]


def _without_spectra(found: _Found) -> _Found:
    """Without the folders that hold only single spectra, such as absorbance."""
    folders = {path.parent for path, matrix in found if not matrix.is_spectrum}
    return [(path, matrix) for path, matrix in found if path.parent in folders]


def _refuse_two_kinds(found: _Found, source: Path) -> None:
    """Matrices labelled by numbers, beside files of another kind, such as their absorbance."""
    scans = [path for path, matrix in found if matrix.has_numeric_columns]
    others = [path for path, matrix in found if _is_companion(matrix)]
    if not scans or not others:
        return
    pattern = _pattern([path.name for path in scans], [path.name for path in others])
    folder = scans[0].parent if len({path.parent for path in scans}) == 1 else source / "**"
    remedy = f"Give a pattern as the source, in quotes: '{folder / pattern}'." if pattern else ""
    other = dict(found)[others[0]]
    lack = "has no row labels" if other.rows is None else "has other columns"
    raise InputError(
        f"{source} holds files of two kinds: {others[0]} {lack}, unlike {scans[0].name}. "
        + (remedy or f"Move {listed(p.name for p in others)} away, or label them as the rest.")
        + f" If they are of one kind, say what its first row is with {option('header')}."
    )


def _is_companion(matrix: Matrix) -> bool:
    return not any(map(is_number, matrix.columns or ()))


def _pattern(wanted: Sequence[str], others: Sequence[str]) -> str | None:
    """A pattern for the wanted names alone, from their common end or start."""
    end = os.path.commonprefix([name[::-1] for name in wanted])[::-1]
    ends = [end[n:] for n in reversed(range(len(end))) if end[n] in "._- "]
    patterns = [*(f"*{e}" for e in (*ends, end)), f"{os.path.commonprefix(list(wanted))}*"]
    return next((p for p in patterns if not fnmatch.filter(others, p)), None)


def _folder_name(path: Path, root: Path) -> str:
    inside = path.absolute().parent.relative_to(root)
    return inside.as_posix() if inside.parts else root.resolve().name


def _unused(entries: Sequence[Path], used: Sequence[Path]) -> list[str]:
    """The entries that gave no sample, without the contents of a folder that is named itself."""
    needed = {*used, *(folder for path in used for folder in path.parents)}
    unused = dict.fromkeys(path for path in entries if path not in needed)
    return [path.name for path in unused if path.parent not in unused]
