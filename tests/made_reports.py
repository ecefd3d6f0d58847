"""Reports of made-up results, on a small store of real clips."""

import numpy as np

from made_stores import extract_here, flow_layer
from twostream.datasets.annotation import Annotation, Event
from twostream.datasets.sample import Sample
from twostream.events import metrics
from twostream.events.steps import Detection
from twostream.inference.evaluation import Evaluation
from twostream.inference.score_files import STREAMS, Scores
from twostream.objectives import targets_of
from twostream.report import classes, events, mistakes, scores
from twostream.report.blocks import Opening, Section
from twostream.report.page import write_report
from twostream.report.study import FirstRepeat, write_study_report
from twostream.sampling.clip import ClipSource
from twostream.search.comparison import Repeat, compare
from twostream.storage import locate
from twostream.video.encode import write_video

NAMES = ("<b>x</b>", "跳舞", "नृत्य", "walk")
SECONDS = 20


class Reports:
    """Every sample shows the one stored video, of blotches that slide to the right."""

    def __init__(self, folder):
        blotches = np.random.default_rng(0).integers(40, 220, (6, 8, 3), np.uint8)
        picture = blotches.repeat(6, 0).repeat(6, 1)
        (folder / "videos").mkdir()
        frames = (np.roll(picture, t, 1) for t in range(4 * SECONDS))
        write_video(folder / "videos/a.mp4", frames, 4)
        store, _ = extract_here(folder / "videos", folder / "store", "dis")
        self.folder, self.content = folder, store.named("a.mp4").content
        self.clips = ClipSource(store.root, {"forward": flow_layer("dis")}, None)

    def samples(self, labels):
        return [
            Sample(f"clip{n}.mp4", self.content, (int(label),), f"group{n % 50}")
            for n, label in enumerate(labels)
        ]

    def of_classes(self, name, names, labels, answers, suspects=()):
        """`answers` has each stream's class for each sample."""
        samples = self.samples(labels)
        streams = {stream: scored(names, samples, own) for stream, own in answers.items()}
        result = evaluation(len(samples), {name: own.metrics() for name, own in streams.items()})
        sections = classes.sections(result, streams, samples, {})
        sections.append(Section("Labels", list(mistakes.suspects(suspects, True))))
        return self._write(name, result, sections)

    def of_four_classes(self):
        """RGB is wrong on clips 0 to 2, flow on 2 and 7, and the fusion on 2."""
        labels = [0, 0, 1, 1, 2, 2, 3, 3]
        answers = {
            "rgb": [1, 1, 3, 1, 2, 2, 3, 3],
            "flow": [0, 0, 2, 1, 2, 2, 3, 0],
            "fused": [0, 0, 3, 1, 2, 2, 3, 3],
        }
        suspect = (self.samples([0])[0]._replace(video="odd.mp4"), NAMES[0], NAMES[1], 0.9)
        return self.of_classes("four", NAMES, labels, answers, [suspect])

    def of_events(self):
        """The fusion misses the second event, and makes one up at 15 s."""
        sample = Sample("room.mp4", self.content, (0, 1, 2), "room")
        true = Annotation((Event(1, 5, 0), Event(4, 9, 1), Event(12, 12, 2)))
        right = [Detection(1, 5.5, 0, 0.9), Detection(12.1, 12.1, 2, 0.7)]
        found = {
            "rgb": right[:1],
            "flow": [Detection(4, 8, 1, 0.6)],
            "fused": [*right, Detection(15, 17, 0, 0.55)],
        }
        compared = {
            name: metrics.compare(sample, true, own, SECONDS, 0.5, len(NAMES))
            for name, own in found.items()
        }
        figures = {name: metrics.all_metrics([own]) for name, own in compared.items()}
        result, recording = evaluation(1, figures, 3), events.Recording(sample, SECONDS, compared)
        return self._write("events", result, events.sections(result, [recording], NAMES))

    def of_a_study(self):
        labels = np.arange(40) % 4
        samples, wrong = self.samples(labels), {"RGB alone": 20, "<b>x</b>": 2, "跳舞": 19}
        rows = {
            name: scored(NAMES, samples, (labels + (np.arange(40) < count)) % 4)
            for name, count in wrong.items()
        }
        comparison = compare({n: {Repeat(1, 0): s} for n, s in rows.items()}, ["RGB alone"], None)
        runs = [
            {"variant": name, "split": 1, "seed": 0}
            | evaluation(40, {"rgb": rows["RGB alone"].metrics(), "fused": own.metrics()}).as_dict()
            for name, own in list(rows.items())[1:]
        ]
        first = FirstRepeat(rows, {sample.id: sample for sample in samples}, self.clips)
        write_study_report(locate(self.folder / "study"), "study", "test", comparison, runs, first)
        return self.folder / "study/report.html"

    def _write(self, name, result, sections):
        opening = Opening(name, "Test report", scores.verdict(result), scores.headlines(result))
        write_report(locate(self.folder / name), opening, sections, self.clips)
        return self.folder / name / "report.html"


def scored(names, samples, answers):
    rng = np.random.default_rng(0)
    logits = rng.random((len(samples), len(names)), np.float32)
    logits[np.arange(len(samples)), answers] += 1 + np.log(len(names)) * rng.random(len(samples))
    targets = targets_of([sample.labels for sample in samples], len(names))
    return Scores([s.id for s in samples], names, logits, targets, [s.group for s in samples])


def evaluation(videos, figures, events=None):
    return Evaluation(
        **{"subset": "test", "videos": videos, "events": events, "split": 1, "views": "1 x 1"},
        **{"unusable_test_videos": 0, "groups_also_trained_on": 0, "failed": [], "notes": ()},
        **{"fusion": "late", "flow_verdict": None, "probes": {}},
        metrics={m: {s: figures.get(s, {}).get(m) for s in STREAMS} for m in figures["rgb"]},
    )
