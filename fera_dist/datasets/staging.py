"""Write a dataset's files in a staging directory, so that no partial output is left behind."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fera_dist.errors import InputError

MANIFEST_NAME = "manifest.csv"


@contextmanager
def create_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Create `output_directory`, and yield the absolute path of a hidden directory inside it.

    The caller moves finished files out of the hidden directory, which is then removed.

    Raises:
        InputError: A file system operation failed, here or in the block.
    """
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".staging-", dir=output_directory) as staging_directory:
            yield Path(staging_directory).absolute()
    except OSError as error:
        raise InputError(f"Cannot write into {output_directory}: {error.strerror}.") from error
