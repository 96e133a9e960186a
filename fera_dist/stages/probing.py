"""The probing stage: hash each input and count its frames."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from fera_dist.datasets import Item, read_own_features
from fera_dist.errors import InputError, ItemError
from fera_dist.execution.executor import Executor
from fera_dist.execution.tasks import Task
from fera_dist.faces import Registration
from fera_dist.media import Timeline, get_media_kind, packet_index, scan
from fera_dist.store import Store
from fera_dist.tracks.clips import Clip, InputFile, get_timeline_key, read_stored_timeline

MIN_SPLIT_BYTES = 2**22  # a smaller video is scanned in about a second
_BATCH_SIZE = 64  # items
_FRAME_RANGES_PER_THREAD = 4


def probe_items(
    executor: Executor,
    items: Sequence[Item],
    registration: Registration,
    own_feature_names: Sequence[str],
    allow_packet_index: bool = False,
) -> tuple[dict[Item, Clip], list[ItemError]]:
    """Return the clip of each of `items` that can be read, and the errors of the others.

    Args:
        executor: Runs the tasks.
        items: The items to probe.
        registration: How their faces will be registered.
        own_feature_names: The user's own features that each item must have.
        allow_packet_index: Leave frame counts from packets unverified, for a caller that will
            decode every frame anyway.
    """
    executor.worker_validator.require_paths(
        path for item in items for path in _list_item_paths(item, own_feature_names)
    )
    clips: dict[Item, Clip] = {}
    errors: dict[Item, InputError] = {}

    def run_probes(probed_items: Sequence[Item], indexable_items: Container[Item]) -> None:
        tasks = {
            item: Task(
                _probe_item,
                (executor.store, item, registration, own_feature_names, item in indexable_items),
                input_path=item.path,
            )
            for item in probed_items
        }
        result = executor.run_stage("Reading files", [*tasks.values()], _BATCH_SIZE)
        for item, task in tasks.items():
            if task in result.errors:
                errors[item] = result.errors[task]
            else:
                clips[item] = result.values[task]

    if own_feature_names:  # their lengths are checked against the frame count, so it must be exact
        run_probes(items, ())
    elif allow_packet_index:
        run_probes(items, set(items))
    else:
        run_probes(items, _find_large_videos(items, executor.thread_count))
        indexed_clips = {item: clip for item, clip in clips.items() if clip.is_packet_indexed}
        if indexed_clips:
            verified_clips = _verify_packet_indices(executor, set(indexed_clips.values()))
            for item, clip in indexed_clips.items():
                clips[item] = replace(clip, is_packet_indexed=False)
            run_probes([i for i, clip in indexed_clips.items() if clip not in verified_clips], ())
    clips = {item: clips[item] for item in items if item not in errors}
    executor.lease.claim(
        get_timeline_key(clip.file, clip.fps, clip.is_packet_indexed)
        for clip in clips.values()
        if clip.kind != "photo"
    )
    return clips, [ItemError(item.name, str(errors[item])) for item in items if item in errors]


def _list_item_paths(item: Item, own_feature_names: Sequence[str]) -> list[Path]:
    """Return the files of `item` that workers read."""
    paths = [item.path, *(path for name, path in item.features if name in own_feature_names)]
    return [*paths, item.landmarks] if item.landmarks else paths


def _find_large_videos(items: Sequence[Item], thread_count: int) -> set[Item]:
    """Return the `items` that one thread would still be scanning after the others had finished."""
    sizes = {}
    for item in items:
        with suppress(OSError, ValueError):  # probing reports the cause
            sizes[item] = item.path.stat().st_size
    min_size = max(MIN_SPLIT_BYTES, 1.25 * sum(sizes.values()) / thread_count)
    return {item for item, size in sizes.items() if size > min_size}


def _verify_packet_indices(executor: Executor, clips: set[Clip]) -> set[Clip]:
    """Decode `clips` on all workers, and store and return those whose packet index is right."""
    store = executor.store
    executor.lease.claim(get_timeline_key(c.file, c.fps, is_packet_indexed=True) for c in clips)
    timelines = {clip: clip.read_timeline(store) for clip in clips}
    range_count = _FRAME_RANGES_PER_THREAD * executor.thread_count
    tasks_by_clip = {
        clip: [
            Task(_verify_frames, (store, clip, frames), cost=len(frames), input_path=clip.file.path)
            for frames in packet_index.split_frame_ranges(timeline, range_count)
        ]
        for clip, timeline in timelines.items()
    }
    result = executor.run_stage("Counting frames", [*chain(*tasks_by_clip.values())])
    verified_clips = {clip for clip in clips if not result.find_error(tasks_by_clip[clip])}
    for clip in verified_clips:
        _write_timeline(
            store, clip.file, clip.fps, replace(timelines[clip], is_packet_indexed=False)
        )
    return verified_clips


def _verify_frames(store: Store, clip: Clip, frames: range) -> None:
    packet_index.verify_frame_index(clip.file.path, clip.read_timeline(store), frames)
    clip.file.validate_unchanged()


def _write_timeline(store: Store, file: InputFile, fps: float | None, timeline: Timeline) -> None:
    key = get_timeline_key(file, fps, timeline.is_packet_indexed)
    store.write_archive(key, timeline.to_arrays(), {"frames": len(timeline)})


def _load_timeline(
    store: Store, file: InputFile, fps: float | None, allow_packet_index: bool
) -> Timeline:
    """Return the timeline of `file` from `store`, or else compute and store it."""
    kind = get_media_kind(file.path)
    if kind == "photo":
        return scan(file.path)
    allow_packet_index = allow_packet_index and kind == "video"
    for is_packet_indexed in (False, True) if allow_packet_index else (False,):
        (metadata,) = store.read_metadata([get_timeline_key(file, fps, is_packet_indexed)])
        if metadata is not None:
            return read_stored_timeline(store, file, fps, is_packet_indexed)
    timeline = packet_index.index_packets(file.path) if allow_packet_index else None
    timeline = timeline or scan(file.path, fps)
    file.validate_unchanged()
    _write_timeline(store, file, fps, timeline)
    return timeline


def _probe_item(
    store: Store,
    item: Item,
    registration: Registration,
    own_feature_names: Sequence[str],
    allow_packet_index: bool,
) -> Clip:
    file = InputFile.from_path(item.path)
    timeline = _load_timeline(store, file, item.fps, allow_packet_index)
    feature_paths = dict(item.features)
    for name in own_feature_names:
        if name not in feature_paths:
            raise InputError(
                f"{item.location}: the feature {name!r} needs an array for {item.name}; "
                f"name a .npy file in a manifest's column feature_{name}."
            )
        read_own_features(feature_paths[name], len(timeline))
    return Clip(
        file=file,
        fps=item.fps,
        kind=timeline.kind,
        frame_count=len(timeline),
        frame_rate=timeline.rate,
        discontinuities=tuple(np.flatnonzero(timeline.discontinuities).tolist()),
        is_aligned=item.face == "aligned",
        landmarks=InputFile.from_path(item.landmarks) if item.landmarks else None,
        own_features=tuple(
            (name, InputFile.from_path(feature_paths[name])) for name in own_feature_names
        ),
        registration=registration,
        is_packet_indexed=timeline.is_packet_indexed,
    )
