"""Subtitles, books and a video for the tests."""

import zipfile

import av
import numpy as np

from mosstts.core.cues import Cue, to_srt

CONTAINER = """<?xml version="1.0"?><container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>
<rootfile full-path="OPS/book.opf"/></rootfiles></container>"""


def srt(*cues):
    return to_srt(Cue(*cue) for cue in cues)


def write_epub(path, pages, spine=None, **other_files):
    """`pages` maps a name to a body."""
    items = "".join(
        f'<item id="i{n}" href="text/{name.replace(" ", "%20")}.xhtml" media-type="application/xhtml+xml"'
        f"""{' properties="nav"' * (name == "nav")}/>"""
        for n, name in enumerate(pages)
    )
    order = "".join(f'<itemref idref="i{list(pages).index(name)}"/>' for name in spine or pages)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", "application/epub+zip")
        archive.writestr("META-INF/container.xml", CONTAINER)
        package = f'<package xmlns="http://www.idpf.org/2007/opf"><manifest>{items}</manifest><spine>{order}</spine></package>'
        archive.writestr("OPS/book.opf", package)
        for name, body in pages.items():
            archive.writestr(
                f"OPS/text/{name}.xhtml", f"<html><head><title>Unread</title></head><body>{body}</body></html>"
            )
        for name, text in other_files.items():
            archive.writestr(f"META-INF/{name}.xml", text)
    return path


def write_video(path, seconds, speech=None):
    """With a quiet 3.3 kHz tone, which the word matcher does not hear, and `speech` at 44.1 kHz from 1 s on."""
    with av.open(str(path), "w") as container:
        video, sound = container.add_stream("mpeg4", 8, width=64, height=48), container.add_stream("aac", 44100)
        for number in range(8 * seconds):
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), number, np.uint8), "rgb24")))
        tone = 0.05 * np.sin(np.arange(44100 * seconds) * (2 * np.pi * 3300 / 44100))
        if speech is not None:
            tone = tone / 50 + np.pad(speech, (44100, len(tone) - 44100 - len(speech)))
        frame = av.AudioFrame.from_ndarray(np.stack([tone, tone]).astype(np.float32), "fltp", "stereo")
        frame.sample_rate = 44100
        container.mux([*sound.encode(frame), *sound.encode(None), *video.encode(None)])


def picture_of(path):
    """The time and the bytes of each of a video's packets."""
    with av.open(str(path)) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size]
        return [(round(float(packet.pts * packet.time_base), 3), bytes(packet)) for packet in packets]
