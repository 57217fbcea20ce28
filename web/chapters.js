// Lists a file's chapters on its node as soon as it is chosen. The ticks and the `chapters` input follow each other.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import {
  addDisplayWidget,
  afterCallback,
  displayWidgetHeight,
  findWidget,
  isChinese,
  readsFiles,
  setExtraHeight,
} from "./nodes.js";
import { element, scrolling } from "./takes/elements.js";

const WIDGET_NAME = "moss_chapters";
const ROW_HEIGHT = 20; // as in chapters.css
const MOST_ROWS_IN_VIEW = 8;
const ERROR_ROWS = 4;
const POLL_MS = 250;
const NONE = "none"; // an empty input means all chapters, so no ticks need a word of their own
const LABELS = {
  english: { all: (chosen, count) => `${chosen} of ${count} chapters`, characters: "characters" },
  chinese: { all: (chosen, count) => `已选 ${chosen} 章，共 ${count} 章`, characters: "字" },
};

document.head.append(
  Object.assign(document.createElement("link"), { rel: "stylesheet", href: new URL("chapters.css", import.meta.url) }),
);

const lists = new WeakMap(); // node -> ChapterList

/** Whether each chapter is chosen, read as mosstts/documents/chapter.py reads it. The run reports any mistake. */
function parseChoice(typed, count) {
  const chosen = Array(count).fill(["", "all"].includes(typed.trim().toLowerCase()));
  for (const [, first, dash, last] of typed.matchAll(/(\d+)(\s*[-–]\s*(\d+)?)?/g)) {
    chosen.fill(true, Math.max(first - 1, 0), dash ? Number(last ?? count) : Number(first));
  }
  return chosen;
}

function formatChoice(chosen) {
  if (chosen.every(Boolean)) return "";
  const ranges = [];
  chosen.forEach((isChosen, index) => {
    if (!isChosen) return;
    if (chosen[index - 1]) ranges.at(-1)[1] = index + 1;
    else ranges.push([index + 1]);
  });
  return ranges.map((range) => range.join("-")).join(", ") || NONE;
}

function row(title, note = "") {
  const label = element("label", "moss-tts-chapter");
  const box = Object.assign(document.createElement("input"), { type: "checkbox" });
  label.title = title;
  label.append(box, element("span", "moss-tts-chapter-title", title), element("span", "moss-tts-chapter-size", note));
  return label;
}

function labels() {
  return isChinese() ? LABELS.chinese : LABELS.english;
}

class ChapterList {
  constructor(node) {
    this.node = node;
    this.widget = null;
    this.height = 0;
    this.query = null;
    this.shownChoice = null;
    this.boxes = [];
    this.heading = null;
    this.content = element("div", "moss-tts-chapters");
    this.content.addEventListener("change", (event) => this.tick(event.target));
    this.element = element("div", "moss-tts-chapters-holder");
    this.element.append(this.content);
  }

  /** An input's value, or null if it comes over a link and is known only in a run. */
  value(name) {
    const isLinked = this.node.inputs.some((input) => input.name === name && input.link != null);
    return isLinked ? null : String(findWidget(this.node, name).value ?? "");
  }

  update() {
    const file = this.value("chapters") === null ? null : this.value("file");
    const query = String(new URLSearchParams({ file: file ?? "", encoding: this.value("encoding") ?? "auto" }));
    if (query !== this.query) this.load(query);
    if (this.value("chapters") !== this.shownChoice) this.showChoice();
  }

  async load(query) {
    this.query = query;
    this.show({ chapters: [] });
    const reply = await api.fetchApi(`/moss-tts/chapters?${query}`);
    const answer = reply.ok ? await reply.json() : { chapters: [] };
    if (query === this.query) this.show(answer);
  }

  show({ chapters, error }) {
    this.boxes = [];
    this.heading = null;
    if (error) {
      this.content.replaceChildren(element("div", "moss-tts-chapters-error", error));
      this.setRows(ERROR_ROWS);
    } else if (chapters.length > 1) {
      this.showRows(chapters);
      this.setRows(1 + Math.min(chapters.length, MOST_ROWS_IN_VIEW));
    } else {
      this.setRows(0);
    }
  }

  showRows(chapters) {
    const rows = scrolling(element("div", "moss-tts-chapter-rows"));
    chapters.forEach(({ title, characters }, index) => {
      rows.append(row(`${index + 1}. ${title}`, `${characters.toLocaleString()} ${labels().characters}`));
    });
    this.boxes = [...rows.querySelectorAll("input")];
    this.heading = row("");
    this.content.replaceChildren(this.heading, rows);
    this.showChoice();
  }

  showChoice() {
    this.shownChoice = this.value("chapters");
    if (!this.heading) return;
    const chosen = parseChoice(this.shownChoice ?? "", this.boxes.length);
    this.boxes.forEach((box, index) => (box.checked = chosen[index]));
    const count = chosen.filter(Boolean).length;
    const [all, title] = this.heading.children;
    all.checked = count === chosen.length;
    all.indeterminate = count > 0 && !all.checked;
    title.textContent = labels().all(count, chosen.length);
  }

  tick(box) {
    const isAll = this.heading.contains(box);
    findWidget(this.node, "chapters").value = formatChoice(this.boxes.map((each) => (isAll ? box : each).checked));
    this.showChoice();
    this.node.setDirtyCanvas(true, true);
    app.extensionManager.workflow.activeWorkflow?.changeTracker.checkState();
  }

  setRows(count) {
    this.height = count * ROW_HEIGHT;
    this.element.style.minHeight = this.content.style.height = `${this.height}px`;
    if (count === 0) this.removeWidget();
    else this.addWidget();
    setExtraHeight(this.node, "chapters", count && displayWidgetHeight(this.height));
  }

  addWidget() {
    if (this.widget) return;
    this.widget = addDisplayWidget(this.node, WIDGET_NAME, this.element, () => this.height);
  }

  removeWidget() {
    if (this.widget) this.node.removeWidget(this.widget);
    this.widget = null;
  }
}

/** Starts afresh after an upload. Another book's choice of chapters would mean nothing for this one. */
export function showNewFile(node) {
  findWidget(node, "chapters").value = "";
  lists.get(node).query = null;
  lists.get(node).update();
}

app.registerExtension({
  name: "moss-tts.chapters",
  nodeCreated(node) {
    if (!readsFiles(node)) return;
    lists.set(node, new ChapterList(node));
    afterCallback(findWidget(node, "file"), "callback", () => showNewFile(node));
  },
  setup() {
    // The side panel, undo, other packs and Nodes 2.0 all change values, and no one callback sees every change.
    setInterval(() => app.canvas?.graph?.nodes.forEach((node) => lists.get(node)?.update()), POLL_MS);
  },
});
