"""Size limits on table and label files, and XML parsing in bounded memory."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from fera_dist.errors import InputError

MAX_COLUMNS = 2000
MAX_ROW_CHARACTERS = 100_000
MAX_XML_MEGABYTES = 20
MAX_XML_TAGS = 1_000_000
_MAX_NAMESPACE_CHARACTERS = 200


@dataclass(frozen=True)
class TableLimits:
    """The maximum size of one kind of table."""

    megabytes: int
    lines: int
    cells: int


MANIFEST_LIMITS = TableLimits(megabytes=100, lines=500_000, cells=50_000_000)
LABEL_LIMITS = TableLimits(megabytes=100, lines=1_000_000, cells=50_000_000)
LANDMARK_LIMITS = TableLimits(megabytes=2000, lines=1_000_000, cells=300_000_000)


@contextmanager
def guard_file_read(path: Path, megabytes: int) -> Iterator[None]:
    """Require `path` to be a regular file of at most `megabytes`.

    An I/O or decoding error in the block is raised as an InputError that names `path`.
    """
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not a file.")
        if status.st_size > megabytes * 1_000_000:
            raise InputError(
                f"{path} has {status.st_size:,} bytes, over the limit of {megabytes} MB; split it."
            )
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text; save it as "CSV UTF-8" or .xlsx.') from None


def parse_xml(path: Path, data: bytes, target: Any) -> Any:
    """Feed `data`, the XML read from `path`, to the ElementTree parser target `target`.

    Returns the result of `target.close()`. Rejects declarations that expand during parsing.
    """
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import DefusedXMLParser

    def reject_declaration(*_: object) -> NoReturn:
        raise DefusedXmlException

    def validate_namespace(prefix: str | None, uri: str | None) -> None:
        if len(uri or "") > _MAX_NAMESPACE_CHARACTERS:
            reject_declaration()

    parser = DefusedXMLParser(target=target)
    # Like an entity, a default attribute or a namespace is written once and repeated in each tag.
    parser.parser.AttlistDeclHandler = reject_declaration
    parser.parser.StartNamespaceDeclHandler = validate_namespace
    try:
        parser.feed(data)
        return parser.close()
    except DefusedXmlException:
        raise InputError(
            f"{path} declares XML entities, default attributes or an overlong namespace, which "
            "are not allowed; save it again from the program that created it."
        ) from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not well-formed XML ({error}); save it again.") from None


def read_xml(path: Path) -> Element:
    """Return the root element of the XML file at `path`, enforcing the size limits."""
    with guard_file_read(path, MAX_XML_MEGABYTES):
        data = path.read_bytes()
    if data.count(b"<") > MAX_XML_TAGS:
        raise InputError(f"{path} is over the limit of {MAX_XML_TAGS:,} XML tags; split it.")
    return parse_xml(path, data, TreeBuilder())
