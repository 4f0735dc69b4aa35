"""How well enrolled people are named, whether reports add up, and what 1,000 people cost.

    python benchmarks/names.py [--profiles neural builtin] [--only naming reports cost]

Exits with 1 if a target is missed. The odds were calibrated on corpus/train, but the rules and
thresholds were also tuned on programmes of these voices, the first of the three among them.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby, product
from pathlib import Path

import numpy as np
from common import SHARED, STREAMDIAR, TOOLS, Yardstick, parser, table
from scipy.io import wavfile

sys.path.insert(0, str(TOOLS))

from audio import RATE, Turn, read_audio, read_rttm
from make_programme import Studio, Voice

from streamdiar.engine import Diarizer, People, SetPeople, Voiceprint, enrol, load_models
from streamdiar.events import SpeakerIdentified
from streamdiar.turns import TurnView

PEOPLE, ENROLLED_SECONDS = 20, 20
CORPUS = SHARED / "corpus" / "test"
FRAMES_PER_SECOND = 100
# Where voices are heard, and how many turns a person and a stranger have at most.
SHUFFLES = ("", "-second", "-third")  # one programme is too few to show a rare wrong name
CASES = {
    "broadcast": (["studio", "studio", "field", "bed"], 5, 2),
    "telephone": (["phone"], 2, 1),
}


def cast(studio):
    """The people, who have the most speech, and two of every three other voices."""
    voices = sorted(studio.voices, key=lambda voice: -voice.seconds_left)
    others = sorted(voices[PEOPLE:], key=lambda voice: voice.name)
    return voices[:PEOPLE], [voice for n, voice in enumerate(others) if n % 3 != 2]


def seconds_of(phrases):
    return sum(end - start for _, start, end in phrases)


def last_phrases(phrases):
    """The fewest from the end that last long enough to enrol."""
    endings = (phrases[first:] for first in reversed(range(len(phrases))))
    return next((each for each in endings if seconds_of(each) >= ENROLLED_SECONDS), phrases[:])


def set_aside(voice):
    """Take the end of the longest recording to enrol from. Another is aired, if there is one."""
    recordings = [list(phrases) for _, phrases in groupby(voice.phrases, key=lambda each: each[0])]
    *others, longest = sorted(recordings, key=seconds_of)
    taken = last_phrases(longest)
    voice.phrases = others[-1] if others and seconds_of(others[-1]) > 8 else longest[: -len(taken)]
    return Voice(voice.name, taken)


def sample(studio, voice):
    return studio.say(voice, ENROLLED_SECONDS, ENROLLED_SECONDS).samples[: ENROLLED_SECONDS * RATE]


def enrolled(studio, voices, models):
    """As `people add` does it: a sample that seems to have no main voice names nobody."""
    heard = {voice.name: enrol(sample(studio, set_aside(voice)), models) for voice in voices}
    return {name: [] if each.mixed else [each.voiceprint] for name, each in heard.items()}


def programme(studio, people, strangers, case):
    """Turns of 4 to 12 s in random order, with up to 0.4 s between them."""
    places, *counts = CASES[case]
    order = people * counts[0] + strangers * counts[1]
    studio.random.shuffle(order)
    parts, turns, now = [], [], 0.0
    for voice in order:
        clip = studio.say(voice, 4, 12, studio.random.choice(places))
        turns += [Turn(now + start, now + end, name) for start, end, name in clip.turns]
        parts += [clip.samples, np.zeros(studio.random.randrange(int(0.4 * RATE)))]
        now += (len(parts[-2]) + len(parts[-1])) / RATE
    audio = np.concatenate(parts)
    return (audio + studio.noise_source.normal(0, 2e-4, len(audio))).astype(np.float32), turns


def diarized(audio, models, prints):
    engine = Diarizer(models)
    engine.apply(SetPeople(People(prints, models.naming_model)))
    return engine.push(audio) + engine.finish()


@dataclass
class Naming:
    """One person's seconds. `wait` is how much they had said when their name first came."""

    spoken: float
    named: float
    right: float
    wait: float


def frames(turns, seconds):
    flags = np.zeros(int(seconds + 1) * FRAMES_PER_SECOND, bool)
    for turn in turns:
        flags[round(turn.start * FRAMES_PER_SECOND) : round(turn.end * FRAMES_PER_SECOND)] = True
    return flags


def scored(events, reference, keys, collar=0.25):
    """Settled labels, with the scorer's collar. A name on a pause counts neither way."""
    view, persons, first = TurnView(), {}, {}
    for event in events:
        view.apply(event)
        if isinstance(event, SpeakerIdentified):
            persons[event.speaker] = event.person
            first.setdefault(event.person, event.at)
    turns, results = view.turns(), {}
    edges = [edge for turn in reference for edge in (turn.start, turn.end)]
    near_edge = frames([Turn(max(0, at - collar), at + collar, "") for at in edges], view.now)
    judged = frames(reference, view.now) & ~near_edge
    for key in keys:
        spoken = frames([turn for turn in reference if turn.speaker == key], view.now)
        named = frames([turn for turn in turns if persons.get(turn.speaker) == key], view.now)
        before = spoken[: int(first.get(key, 0) * FRAMES_PER_SECOND)]
        named &= judged
        spoken = spoken & judged
        counts = spoken.sum(), named.sum(), (spoken & named).sum(), before.sum() or np.inf
        results[key] = Naming(*(count / FRAMES_PER_SECOND for count in counts))
    return results


def percent(part, whole):
    return 100 * float(part / whole) if whole else "-"


def summary(results):
    """Precision, recall, the median wait, and how many were named within 5 s."""
    spoken, named, right, waits = zip(*(vars(each).values() for each in results), strict=True)
    return [
        percent(sum(right), sum(named)),
        percent(sum(right), sum(spoken)),
        float(np.median(waits)),
        sum(wait <= 5 for wait in waits),
    ]


def naming(models, _):
    results = defaultdict(list)
    for case, shuffle in product(CASES, SHUFFLES):
        studio = Studio(CORPUS, case + shuffle)
        people, strangers = cast(studio)
        prints = enrolled(studio, people, models)
        audio, reference = programme(studio, people, strangers, case)
        results[case].append(scored(diarized(audio, models, prints), reference, sorted(prints)))
        print(f"{case}: {len(audio) / RATE / 60:.0f} min, {len(strangers)} strangers")
    header = ["Precision", "Recall", "Wait, s"]
    rows = [
        [
            key,
            *(
                cell
                for case in CASES
                for cell in summary([each[key] for each in results[case]])[:3]
            ),
        ]
        for key in sorted(prints)
    ]
    table(["Person", *header, *(f"{each} by telephone" for each in header)], rows)
    totals = {case: summary([n for each in results[case] for n in each.values()]) for case in CASES}
    table(["Case", *header, "Named within 5 s"], [[case, *row] for case, row in totals.items()])
    precision, recall, _, in_time = totals["broadcast"]
    prompt = models.profile == "builtin" or (recall >= 90 and in_time == PEOPLE * len(SHUFFLES))
    return prompt and precision != "-" and precision >= 99


def reports(models, yardstick):
    """Through the commands: enrol, register, run the daemon on the programmes, and report."""
    passed = True
    for path in sorted(yardstick.programmes().glob("*-1.wav")):
        spoken = Counter()
        for turn in read_rttm(path.with_suffix(".rttm")):
            spoken[turn.speaker] += turn.end - turn.start
        aired = Counter(item["clip"] for item in json.loads(path.with_suffix(".json").read_text()))
        with tempfile.TemporaryDirectory() as name:
            talk, airings = reported(path, Path(name), models.profile, yardstick.work / "models")
        rows = [
            [key, spoken[key], seconds, 100 * (seconds / spoken[key] - 1)]
            for key, seconds in talk.items()
            if spoken[key] > 60
        ]
        table([f"{path.stem}: person", "Reference, s", "Reported, s", "Error, %"], rows)
        table(["Clip", "Aired", "Reported"], [[key, aired[key], n] for key, n in airings.items()])
        passed &= all(aired[key] == count for key, count in airings.items())
        passed &= models.profile == "builtin" or all(abs(row[-1]) <= 5 for row in rows)
    return passed


def reported(path, folder, profile, models):
    """Each person's seconds and each clip's airings. A programme airs a voice from its start."""
    studio, state = Studio(CORPUS, path.stem.replace("-", "")), ["--state", folder / "state"]
    networks = ["--profile", profile, *(["--models", models] if profile == "neural" else [])]
    people = [Voice(voice.name, last_phrases(voice.phrases)) for voice in cast(studio)[0]]
    clips = [studio.jingle(f"jingle-{n}") for n in range(2)]
    clips += [studio.advert(f"advert-{n}") for n in range(5)]
    for clip in clips:
        streamdiar("clips", "add", clip.name, saved(folder, clip.name, clip.samples), *state)
    rows = [f"{each.name},{saved(folder, each.name, sample(studio, each))}" for each in people]
    (folder / "people.csv").write_text("\n".join(["key,file", *rows]))
    streamdiar("people", "import", folder / "people.csv", *state, *networks)
    sockets = ["--events", f"ipc://{folder}/events", "--control", f"ipc://{folder}/control"]
    streamdiar("run", path, "--speed", "inf", *sockets, *state, *networks)
    talk, airings = (
        json.loads(streamdiar("report", kind, "--format", "json", *state))["rows"]
        for kind in ("talk", "airings")
    )
    seconds = {row["person"]: float(row["seconds"]) for row in talk}
    counts = {row["clip"]: row["airings"] for row in airings}
    return (
        {each.name: seconds.get(each.name, 0.0) for each in people},
        {clip.name: counts.get(clip.name, 0) for clip in clips},
    )


def saved(folder, name, samples):
    wavfile.write(folder / f"{name}.wav", RATE, samples.astype(np.float32))
    return folder / f"{name}.wav"


def streamdiar(*words):
    done = subprocess.run([*STREAMDIAR, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def cost(models, yardstick):
    """Random voiceprints fill the list: only their number matters to the cost."""
    studio = Studio(CORPUS, "cost")
    prints = enrolled(studio, cast(studio)[0], models)
    like, random = max(prints.values(), key=len)[0], np.random.default_rng(0)
    for n, vector in enumerate(random.normal(size=(1000 - PEOPLE, len(like.vector)))):
        unit = (vector / np.linalg.norm(vector)).astype(np.float32)
        prints[f"filler-{n}"] = [Voiceprint(like.model, like.seconds, like.narrow, unit)]
    people, spent = People(prints, models.naming_model), [0.0, 0.0]
    for path in sorted(yardstick.programmes().glob("*-1.wav")):
        engines, audio = [Diarizer(models), Diarizer(models)], read_audio(path)[: 600 * RATE]
        engines[1].apply(SetPeople(people))
        for turn, block in enumerate(audio.reshape(-1, 10 * RATE)):  # in turn, to share any load
            for n in (0, 1) if turn % 2 else (1, 0):
                started = time.process_time()
                engines[n].push(block)
                spent[n] += time.process_time() - started
    added = 100 * (spent[1] / spent[0] - 1)
    table(["CPU s, nobody enrolled", "With 1,000 people", "Added, %"], [[*spent, added]])
    return added <= 10


def main():
    checks = {check.__name__: check for check in (naming, reports, cost)}
    options = parser(__doc__.splitlines()[0])
    options.add_argument("--profiles", nargs="+", default=["neural", "builtin"])
    options.add_argument("--only", nargs="+", choices=checks, default=list(checks))
    arguments = options.parse_args()
    yardstick, missed = Yardstick(arguments), False
    for profile in arguments.profiles:
        models = load_models(profile, yardstick.models() if profile == "neural" else None)
        for name in arguments.only:
            print(f"## {name}, {profile}\n", flush=True)
            passed = checks[name](models, yardstick)
            print("pass\n" if passed else "FAIL\n", flush=True)
            missed |= not passed
    sys.exit(missed)


if __name__ == "__main__":
    main()
