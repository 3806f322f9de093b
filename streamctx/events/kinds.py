"""What kind of file a name, or the first bytes, point to."""

from __future__ import annotations

import os
import re
from pathlib import PurePath

_FORMATS = {
    "chars": ".txt",
    "bytes": ".bin",
    "log": ".log",
    "logfmt": ".logfmt",
    "csv": ".csv .tsv",
    "jsonl": ".jsonl .ndjson .json",
    "xes": ".xes",
    "parquet": ".parquet .pq",
    "xlsx": ".xlsx .xlsm",
    "fasta": ".fasta .fa .fna .faa .ffn .fas",
    "fastq": ".fastq .fq",
}
SUFFIXES = {suffix: name for name, suffixes in _FORMATS.items() for suffix in suffixes.split()}
RESIDUES = {".faa": "protein", ".fna": "dna", ".ffn": "dna"}

_EXPORT = "Export it as CSV"
_UNPACK = "Unpack it first"
_TO_FASTA = "Convert it to FASTA or FASTQ"

# What a file begins with, what it then is, and the way out.
_BINARY = [
    (rb"PAR1[\x00-\x1f]", "a Parquet file", "Use --format parquet"),
    (rb"PK\x03\x04", "a zip archive or an office document", f"{_UNPACK}, or use --format xlsx"),
    (rb"\xd0\xcf\x11\xe0", "an old or locked office document", "Save it as xlsx or CSV"),
    (rb"%PDF-\d", "a PDF document", "Save its text"),
    (rb"SQLite format 3\x00", "an SQLite database", _EXPORT),
    (rb"ARROW1\x00", "an Arrow or Feather file", "Save it as Parquet"),
    (rb"Obj\x01", "an Avro file", _EXPORT),
    (rb"ORC[\x00-\x1f]", "an ORC file", _EXPORT),
    (rb"\x89HDF", "an HDF5 file", _EXPORT),
    (rb"\x93NUMPY", "a numpy array", "Load it in Python, and pass it to update_many"),
    (rb"\x80[\x04\x05]\x95", "a Python pickle", _EXPORT),
    (rb"BZh\d1AY&SY", "compressed by bzip2", _UNPACK),
    (rb"\xfd7zXZ", "compressed by xz", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "compressed by zstd", _UNPACK),
    (rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[\x00 ]", "an archive", _UNPACK),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", "a picture", "Name a file of events"),
    (rb"BAM\x01|CRAM[\x02-\x04]", "a BAM or CRAM file", _TO_FASTA),
    (rb"\xd4\xc3\xb2\xa1|\n\r\r\n.{4}M<", "a packet capture", _EXPORT),
    (rb"ElfFile\x00|LPKSHHRH", "a binary system log", "Export it as text"),
    (rb".\xa6format\xa9streamctx", "a streamctx state file", "Name it with --state"),
]
_TEXT = [
    (rb"(<\?xml[^>]*>\s*)?(?><!--.*?-->\s*)*<log[ >]", "an XES log", "Use --format xes"),
    (rb"(?i:<!doctype html|<html[ >])", "a web page", "Save its text"),
    (rb"<\?xml ", "an XML document", _EXPORT),
    (rb"@HD\t|@SQ\t", "a SAM file", _TO_FASTA),
    (rb"@[^\n]*\n[A-Za-z]+\r?\n\+", "a FASTQ file", "Use --format fastq"),
    (rb"LOCUS {3}|ID {3}\w+;", "a GenBank or EMBL file", _TO_FASTA),
    (rb"##fileformat=VCF|##gff-version", "a VCF or GFF file", _EXPORT),
    (rb"\{\\rtf", "an RTF document", "Save its text"),
]
_ROTATED = re.compile(r"(?<=\.log)[.-][\d-]+$")


def suffix_of(path: str | os.PathLike[str]) -> str:
    """In small letters, and without what gzip and logrotate add."""
    return PurePath(_ROTATED.sub("", os.fspath(path).lower().removesuffix(".gz"))).suffix


def refuse_other_kinds(start: bytes, name: str, format: str, is_guess: bool) -> None:
    """Stop at a file that is plainly not in the format. Any text may be read as text on request."""
    if format == "bytes":
        return
    is_text_welcome = format == "xes" or (
        format in ("chars", "words", "lines", "log") and not is_guess
    )
    start = start[:2000].removeprefix(b"\xef\xbb\xbf")
    for kinds, raw in (_BINARY, "bytes"), ([] if is_text_welcome else _TEXT, "chars"):
        for pattern, kind, remedy in kinds:
            if re.match(pattern, start, re.DOTALL) and not remedy.endswith(f"--format {format}"):
                raise ValueError(
                    f"{name} is {kind}, which is not read as {format}. {remedy}. "
                    f"To learn it as it stands, use --format {raw}."
                )
