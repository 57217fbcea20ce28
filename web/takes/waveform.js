// Draws the whole render as one waveform, in which doubtful segments stand out. A click picks a segment.
import { element } from "./elements.js";

const WIDTH = 800; // of the picture, which the style sheet stretches to the node
const HEIGHT = 80;
const MIN_MARK_WIDTH = 4; // a doubt stays visible in a ten-hour book
const FULL_SCALE = 255;
const COLOURS = { sound: "#6ea8dc", doubt: "#ffb733", doubtBand: "#ffb73355", selectedBand: "#88888877" };

/** Each segment with its place in the whole. The times of a book's chapters each start at 0. */
function layOut(segments) {
  let offset = 0;
  let previous = null;
  return segments.map((segment) => {
    if (previous && segment.chapter !== previous.chapter) offset += previous.end;
    previous = segment;
    return { segment, start: offset + segment.start, end: offset + segment.end };
  });
}

export class Waveform {
  constructor(onPick) {
    this.bands = []; // { segment, left, width }
    this.heights = new Float32Array(WIDTH); // of each column, from 0 to 1
    this.element = Object.assign(element("canvas", "moss-tts-waveform"), { width: WIDTH, height: HEIGHT });
    this.element.addEventListener("click", (event) => {
      const { left, width } = this.element.getBoundingClientRect();
      onPick(this.segmentAt((WIDTH * (event.clientX - left)) / width));
    });
  }

  setSegments(segments) {
    const spans = layOut(segments);
    const seconds = spans.reduce((latest, { end }) => Math.max(latest, end), 0);
    const scale = WIDTH / (seconds || 1);
    this.bands = spans.map(({ segment, start, end }) => ({ segment, left: start * scale, width: (end - start) * scale }));
    this.measureColumns();
  }

  /** A column's height is the mean of its peaks, since the highest would be the same all through a long render. */
  measureColumns() {
    const sums = new Float32Array(WIDTH);
    const counts = new Uint32Array(WIDTH);
    for (const { segment, left, width } of this.bands) {
      const peaks = atob(segment.peaks);
      const step = width / peaks.length;
      for (let index = 0; index < peaks.length; index++) {
        const start = left + index * step;
        for (let column = Math.floor(start); column < start + step; column++) {
          sums[column] += peaks.charCodeAt(index) / FULL_SCALE;
          counts[column] += 1;
        }
      }
    }
    const means = sums.map((sum, column) => sum / (counts[column] || 1));
    const highest = Math.max(...means) || 1;
    this.heights = means.map((mean) => mean / highest);
  }

  /** The nearest segment. Where many share a column, a doubt whose mark is under the pointer wins. */
  segmentAt(x) {
    const distance = ({ left, width }) => Math.max(left - x, x - left - width, 0);
    const doubts = this.bands.filter((band) => band.segment.doubt && distance(band) < MIN_MARK_WIDTH);
    const candidates = doubts.length > 0 ? doubts : this.bands;
    return candidates.reduce((nearest, band) => (distance(band) < distance(nearest) ? band : nearest)).segment;
  }

  draw(selected) {
    const context = this.element.getContext("2d");
    context.clearRect(0, 0, WIDTH, HEIGHT);
    const isDoubtful = new Uint8Array(WIDTH);
    for (const band of this.bands) {
      const width = Math.max(band.width, MIN_MARK_WIDTH);
      const left = Math.min(band.left, WIDTH - width);
      const paint = (colour) => {
        context.fillStyle = colour;
        context.fillRect(left, 0, width, HEIGHT);
      };
      if (band.segment === selected) paint(COLOURS.selectedBand);
      if (band.segment.doubt) {
        paint(COLOURS.doubtBand);
        isDoubtful.fill(1, Math.floor(left), Math.ceil(left + width));
      }
    }
    this.heights.forEach((share, column) => {
      const height = Math.max(1, share * HEIGHT);
      context.fillStyle = isDoubtful[column] ? COLOURS.doubt : COLOURS.sound;
      context.fillRect(column, (HEIGHT - height) / 2, 1, height);
    });
  }
}
