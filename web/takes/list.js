// A node's list of takes: the user plays a segment, has it made again, compares its takes and keeps one.
// The lists and the sounds come from utils/take_routes.py.
import { api } from "../../../scripts/api.js";
import { FIRST_TAKE, MAX_TAKE, areChoicesLinked, chooseTake, readChoices } from "./choices.js";
import { button, element, scrolling } from "./elements.js";
import { labels } from "./labels.js";
import * as player from "./player.js";
import { Rows } from "./rows.js";
import { Waveform } from "./waveform.js";

const LIST_VERSION = 1;
const EMPTY_LIST = { segments: [], leftOut: [], isPlan: false };

document.head.append(
  Object.assign(document.createElement("link"), { rel: "stylesheet", href: new URL("takes.css", import.meta.url) }),
);

/** The stored list, or null if it is gone. */
async function fetchList(id) {
  const reply = await api.fetchApi(`/moss-tts/take-lists/${id}`).catch(() => null);
  const list = reply?.ok ? await reply.json().catch(() => null) : null;
  return list?.version === LIST_VERSION ? list : null;
}

function clock(seconds) {
  const whole = Math.floor(seconds);
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

function userText(className, text) {
  return Object.assign(element("div", className, text), { dir: "auto" });
}

function storedTakes(segment) {
  return Object.keys(segment.stored).map(Number);
}

export class TakeList {
  constructor(node) {
    this.node = node;
    this.id = null;
    this.list = EMPTY_LIST;
    this.choices = new Map();
    this.selectedId = null; // an id outlasts the list, so the segment that was retaken stays open

    this.heading = element("summary", "moss-tts-takes-heading");
    this.waveform = new Waveform((segment) => this.jumpTo(segment));
    this.search = Object.assign(element("input", "moss-tts-search"), { type: "search" });
    this.onlyFlagged = Object.assign(element("input", ""), { type: "checkbox" });
    this.onlyFlaggedLabel = element("span", "");
    const checkbox = element("label", "", this.onlyFlagged, this.onlyFlaggedLabel);
    this.filters = element("div", "moss-tts-filters", this.search, checkbox);
    this.filters.addEventListener("input", () => {
      this.rows.scrollTo(0);
      this.applyFilters();
    });
    this.rows = new Rows((item) => (item.isLeftOut ? this.leftOutRow(item) : this.segmentRow(item)));
    this.comparison = scrolling(element("div", "moss-tts-comparison"));
    this.notice = element("div", "moss-tts-notice");

    const parts = [this.heading, this.waveform.element, this.filters, this.rows.element, this.comparison, this.notice];
    this.element = Object.assign(element("details", "moss-tts-takes", ...parts), { open: true, hidden: true });
    // In Nodes 2.0 a press inside a node starts to drag it, and the click is then lost.
    this.element.addEventListener("pointerdown", (event) => event.stopPropagation());
    this.element.addEventListener("pointerenter", () => this.followChoices()); // `retakes` may be edited by hand.
  }

  /** Shows the list with that id, or nothing. */
  async show(id = null) {
    this.element.hidden = id === null;
    if (id === this.id) return;
    this.id = id;
    const list = id === null ? EMPTY_LIST : await fetchList(id);
    if (id !== this.id) return; // A newer list has arrived meanwhile.
    this.setList(list ?? EMPTY_LIST);
    if (!list) this.notice.textContent = labels().listGone;
  }

  setList(list) {
    const { segments, leftOut, isPlan } = list;
    const doubts = segments.filter((segment) => segment.doubt).length;
    this.list = list;
    this.choices = this.currentChoices();
    const text = labels();
    this.heading.textContent = isPlan
      ? text.planHeading(segments.length, leftOut.length)
      : text.heading(segments.length, doubts);
    this.search.placeholder = text.search;
    this.onlyFlaggedLabel.textContent = isPlan ? text.onlyLeftOut : text.onlyDoubts;
    this.filters.hidden = segments.length + leftOut.length <= 1;
    this.waveform.element.hidden = isPlan || segments.length === 0;
    this.waveform.setSegments(segments);
    this.applyFilters();
  }

  applyFilters() {
    const leftOut = this.list.leftOut.map((text, index) => ({ isLeftOut: true, id: `left out ${index}`, text }));
    let items = [...this.list.segments, ...leftOut];
    const isEmpty = items.length === 0;
    if (!this.filters.hidden) items = items.filter((item) => this.passesFilters(item));
    this.notice.textContent = items.length === 0 && !isEmpty ? labels().nothingFound : "";
    this.rows.setItems(items);
    this.draw();
  }

  passesFilters(item) {
    // The selected segment stays, so that it does not vanish when a retake lifts its doubt.
    const isFlagged = item.doubt || item.isLeftOut || item.id === this.selectedId;
    if (this.onlyFlagged.checked && !isFlagged) return false;
    const wanted = this.search.value.trim().toLowerCase();
    return [item.text, item.speaker, item.id].some((field) => field?.toLowerCase().includes(wanted));
  }

  /** The choices that the next run will get. Those of a linked input are known only from the last run. */
  currentChoices() {
    if (!areChoicesLinked(this.node)) return readChoices(this.node);
    return new Map(this.list.segments.map(({ id, take }) => [id, take]));
  }

  followChoices() {
    const choices = this.currentChoices();
    if (String([...choices]) === String([...this.choices])) return;
    this.choices = choices;
    this.draw();
  }

  chosenTake(segment) {
    return this.choices.get(segment.id) ?? FIRST_TAKE;
  }

  draw() {
    const selected = this.rows.items.find((item) => item.id === this.selectedId);
    this.rows.draw();
    this.waveform.draw(selected);
    this.comparison.replaceChildren(...(selected ? this.comparisonOf(selected) : []));
  }

  select(item) {
    this.selectedId = item.id;
    this.draw();
  }

  jumpTo(segment) {
    if (!this.rows.items.includes(segment)) {
      this.search.value = "";
      this.onlyFlagged.checked = false;
      this.applyFilters();
    }
    this.rows.reveal(segment);
    this.play(segment, segment.take);
  }

  async play(segment, take) {
    const key = segment.stored[take];
    this.notice.textContent = "";
    this.select(segment);
    if (player.isPlaying(key)) return player.stop();
    const wasFound = key !== undefined && (await player.play(key, () => this.draw()));
    if (!wasFound) this.notice.textContent = labels().takeGone;
  }

  retake(segment) {
    const next = Math.max(segment.take, ...storedTakes(segment)) + 1;
    if (next > MAX_TAKE) this.notice.textContent = labels().noMoreTakes(MAX_TAKE);
    else this.choose(segment, next);
  }

  choose(segment, take) {
    this.select(segment);
    if (areChoicesLinked(this.node)) {
      this.notice.textContent = `${labels().linked}${segment.id} = ${take}`;
    } else {
      this.notice.textContent = "";
      chooseTake(this.node, segment, take, this.list.seed);
    }
    this.followChoices();
  }

  row(item, ...children) {
    const row = element("div", "moss-tts-row", ...children);
    row.classList.toggle("moss-tts-selected", item.id === this.selectedId);
    row.classList.toggle("moss-tts-flagged", Boolean(item.doubt || item.isLeftOut));
    row.addEventListener("click", () => this.select(item));
    return row;
  }

  leftOutRow(item) {
    const facts = element("div", "moss-tts-facts", labels().leftOut);
    return this.row(item, element("div", "moss-tts-words", facts, userText("moss-tts-text", item.text)));
  }

  segmentRow(segment) {
    const facts = element("div", "moss-tts-facts", this.factsOf(segment).filter(Boolean).join(" · "));
    const words = element("div", "moss-tts-words", facts, userText("moss-tts-text", segment.text));
    if (this.list.isPlan) return this.row(segment, words);
    const retake = button("moss-tts-retake", labels().retake, () => this.retake(segment));
    return this.row(segment, this.playButton(segment, segment.take), words, retake);
  }

  factsOf(segment) {
    const chapter = segment.chapter && labels().chapter(segment.chapter);
    if (this.list.isPlan) return [chapter, segment.speaker, `${(segment.end - segment.start).toFixed(1)} s`, segment.id];
    const chosen = this.chosenTake(segment);
    const take = chosen === segment.take ? labels().take(chosen) : labels().pending(chosen);
    return [chapter, clock(segment.start), segment.speaker, take, segment.doubt];
  }

  playButton(segment, take) {
    const isPlaying = player.isPlaying(segment.stored[take]);
    const made = button("moss-tts-play", isPlaying ? "■" : "▶", () => this.play(segment, take));
    made.ariaLabel = isPlaying ? labels().stop : labels().play;
    return made;
  }

  /** The selected item in full, with each of its takes. */
  comparisonOf(item) {
    const text = userText("moss-tts-whole-text", item.text);
    if (item.isLeftOut || this.list.isPlan) return [text];
    const takes = [...new Set([FIRST_TAKE, ...storedTakes(item), item.take])].sort((a, b) => a - b);
    const facts = element("div", "moss-tts-whole-facts", [item.id, item.doubt].filter(Boolean).join(" · "));
    return [element("div", "moss-tts-choices", ...takes.map((take) => this.choiceOf(item, take))), text, facts];
  }

  choiceOf(segment, take) {
    const isKept = take === this.chosenTake(segment);
    const keep = button("moss-tts-keep", isKept ? labels().kept : labels().keep, () => this.choose(segment, take));
    keep.disabled = isKept;
    return element("div", "moss-tts-choice", this.playButton(segment, take), labels().take(take), keep);
  }
}
