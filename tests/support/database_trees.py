"""Write small directory trees in the layouts of the standard databases.

Each function in `TREES` takes a `root` and `render(subject_index, frame_count)`, which yields RGB
frames. Subject indices range from 0 to `SUBJECTS - 1`. In a tree that codes AUs, AU12 is present
in the frames that `smiling` selects, and CK+ and Bosphorus add items without AU12. The emotion
trees contain happiness and sadness for each subject.
"""

import numpy as np
from PIL import Image

from fera_dist.media import write_video

SUBJECT_COUNT = 4
FRAME_COUNT = 12
DISFA_SUBJECTS = ("SN001", "SN013", "SN003", "SN009")
BP4D_SUBJECTS = ("F001", "F003", "M003", "M001")


def get_smile_mask(frame_count):
    """Return a mask of the frames that show AU12: the second half of `frame_count`."""
    return np.arange(frame_count) >= frame_count // 2


AU12_PRESENCE = get_smile_mask(FRAME_COUNT).astype(int)


def write_lines(path, lines):
    """Write `lines` to `path`, creating its directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_clip(path, frames, frame_rate=25):
    """Write `frames` to the video `path`, creating its directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, frames, frame_rate)


def write_images(directory, name_template, frames, first_number):
    """Write `frames` into `directory`, named by `name_template` from `first_number` on."""
    directory.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, first_number):
        Image.fromarray(frame).save(directory / name_template.format(number))


def format_scientific(*numbers):
    """Return `numbers` as one line of a CK+ or UNBC-McMaster label file."""
    return "".join(f"{number:16.7e}" for number in numbers)


def write_ck_plus(root, render):
    sequences = [("001", [(6, 0), (12, 4)], 5), ("002", [(4, 2)], 6), ("003", [(12, 0)], None)]
    for subject in range(SUBJECT_COUNT):
        for sequence, aus, emotion in sequences:
            directory = f"S00{subject}/{sequence}"
            stem = f"S00{subject}_{sequence}_"
            frames = render(subject, FRAME_COUNT)
            write_images(root / "cohn-kanade-images" / directory, stem + "{:08d}.png", frames, 1)
            peak_stem = f"{directory}/{stem}{FRAME_COUNT:08d}"
            facs_lines = [format_scientific(*au) for au in aus]
            write_lines(root / f"FACS_labels/FACS/{peak_stem}_facs.txt", facs_lines)
            if emotion:
                write_lines(root / f"Emotion/{peak_stem}_emotion.txt", [format_scientific(emotion)])
    write_lines(root / "cohn-kanade-images/S000/001/.DS_Store", ["x"])


def write_disfa(root, render):
    for subject, name in enumerate(DISFA_SUBJECTS):
        frames = render(subject, FRAME_COUNT)
        write_clip(root / f"Videos_LeftCamera/LeftVideo{name}_comp.avi", frames, 20)
        for au, intensities in ((12, AU12_PRESENCE * 3), (4, np.arange(FRAME_COUNT) % 3)):
            lines = [f"{frame},{intensity}" for frame, intensity in enumerate(intensities, 1)]
            write_lines(root / f"ActionUnit_Labels/{name}/{name}_au{au}.txt", lines)


def write_disfa_plus(root, render):
    for subject, name in enumerate(DISFA_SUBJECTS):
        trial = f"{name}/A1_AU12_TrailNo_1"
        write_images(root / "Images" / trial, "{:03d}.jpg", render(subject, FRAME_COUNT), 0)
        lines = [f"{frame:03d}.jpg     {3 * au12}" for frame, au12 in enumerate(AU12_PRESENCE)]
        write_lines(root / "Labels" / trial / "AU12.txt", ["# intensities", "", *lines])


def write_bp4d(root, render):
    """Images count from 0 and labels from 1. The first two images are not coded."""
    for subject, name in enumerate(BP4D_SUBJECTS):
        frames = render(subject, FRAME_COUNT)
        write_images(root / f"BP4D-training/{name}/T1", "{:04d}.jpg", frames, 0)
        rows = np.full((FRAME_COUNT, 100), 9)
        rows[:, 0] = np.arange(1, FRAME_COUNT + 1)
        rows[:, 4] = np.resize([0, 1, 9], FRAME_COUNT)
        rows[:, 12] = AU12_PRESENCE
        rows[:, 99] = 0
        table = [range(100), *rows[2:]]
        write_lines(root / f"AUCoding/{name}_T1.csv", [",".join(map(str, row)) for row in table])
        lines = [f"{frame},{3 * au12}" for frame, au12 in enumerate(AU12_PRESENCE, 1)]
        write_lines(root / f"AU Intensity Codes3.0/AU12/{name}_T1_AU12.csv", ["3,9", *lines[3:]])


def write_gemep_fera(root, render):
    for subject in range(SUBJECT_COUNT):
        name = f"train_00{subject}"
        write_clip(root / f"train/{name}/{name}.avi", render(subject, FRAME_COUNT))
        rows = np.zeros((FRAME_COUNT, 50), int)
        rows[:, 11] = AU12_PRESENCE
        rows[:2, -1] = 1  # speech
        write_lines(root / f"train/{name}/{name}-au.dat", [" ".join(map(str, row)) for row in rows])


def write_mmi(root, render):
    phase_starts = (1, FRAME_COUNT // 2 + 1, FRAME_COUNT - 3, FRAME_COUNT - 1)
    markers = "".join(
        f'<Marker Type="{phase}" Frame="{frame}"/>' for phase, frame in enumerate(phase_starts)
    )
    for subject in range(SUBJECT_COUNT):
        for clip_index, (au, emotion) in enumerate([("12", 4), ("15L", 5)]):
            directory = root / f"Sessions/{2 * subject + clip_index + 1}"
            stem = f"S00{subject}-10{clip_index}"
            write_clip(directory / f"{stem}.avi", render(subject, FRAME_COUNT))
            write_lines(directory / "session.xml", ['<session><track view="0"/></session>'])
            emotion_xml = f'<c><Metatag Name="Emotion" Value="{emotion}"/></c>'
            write_lines(directory / f"{stem}.xml", [emotion_xml])
            phase_xml = f'<c><ActionUnit Number="{au}">{markers}</ActionUnit></c>'
            write_lines(directory / f"{stem}-oao_aucs.xml", [phase_xml])


def write_bosphorus(root, render):
    """Each subject's photos are the frames of one rendered clip."""
    lines = ["FACS codes", "name -> codes"]
    code_by_name = {
        "N_N_0": "0",
        "UFAU_4_0": "4B",
        "YR_R45_0": "0",
        "LFAU_12_0": "12",
        "E_HAPPY_0": "6B+L12C+25",
        "LFAU_12LW_0": "12A",
    }
    for subject in range(SUBJECT_COUNT):
        frames = render(subject, len(code_by_name))
        for (name, code), frame in zip(code_by_name.items(), frames, strict=True):
            write_images(root / f"bs00{subject}", f"bs00{subject}_{name}.png", [frame], 0)
            lines.append(f"bs00{subject}_{name} ->  {code}")
    write_lines(root / "facscodes/facscodes.lst", lines)


def write_unbc_mcmaster(root, render):
    smile_lines = [format_scientific(12, 3, 0, 0), format_scientific(43, 0, 0, 0)]
    for subject in range(SUBJECT_COUNT):
        stem = f"ll04{subject}t1aaaff"
        directory = f"04{subject}-ll04{subject}/{stem}"
        frames = render(subject, FRAME_COUNT)
        write_images(root / "Images" / directory, stem + "{:03d}.png", frames, 1)
        for frame, au12 in enumerate(AU12_PRESENCE, 1):
            name = f"{directory}/{stem}{frame:03d}_facs.txt"
            write_lines(root / "Frame_Labels/FACS" / name, smile_lines if au12 else [])
            write_lines(root / "Frame_Labels/PSPI" / name, [format_scientific(au12)])


def write_aff_wild2(root, render):
    lines = [f"{frame % 3 - 1},{au12}" for frame, au12 in enumerate(AU12_PRESENCE)]
    for subject in range(SUBJECT_COUNT):
        write_clip(root / f"batch1/video{subject}.mp4", render(subject, FRAME_COUNT))
        split = "Train_Set" if subject % 2 else "Validation_Set"
        name = f"{split}/video{subject}.txt"
        write_lines(root / "annotations/AU_Detection_Challenge" / name, ["AU4,AU12", *lines])
        write_lines(root / "annotations/EXPR_Classification_Challenge" / name, ["Neutral"])


def build_elan_document(tiers, header=""):
    """Return an ELAN document for `tiers`, {name: [(onset ms, offset ms, text), ...]}."""
    time_slots = []
    tier_elements = []
    for tier, annotations in tiers.items():
        tier_elements.append(f'<TIER TIER_ID="{tier}">')
        for onset, offset, value in annotations:
            slot = len(time_slots)
            time_slots.append(f'<TIME_SLOT TIME_SLOT_ID="ts{slot}" TIME_VALUE="{onset}"/>')
            time_slots.append(f'<TIME_SLOT TIME_SLOT_ID="ts{slot + 1}" TIME_VALUE="{offset}"/>')
            tier_elements.append(
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{slot}" '
                f'TIME_SLOT_REF1="ts{slot}" TIME_SLOT_REF2="ts{slot + 1}">'
                f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        tier_elements.append("</TIER>")
    return (
        f'<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds">{header}</HEADER>'
        f"<TIME_ORDER>{''.join(time_slots)}</TIME_ORDER>"
        f"{''.join(tier_elements)}</ANNOTATION_DOCUMENT>"
    )


def write_semaine(root, render):
    """The first frame is not coded."""
    smile = (FRAME_COUNT // 2 * 20 + 5, (FRAME_COUNT - 1) * 20, "")
    tiers = {"Speech": [(0, 40, "so")], "AU12": [smile], "AU2": [], "AU4": []}
    for subject in range(SUBJECT_COUNT):
        directory = root / f"SEMAINE-Sessions/rec{subject + 1}"
        write_clip(directory / "frontal.avi", render(subject, FRAME_COUNT), 50)
        write_lines(directory / "coding.eaf", [build_elan_document(tiers)])
        write_lines(directory.with_suffix(".txt"), [f"1 {FRAME_COUNT + 3}"])


def write_am_fed(root, render):
    lines = [
        "Time,Smile,Au17,Unilateral_LAU14,57",
        "0,0,33.3,0,0",
        "0.1,0,66.7,100,0",
        f"{FRAME_COUNT // 2 / 14:.3f},50,0,0,100",
    ]
    for subject in range(SUBJECT_COUNT):
        write_clip(root / f"Videos - FLV/ab-{subject}.flv", render(subject, FRAME_COUNT), 14)
        write_lines(root / f"AU Labels/ab-{subject}-label.csv", lines)


def write_ravdess(root, render):
    for subject in range(SUBJECT_COUNT):
        actor = f"{subject + 1:02d}"
        directory = root / f"Video_Speech_Actor_{actor}/Actor_{actor}"
        for modality, emotion in ((1, 3), (2, 3), (2, 4), (1, 1)):
            name = f"0{modality}-01-0{emotion}-01-01-01-{actor}.mp4"
            write_clip(directory / name, render(subject, FRAME_COUNT))


def write_crema_d(root, render):
    for subject in range(SUBJECT_COUNT):
        for emotion in ("HAP", "SAD", "NEU"):
            name = f"100{subject + 1}_DFA_{emotion}_XX.flv"
            write_clip(root / "VideoFlash" / name, render(subject, FRAME_COUNT))


TREES = {
    "ck+": write_ck_plus,
    "disfa": write_disfa,
    "disfa+": write_disfa_plus,
    "bp4d": write_bp4d,
    "gemep-fera": write_gemep_fera,
    "mmi": write_mmi,
    "bosphorus": write_bosphorus,
    "unbc-mcmaster": write_unbc_mcmaster,
    "aff-wild2": write_aff_wild2,
    "semaine": write_semaine,
    "am-fed": write_am_fed,
    "ravdess": write_ravdess,
    "crema-d": write_crema_d,
}
# The trees that code only emotion. All others code AU12.
EMOTION_ONLY = ("ravdess", "crema-d")
# The trees whose manifests leave `subject` empty. Each of their items is one subject.
ANONYMOUS = ("gemep-fera", "aff-wild2", "semaine", "am-fed")
