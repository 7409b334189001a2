"""Build table files and archives with third-party writers."""

import io
import zipfile

import openpyxl


def write_to_bytes(write, **options):
    """Return the bytes that `write(file, **options)` writes."""
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


def build_workbook(**sheets):
    """Return an openpyxl workbook. `sheets` maps each sheet name to its rows."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return workbook


def as_workbook(**sheets):
    """Return `build_workbook(**sheets)` as .xlsx bytes."""
    return write_to_bytes(build_workbook(**sheets).save)


def as_zip(members):
    """Return a ZIP archive of `members`, which maps names to contents."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def extract_zip(content):
    """Return the members of the ZIP archive `content`, by name."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
