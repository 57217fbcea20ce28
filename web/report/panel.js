// Draws the panel at the foot of a node: its list of takes, the error and the warnings, and the status or the summary.
import { unfoldInputs } from "../advanced.js";
import { addDisplayWidget, displayWidgetHeight, isChinese, setExtraHeight } from "../nodes.js";
import { TakeList } from "../takes/list.js";
import { chineseStatus, chineseSummary, inputLegend } from "./chinese.js";

const WIDGET_NAME = "moss_report";
const ONE_LINE_HEIGHT = 22; // the content's height until it has been measured

document.head.append(
  Object.assign(document.createElement("link"), { rel: "stylesheet", href: new URL("panel.css", import.meta.url) }),
);

const panels = new WeakMap(); // node -> Panel

/** Reports quote users' texts and file names, so they are only ever set as text. */
function textElement(className, text) {
  return Object.assign(document.createElement("div"), { className, textContent: text });
}

/** A group of lines that scrolls if it is very long, as a book's chapters are. */
function section(className, children) {
  const element = Object.assign(document.createElement("div"), { className, tabIndex: -1 });
  element.dataset.captureWheel = "true"; // Nodes 2.0 would otherwise zoom the canvas.
  element.append(...children);
  return element;
}

function sectionsOf(report) {
  const problems = (report.warnings ?? []).map((warning) => textElement("moss-tts-warning", warning));
  if (report.error) problems.unshift(textElement("moss-tts-error", report.error));
  if (report.legend) problems.push(textElement("moss-tts-legend", report.legend));
  const details = [];
  if (report.cancelled) details.push(textElement("moss-tts-cancelled", isChinese() ? "已取消。" : "Cancelled."));
  if (report.summary) details.push(textElement("moss-tts-summary", report.summary));
  const sections = [section("moss-tts-problems", problems), section("moss-tts-details", details)];
  return sections.filter((element) => element.hasChildNodes());
}

/** A node in a subgraph that is used several times has a report for each use, headed by its execution id. */
function elementsOf(reports) {
  if (reports.length === 1) return sectionsOf(reports[0]);
  return reports.flatMap((report) => [textElement("moss-tts-heading", `#${report.id}`), ...sectionsOf(report)]);
}

class Panel {
  constructor(node) {
    this.node = node;
    this.widget = null;
    this.contentHeight = ONE_LINE_HEIGHT;
    this.shownJson = "[]";
    this.body = document.createElement("div");
    this.status = textElement("moss-tts-status", "");
    this.report = textElement("moss-tts-report", "");
    this.report.append(this.body, this.status);
    this.takes = new TakeList(node);
    this.content = textElement("moss-tts-content", "");
    this.content.append(this.takes.element, this.report);
    // ComfyUI sets this element's size, so the content has an element of its own, which can be measured.
    this.element = textElement("moss-tts-panel", "");
    this.element.append(this.content);
    new ResizeObserver(() => requestAnimationFrame(() => this.fitContent())).observe(this.content);
  }

  show(englishReports, takeListId) {
    const reports = isChinese() ? englishReports.map((report) => this.inChinese(report)) : englishReports;
    this.takes.show(takeListId);
    this.status.textContent = reports.find((report) => report.status)?.status ?? "";
    // New elements start scrolled to the top. They are made only for a new report, so that a reader keeps their place.
    const json = JSON.stringify(reports.map((report) => ({ ...report, status: undefined })));
    if (json !== this.shownJson) {
      this.shownJson = json;
      this.body.replaceChildren(...elementsOf(reports));
      this.unfoldNamedInputs(reports);
    }
    if (this.report.textContent || takeListId) this.addWidget();
    else this.removeWidget();
  }

  inChinese(report) {
    const { status = "", summary = "", fields = [], warningFields = [] } = report;
    const legend = inputLegend([...fields, ...warningFields], this.nodeAndLoader());
    return { ...report, status: chineseStatus(status), summary: chineseSummary(summary), legend };
  }

  unfoldNamedInputs(reports) {
    const fields = reports.flatMap((report) => report.fields ?? []);
    for (const node of this.nodeAndLoader()) unfoldInputs(node, fields);
  }

  /** Weights load when a node first needs them, so that node's error may name an input of the loader. */
  nodeAndLoader() {
    return [this.node, this.node.getInputNode(this.node.findInputSlot("moss_pipe"))].filter(Boolean);
  }

  addWidget() {
    if (this.widget) return;
    this.widget = addDisplayWidget(this.node, WIDGET_NAME, this.element, () => this.contentHeight);
    this.setContentHeight(this.contentHeight);
  }

  removeWidget() {
    if (!this.widget) return;
    this.node.removeWidget(this.widget);
    this.widget = null;
    setExtraHeight(this.node, "report", 0);
  }

  /** How the lines wrap depends on the node's width and on the font, so the height is measured. */
  fitContent() {
    const isLaidOut = this.content.offsetHeight > 0; // It is not while the node is collapsed or off the screen.
    if (this.widget && isLaidOut) this.setContentHeight(this.content.offsetHeight);
  }

  setContentHeight(height) {
    this.contentHeight = height;
    this.element.style.minHeight = `${height}px`;
    setExtraHeight(this.node, "report", displayWidgetHeight(height));
  }
}

/** Shows a node's reports, each with its execution `id`, and its list of takes. Without either, the panel goes. */
export function showReports(node, reports, takeListId) {
  if (!panels.has(node) && (reports.length > 0 || takeListId)) panels.set(node, new Panel(node));
  panels.get(node)?.show(reports, takeListId);
}
