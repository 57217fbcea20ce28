// Shows a run's warnings and report at the foot of the node.
import { app } from "../../scripts/app.js";

const NAME = "moss_report";
const LINE_HEIGHT = 14;
const MOST_LINES = 7;

function addPanel(node) {
  const panel = document.createElement("div");
  panel.className = "moss-tts-report";
  panel.style.cssText =
    "overflow:auto;box-sizing:border-box;padding:4px 6px;border-radius:4px;white-space:pre-wrap;user-select:text;" +
    `font:11px/${LINE_HEIGHT}px sans-serif;color:var(--input-text,#ddd);background:var(--comfy-input-bg,#222)`;
  const height = () => LINE_HEIGHT * Math.min(MOST_LINES, panel.childElementCount + panel.textContent.length / 60) + 20;
  const widget = node.addDOMWidget(NAME, "div", panel, { serialize: false, getMinHeight: height, getMaxHeight: height });
  widget.serialize = false; // saved values are matched to widgets by position
  return widget;
}

function paragraph(text, isWarning) {
  const element = document.createElement("div");
  element.textContent = text;
  if (isWarning) {
    element.className = "moss-tts-warning";
    element.style.cssText = "color:#ffd98a;background:#3a2f14;margin-bottom:4px";
  }
  return element;
}

function dropStatus(node) {
  const status = node.widgets?.find((widget) => widget.name === "$$node-text-preview");
  status?.onRemove?.();
  if (status) node.widgets.splice(node.widgets.indexOf(status), 1);
}

function show(node, warnings, summary) {
  dropStatus(node);
  const existing = node.widgets?.find((widget) => widget.name === NAME);
  const heightBefore = node.computeSize()[1];
  (existing ?? addPanel(node)).element.replaceChildren(
    ...warnings.map((text) => paragraph(text, true)),
    ...summary.map((text) => paragraph(text, false)),
  );
  // The text box keeps its room.
  const grown = existing ? 0 : node.computeSize()[1] - heightBefore;
  node.setSize([node.size[0], Math.max(node.size[1] + grown, node.computeSize()[1])]);
  node.setDirtyCanvas(true, true);
}

app.registerExtension({
  name: "moss-tts.report",
  beforeRegisterNodeDef(nodeType, nodeData) {
    if (!nodeData.name.startsWith("MossTTS")) return;
    const onExecuted = nodeType.prototype.onExecuted;
    nodeType.prototype.onExecuted = function (output) {
      onExecuted?.apply(this, arguments);
      if (output?.moss_summary) show(this, output.moss_warnings ?? [], output.moss_summary);
    };
  },
});
