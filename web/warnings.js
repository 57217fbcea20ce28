// Shows a run's warnings at the foot of the node.
import { app } from "../../scripts/app.js";

const NAME = "moss_warnings";
const HEIGHT = 76;

function addPanel(node) {
  const panel = document.createElement("div");
  panel.className = "moss-tts-warnings";
  panel.style.cssText =
    "overflow:auto;box-sizing:border-box;padding:4px 6px;border-radius:4px;white-space:pre-wrap;user-select:text;" +
    "font:11px sans-serif;color:#ffd98a;background:#3a2f14";
  const widget = node.addDOMWidget(NAME, "div", panel, {
    serialize: false,
    getMinHeight: () => HEIGHT,
    getMaxHeight: () => HEIGHT,
  });
  widget.serialize = false; // saved values are matched to widgets by position
  node.setSize([node.size[0], Math.max(node.size[1], node.computeSize()[1])]);
  return widget;
}

function show(node, warnings) {
  const widget = node.widgets?.find((widget) => widget.name === NAME);
  if (warnings.length) {
    (widget ?? addPanel(node)).element.textContent = warnings.join("\n\n");
  } else if (widget) {
    widget.onRemove?.();
    node.widgets.splice(node.widgets.indexOf(widget), 1);
  }
  node.setDirtyCanvas(true, true);
}

app.registerExtension({
  name: "moss-tts.warnings",
  beforeRegisterNodeDef(nodeType, nodeData) {
    if (!nodeData.name.startsWith("MossTTS")) return;
    const onExecuted = nodeType.prototype.onExecuted;
    nodeType.prototype.onExecuted = function (output) {
      onExecuted?.apply(this, arguments);
      show(this, output?.[NAME] ?? []);
    };
  },
});
