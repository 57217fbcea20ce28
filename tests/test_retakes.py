"""Segments keep their ids and their takes, and one of them can be made again."""

import json
from dataclasses import replace

import pytest
import torch
from support.buzzer import RATE, Buzzer, buzzing_voice
from support.resume_jobs import DIALOGUE, SCRIPT, SUBTITLES

import mosstts
from mosstts import InputError, Request, Sampling
from mosstts.cli import main
from mosstts.documents.chapter import Chapter
from mosstts.engine import catalog
from mosstts.rendering.book import render_book

VOICES = (buzzing_voice(),)
LINES = ["It rained all day.", "Yes.", "Nobody came to the house.", "Yes."]
REQUEST = Request("\n\n".join(LINES), voices=VOICES)


@pytest.fixture
def run(tmp_path):
    """Gives the `takes` output, the requests that had to be generated, and the result."""

    def run(request=REQUEST, render=mosstts.render, model=catalog.TTS, **options):
        engine = Buzzer(model)
        result = render(engine, request, resume=tmp_path / "takes", **options)
        return json.loads(result.takes), engine.requests, result

    return run


def ids(takes):
    return [take["id"] for take in takes]


def test_takes_lists_each_segment_where_it_sounds(run):
    takes, _, result = run(head_handle=1)
    assert list(takes[0]) == ["id", "chapter", "speaker", "start", "end", "text", "take", "doubt"]
    assert [(take["text"], take["take"], take["doubt"]) for take in takes] == [(line, 1, "") for line in LINES]
    assert [(take["start"], take["end"]) for take in takes] == [
        (round(cue.start, 3), round(cue.end, 3)) for cue in result.cues
    ]
    assert len(set(ids(takes))) == 4


def test_a_doubt_is_listed_with_its_segment():
    engine = Buzzer(catalog.TTS, seconds=lambda request: 600 if "Nobody" in request.text else 1)
    assert [each.doubt for each in mosstts.render(engine, REQUEST).segments] == ["", "", "was cut off", ""]


def test_ids_never_change_and_survive_edits_elsewhere(run):
    before, _, _ = run()
    assert before[0]["id"] == "3dcb3cd7ea"  # saved workflows hold it
    after, _, _ = run(replace(REQUEST, text="\n\n".join(["A title", *LINES[:2], "Somebody came.", LINES[3]]), seed=5))
    assert [ids(after)[index] for index in (1, 2, 4)] == [ids(before)[index] for index in (0, 1, 3)]
    assert ids(after)[3] not in ids(before)


JOBS = {
    "text": (mosstts.render, REQUEST, catalog.TTS),
    "one segment": (mosstts.render, Request("It rained."), catalog.TTS),
    "made-up voice": (mosstts.render, replace(REQUEST, voices=()), catalog.NANO),
    "dialogue": (mosstts.render, Request(DIALOGUE, "dialogue", max_new_tokens=200), catalog.TTSD),
    "script": (mosstts.render_script, Request(SCRIPT), catalog.TTS),
    "dub": (mosstts.render_dub, Request(SUBTITLES[:150], voices=VOICES), catalog.TTS),
    "duration": (mosstts.render, replace(REQUEST, seconds=7), catalog.TTS),
}


@pytest.mark.parametrize("job", JOBS)
def test_a_retake_makes_one_segment_and_choosing_between_takes_makes_none(run, job):
    render, request, model = JOBS[job]
    takes, first_requests, _ = run(request, render, model)
    for index, segment_id in enumerate(ids(takes)):
        chosen, (made,), result = run(request, render, model, retakes=f"{segment_id} = 2")
        assert made.seed not in [each.seed for each in first_requests]
        assert [take["take"] for take in chosen] == [1 + (other == index) for other in range(len(takes))]
        assert set(result.segments[index].stored) == {1, 2} and ids(chosen) == ids(takes)
        for number in (1, 2):
            _, made, again = run(request, render, model, retakes={segment_id: number})
            assert made == [] and again.segments[index].stored == result.segments[index].stored


def test_a_retake_is_heard_and_leaves_the_rest_as_it_was(tmp_path):
    lengths = {}  # each new seed gets another length
    engine = Buzzer(catalog.TTS, seconds=lambda request: lengths.setdefault(request.seed, 1 + len(lengths) / 12.5))

    def pieces(**options):
        result = mosstts.render(engine, REQUEST, resume=tmp_path, **options)
        spans = [(round(each.start * RATE), round(each.end * RATE)) for each in result.segments]
        return result.segments, [result.audio.samples[0, start:end] for start, end in spans]

    segments, before = pieces()
    _, after = pieces(retakes={segments[1].id: 3})
    assert list(map(torch.equal, before, after)) == [True, False, True, True]


def test_the_choice_of_chapters_changes_no_id_and_no_seed():
    chapters = [Chapter(number, title, f"{title}\n\nYes.\n\nYes.") for number, title in enumerate(("Fog", "Sun"), 1)]

    def read(chosen):
        engine = Buzzer(catalog.TTS)
        results = render_book(engine, Request("", voices=VOICES), chosen, lambda *_: None)
        listed = [(each.id, each.chapter) for _, result in results for each in result.segments]
        return listed, [request.seed for request in engine.requests]

    all_listed, all_seeds = read(chapters)
    assert read(chapters[1:]) == (all_listed[3:], all_seeds[3:])
    assert len(set(dict(all_listed))) == 6 and all_listed[3][1] == 2 and all_seeds[4] != all_seeds[5]


@pytest.mark.parametrize("seconds", range(90, 112, 3))
def test_one_edit_under_duration_control_makes_one_segment_and_the_duration_holds(run, seconds):
    lines = [f"It rained on the {'very ' * (number % 5)}old house for {number} days." for number in range(24)]
    request = Request("\n\n".join(lines), voices=VOICES, seconds=seconds)
    assert run(request)[2].audio.seconds == pytest.approx(seconds, rel=0.02)
    lines[7] += " Then the river rose over the fields, and the bridge was swept away in the night."
    _, made, result = run(replace(request, text="\n\n".join(lines)))
    assert [each.text for each in made] == [lines[7]]
    assert result.audio.seconds == pytest.approx(seconds, rel=0.02)


def test_a_duration_holds_where_the_pauses_cannot_give_way(run):
    text = " [pause 0.5s] ".join(f"It rained on the old house by the river for {number} days." for number in range(4))
    for seconds in (14, 15, 16):
        assert run(Request(text, voices=VOICES, seconds=seconds))[2].audio.seconds == pytest.approx(seconds, rel=0.03)


@pytest.mark.parametrize("line", ["abc = 0", "abc = -1", "abc = 100", "abc = two", "abc = 1.5", f"abc = {'9' * 5000}"])
def test_a_take_that_does_not_exist_is_refused(run, line):
    with pytest.raises(InputError, match=r"retakes: 'abc = .* does not exist.* from 1 to 99"):
        run(retakes=line)


@pytest.mark.parametrize("line", ["abc", "= 2", "abc =", "abc = 2 = 3"])
def test_a_line_that_is_no_choice_is_refused(run, line):
    with pytest.raises(InputError, match="is not ID = N"):
        run(retakes=line)


def test_choices_are_read_as_people_type_them(run):
    first, second, *_ = ids(run()[0])
    takes, _, result = run(retakes=f"# mine\r\n\r\n {first.upper()}=3 # rain\r\n{second} = 4\r\n{second}＝２")
    assert [take["take"] for take in takes] == [3, 2, 1, 1] and "retakes" not in result.report


def test_a_choice_that_changes_nothing_is_named_before_the_work_starts(run):
    reports = []
    takes, _, _ = run(retakes="0123456789 = 2", on_progress=reports.append)
    assert "no segment has the id 0123456789" in reports[0].warnings[-1]
    choice = {takes[0]["id"]: 2}
    assert "temperature is 0" in run(replace(REQUEST, sampling=Sampling(0, 1, 1)), retakes=choice)[2].report
    assert "retakes was ignored" in run(retakes=choice, single_take=True)[2].report


def test_the_command_lists_and_chooses_takes(tmp_path, capsys):
    (tmp_path / "book.md").write_text("# One\n\nHello world.\n\n# Two\n\nHello world.")
    listing, choices = tmp_path / "takes.json", tmp_path / "retakes.txt"
    command = ["book", tmp_path / "book.md", "--model", "demo", "--device", "cpu", "--format", "wav"]

    def takes(*flags):
        assert main(list(map(str, [*command, "-o", tmp_path / "out", "--takes", listing, *flags]))) == 0
        return json.loads(listing.read_text("utf-8"))

    first = ids(takes())
    choices.write_text(f"{first[2]} = 2\n{first[3]} = 2", "utf-16")
    listed = takes("--retakes", choices, "--retake", f"{first[3]}=3")
    assert [(take["chapter"], take["take"]) for take in listed] == [(1, 1), (1, 1), (2, 2), (2, 3)]
    assert main(list(map(str, [*command, "--retakes", choices, "--takes", choices]))) == 2
    assert "would be lost" in capsys.readouterr().err
