"""The columns of a label table that identify the video, subject and face of each row."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from fera_dist.datasets import cells
from fera_dist.datasets.items import RowKey
from fera_dist.datasets.tables import Table

VIDEO_COLUMNS = (
    *("path", "video_path", "file_path", "filepath", "video", "video_file", "video_name"),
    *("videoname", "file", "file_name", "filename", "media_file", "media", "clip", "clip_name"),
    *("movie", "recording", "video_id", "clip_id"),
)
SUBJECT_COLUMNS = (
    *("subject", "subject_id", "subjectid", "subj", "participant", "participant_id"),
    *("participantid", "person", "person_id"),
)
FACE_COLUMNS = ("face_id", "face")


@dataclass(frozen=True)
class KeyColumns:
    """The indices of a table's key columns. An absent column has the index None."""

    video: int | None
    subject: int | None
    face: int | None

    @classmethod
    def from_table(cls, table: Table) -> KeyColumns:
        return cls(
            find_column(table, VIDEO_COLUMNS),
            find_column(table, SUBJECT_COLUMNS),
            find_column(table, FACE_COLUMNS),
        )

    @property
    def indices(self) -> list[int]:
        return [index for index in (self.video, self.subject, self.face) if index is not None]

    def read_key(self, row: Sequence[str]) -> RowKey:
        """Return the video, subject and face in `row`."""
        face = get_cell(row, self.face).lower()
        face_id = cells.parse_number(face)
        if face_id.is_integer():
            face = str(int(face_id))
        return RowKey(get_cell(row, self.video), get_cell(row, self.subject), face)


@dataclass
class LabelFile[Labels]:
    """A parsed label file: the labels of each video, subject and face that it names."""

    groups: dict[RowKey, Labels]
    ignored_values: dict[str, set[str]] = field(default_factory=dict)
    """The distinct values of each ignored column, one of which may be an unrecognised key."""
    has_key_columns: bool = False
    """Whether an interval table has a column for the video or the subject."""
    linked_videos: tuple[str, ...] = ()
    """The paths of the videos that an ELAN document links."""
    has_free_text_subjects: bool = False
    """Whether a subject can be a description, such as "child", instead of an identifier."""


def find_column(table: Table, names: Collection[str]) -> int | None:
    """Return the index of the first of `names` that is in the header, or None."""
    header_names = table.column_names
    return next((header_names.index(name) for name in names if name in header_names), None)


def get_cell(row: Sequence[str], index: int | None) -> str:
    """Return the text of `row[index]`, or "" if `index` is None."""
    return "" if index is None else cells.normalize_cell(row[index])
