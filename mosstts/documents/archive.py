"""Opens the ZIP archive that an EPUB or a Word file is, within limits."""

import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import InputError
from .blocks import one_line
from .document import MAX_TEXT_BYTES
from .elements import check_tag_count

MAX_FILES = 50_000
# Both formats allow only these two. Python unpacks the others without a limit on their size.
COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
ENCRYPTED_FLAG = 1
COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, ValueError)


class Archive:
    """The files in an archive. Their paths match in any case, since books made on Windows often disagree about it."""

    def __init__(self, zip_file: zipfile.ZipFile, name: str) -> None:
        self.name = name
        self.paths = zip_file.namelist()
        if len(self.paths) > MAX_FILES:
            raise InputError(f"{name} holds more than {MAX_FILES:,} files. Split it.")
        self._zip_file = zip_file
        self._entries = {path_key(entry.filename): entry for entry in zip_file.infolist()}
        self._text_bytes = 0
        self._tags = 0

    def __contains__(self, path: str) -> bool:
        return path_key(path) in self._entries

    def size(self, path: str) -> int:
        return self._entry(path).file_size

    def markup(self, path: str) -> bytes:
        """A file of XML, HTML or CSS, which counts towards the limits on the whole archive's text."""
        self._text_bytes += self.size(path)
        if self._text_bytes > MAX_TEXT_BYTES:
            raise InputError(f"{self.name} unpacks to over {MAX_TEXT_BYTES // 10**6} MB of text. Split it.")
        data = self.unpack(path)
        self._tags += data.count(b"<")
        check_tag_count(self._tags, self.name)
        return data

    def unpack(self, path: str) -> bytes:
        entry = self._entry(path)
        if entry.flag_bits & ENCRYPTED_FLAG:
            raise InputError(f"{self.name} is protected by a password. Use a copy without.")
        if entry.compress_type not in COMPRESSIONS:
            raise InputError(f"{self.name} is packed in a way that its format does not allow. Export it again.")
        try:
            with self._zip_file.open(entry) as file:
                # Only the stated size is read, so that an archive which understates it cannot pass the limit.
                return file.read(entry.file_size)
        except (*DAMAGE, OSError) as error:
            raise _damaged(self.name, error) from None

    def _entry(self, path: str) -> zipfile.ZipInfo:
        if path not in self:
            raise InputError(f"{self.name} lacks {one_line(path) or 'its package file'}. Download or export it again.")
        return self._entries[path_key(path)]


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    try:
        with path.open("rb") as file:
            if file.read(len(COMPOUND_FILE_SIGNATURE)) == COMPOUND_FILE_SIGNATURE:
                raise InputError(f"{path.name} has a password, or is in Word's old format. Save it as a plain DOCX.")
        zip_file = zipfile.ZipFile(path)
    except OSError as error:
        raise InputError.unreadable(path, error) from None
    except InputError:
        raise
    except DAMAGE as error:
        raise _damaged(path.name, error) from None
    with zip_file:
        yield Archive(zip_file, path.name)


def path_key(path: str) -> str:
    """The form in which paths are compared. macOS writes accents apart from their letters."""
    return unicodedata.normalize("NFC", path).replace("\\", "/").lower()


def _damaged(name: str, error: Exception) -> InputError:
    return InputError(f"{name} is damaged or incomplete ({one_line(str(error))}). Download or export it again.")
