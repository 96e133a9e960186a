"""An experiment in which every name would be markup, a formula or a command if not escaped."""

import shutil

import pandas as pd

from fera_dist.workflows.run import run

DATASET = '=HYPERLINK("/leak")</title><script>fetch("/leak")</script>\x1b[2J'
SUBJECTS = (
    "<img src=/leak onerror=alert(1)>",
    r"$\frac{1}{$ 50% & _x^",
    "@SUM(1,2)",
    r"[1pt]\input{/leak}",
    "被験者 {{ 7 * 7 }}",
    "007",
)
EMOTIONS = (r"_$\bad$]]><b>joy", '-2+3"><svg onload=alert(1)>')
FILE_PREFIX = "+$x^$&<i>"


def run_unsafe_experiment(tmp_path_factory, generated_manifest, store):
    """Return the `Results`, with faces, of an emotion experiment on renamed generated clips."""
    data_directory = tmp_path_factory.mktemp("Dr Secret's ward")
    rows = []
    for index, path in enumerate(pd.read_csv(generated_manifest)["path"]):
        renamed_path = data_directory / f"{FILE_PREFIX}{index}.mp4"
        shutil.copy(generated_manifest.parent / path, renamed_path)
        rows.append((str(renamed_path), SUBJECTS[index // 2], EMOTIONS[index % 2]))
    manifest = data_directory / "manifest.csv"
    pd.DataFrame(rows, columns=["path", "subject", "emotion"]).to_csv(manifest, index=False)
    experiment = {
        "task": "emotion",
        "features": ["lbp", "shape"],
        "folds": 3,
        "leave_out": [rows[-1][0]],
        "train": {DATASET: manifest},
    }
    output_directory = tmp_path_factory.mktemp("unsafe_names")
    return run(experiment, output_directory, faces=True, store=store, progress=False)
